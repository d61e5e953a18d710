#pragma once

#include "model/stack.h"

// What the threads of a process were waiting for.
namespace crashrate {

/// Null if the process has no such thread.
const Thread* thread_with_id(const Snapshot& process, int id);

/// Whether following each mutex to the thread that holds it leads back to this one.
bool is_in_lock_cycle(const Snapshot& process, const Thread& thread);

/// Whether the process is a fork, and the thread waits for what only a thread of its parent could have done.
bool waits_for_lost_thread(const Snapshot& process, const Thread& thread);

/// Whether the parent has threads of the pool that a thread of its child waits for.
bool has_pool_in(const Snapshot& parent, const Snapshot& child, const Thread& waiter);

bool is_in_openmp(const Thread& thread);

/// Whether it is blocked for another thread straight from the user's Python code, as `with lock:` is. Joining
/// a thread, or waiting for a queue or an event, has the standard library's frames on top.
bool waits_in_users_python(const Snapshot& process, const Thread& thread);

/// Whether it is a worker of one of Python's pools, in the middle of a task of the user's.
bool runs_users_task(const Snapshot& process, const Thread& thread);

bool is_joining(const Thread& thread);

/// Whether a main thread that is exiting is in one of the program's atexit functions, or other Python code.
bool runs_python_callback(const Thread& main);

/// Whether only another thread of its process can let it go on.
bool is_stuck(const Thread& thread);

}  // namespace crashrate
