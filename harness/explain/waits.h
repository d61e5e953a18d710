#pragma once

#include "model/stack.h"

// What the threads of a process were waiting for.
namespace crashrate {

/// Null if the process has no such thread.
const Thread* thread_with_id(const Process& process, int id);

/// Whether following each mutex to the thread that holds it leads back to this one.
bool is_in_lock_cycle(const Process& process, const Thread& thread);

/// Whether the process is a fork, and the thread waits for what only a thread of its parent could have done.
bool waits_for_lost_thread(const Process& process, const Thread& thread);

/// Whether the parent has threads of the pool that a thread of its child waits for.
bool has_pool_in(const Process& parent, const Process& child, const Thread& waiter);

bool is_in_openmp(const Thread& thread);

/// Whether it is blocked for another thread straight from the user's Python code, as `with lock:` is. Joining
/// a thread, or waiting for a queue or an event, has the standard library's frames on top.
bool waits_in_users_python(const Process& process, const Thread& thread);

/// Whether it is a worker of one of Python's pools, in the middle of a task of the user's.
bool runs_users_task(const Process& process, const Thread& thread);

bool is_joining(const Thread& thread);

/// Whether a main thread that is exiting is in one of the program's atexit functions, or other Python code.
bool runs_python_callback(const Thread& main);

/// Whether only another thread of its process can let it go on.
bool is_stuck(const Thread& thread);

/// Puts first the process that a hang belongs to, the oldest that is not just waiting for a child, and marks
/// its main thread as the culprit.
std::vector<Process> blame_process(std::vector<Process> processes);

/// If that thread only waits for others, blames the one that is stuck instead, in whichever process it is.
void blame_stuck_thread(std::vector<Process>& processes);

}  // namespace crashrate
