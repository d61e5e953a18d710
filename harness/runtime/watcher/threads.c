// A handler cannot run on a stack that has overflowed, or in a thread that has blocked its signal.

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "watcher.h"

/// The program's own handlers may ask for it too, so it is large. It is added to the thread's stack, which
/// costs no further mapping, and no memory until it is used.
enum { signal_stack_bytes = 1 << 20 };

static void *next_pthread_create, *next_pthread_sigmask, *next_sigprocmask;

struct Start {
  void* (*function)(void*);
  void* argument;
};

/// Changes the thread's stack for signals, unless it has one that is not `ours`.
static void set_signal_stack(void* ours, int flags) {
  stack_t former;
  if (sigaltstack(&(stack_t){ours, flags, signal_stack_bytes}, &former) == 0 &&
      former.ss_flags != SS_DISABLE && former.ss_sp != ours)
    sigaltstack(&former, NULL);
}

static void drop_signal_stack(void* ours) {
  set_signal_stack(ours, SS_DISABLE);
}

void give_main_thread_a_signal_stack(void) {
  static char stack[signal_stack_bytes];
  (void)NEXT(pthread_sigmask);
  (void)NEXT(sigprocmask);
  set_signal_stack(stack, 0);
}

static void* start_thread(void* given) {
  const struct Start start = *(struct Start*)given;
  free(given);
  char stack[signal_stack_bytes];
  void* volatile result = NULL;
  set_signal_stack(stack, 0);
  pthread_cleanup_push(drop_signal_stack, stack);
  result = start.function(start.argument);
  pthread_cleanup_pop(1);
  return result;
}

/// The attributes are only read, so a copy may share what they point to. False for a stack that the program
/// gives.
static bool make_room(const pthread_attr_t* wanted, pthread_attr_t* larger) {
  void* start = NULL;
  size_t size = 0;
  if (wanted == NULL) pthread_attr_init(larger);
  if (wanted != NULL) *larger = *wanted;
  if (pthread_attr_getstack(larger, &start, &size) != 0 || (start != NULL && (uintptr_t)start + size != 0))
    return false;
  return pthread_attr_getstacksize(larger, &size) == 0 &&
         pthread_attr_setstacksize(larger, size + signal_stack_bytes) == 0;
}

/// Pools block every signal in their threads. A fault kills such a thread all the same.
static const sigset_t* without_faults(int how, const sigset_t* wanted, sigset_t* copy) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  if (board == NULL || wanted == NULL || how == SIG_UNBLOCK) return wanted;
  *copy = *wanted;
  for (size_t index = 0; index < sizeof faults / sizeof *faults; ++index) {
    if (sigismember(wanted, faults[index]) != 1) return wanted;
    sigdelset(copy, faults[index]);
  }
  return copy;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*),
                            void* argument) {
  pthread_attr_t larger;
  struct Start* start = board != NULL && make_room(attributes, &larger) ? malloc(sizeof *start) : NULL;
  if (start != NULL) {
    *start = (struct Start){function, argument};
    if (NEXT(pthread_create)(thread, &larger, start_thread, start) == 0) return 0;
    free(start);
  }
  return NEXT(pthread_create)(thread, attributes, function, argument);
}

EXPORTED int pthread_sigmask(int how, const sigset_t* wanted, sigset_t* former) {
  sigset_t copy;
  return NEXT(pthread_sigmask)(how, without_faults(how, wanted, &copy), former);
}

EXPORTED int sigprocmask(int how, const sigset_t* wanted, sigset_t* former) {
  sigset_t copy;
  return NEXT(sigprocmask)(how, without_faults(how, wanted, &copy), former);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
