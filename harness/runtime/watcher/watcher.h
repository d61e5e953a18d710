// The library that `watch` preloads. It does nothing that the job could notice until a thread is about to
// die.
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

#include "runtime/watch_board.h"

#define EXPORTED __attribute__((visibility("default")))

/// The function that this library's own stands in for. Other libraries may call ours before it is set up.
#define NEXT(name) (__extension__(__typeof__(&(name))) next_function(&next_##name, #name))

static inline void* next_function(void** known, const char* name) {
  if (__atomic_load_n(known, __ATOMIC_RELAXED) == NULL)
    __atomic_store_n(known, dlsym(RTLD_NEXT, name), __ATOMIC_RELAXED);
  return *known;
}

/// Null until the library is set up, and in a process that is not watched.
extern struct WatchBoard* board;

/// Unwatched, a process whose thread has crashed would be dead by now. So no other may write, or end it in
/// another way.
void yield_to_crash(void);

void catch_crashes(void);
void give_main_thread_a_signal_stack(void);
/// Looks up what a signal handler may call, since it must not do that itself.
void prepare_output(void);
