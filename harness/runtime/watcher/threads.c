// A handler cannot run on a stack that has overflowed, or in a thread that has blocked its signal.

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "watcher.h"

/// The program's own handlers may ask for it too. It is a part of the thread's stack, so that it costs no
/// mapping.
enum { signal_stack_bytes = 64 << 10, least_stack_to_share = 1 << 20 };

static void *next_pthread_create, *next_pthread_sigmask;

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

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*),
                            void* argument) {
  size_t size = least_stack_to_share;
  if (attributes != NULL) pthread_attr_getstacksize(attributes, &size);
  struct Start* start = board != NULL && size >= least_stack_to_share ? malloc(sizeof *start) : NULL;
  if (start == NULL) return NEXT(pthread_create)(thread, attributes, function, argument);
  *start = (struct Start){function, argument};
  const int error = NEXT(pthread_create)(thread, attributes, start_thread, start);
  if (error != 0) free(start);
  return error;
}

/// Pools block every signal in their threads. A fault kills such a thread all the same.
EXPORTED int pthread_sigmask(int how, const sigset_t* wanted, sigset_t* former) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  bool blocks_all = board != NULL && wanted != NULL && how != SIG_UNBLOCK;
  for (size_t index = 0; blocks_all && index < sizeof faults / sizeof *faults; ++index)
    blocks_all = sigismember(wanted, faults[index]) == 1;
  if (!blocks_all) return NEXT(pthread_sigmask)(how, wanted, former);
  sigset_t given = *wanted;
  for (size_t index = 0; index < sizeof faults / sizeof *faults; ++index) sigdelset(&given, faults[index]);
  return NEXT(pthread_sigmask)(how, &given, former);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
