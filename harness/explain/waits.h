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

bool is_joining(const Thread& thread);

/// Whether a main thread that is exiting is in one of the program's atexit functions, or other Python code.
bool runs_python_callback(const Thread& main);

/// Whether only another thread of its process can let it go on.
bool is_stuck(const Thread& thread);

/// Whether it waits, with no time limit, for a thread, a pipe or a child.
bool is_blocked(const Thread& thread);

/// Whether it acquires a lock of Python's, and is not waiting for an event, a queue or another thread's end.
bool waits_for_python_lock(const Process& process, const Thread& thread);

/// Whether it has work of the program's in hand, unlike a pool's thread that waits for some.
bool is_at_work(const Process& process, const Thread& thread);

/// The thread that held the GIL at every look; null if there is none.
const Thread* gil_holder(const Process& process);

/// One thread keeps the GIL while it needs another to get on, and the other waits for the GIL.
struct GilKnot {
  const Thread* keeper;
  const Thread* waiter;  ///< It holds the mutex that the keeper wants, or is a worker of the library that the
                         ///< keeper is in.
};

std::optional<GilKnot> gil_knot_in(const Process& process);

}  // namespace crashrate
