// A handler stands in for the default action of each crash signal, and the program is told that it is the
// default. So the program's own handlers come first, and ours runs only when the process is certain to die.

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "watcher.h"

/// In milliseconds. A keeper that is stuck delays a death by no more than these.
enum { patience_for_answer = 10000, patience_for_reading = 60000 };

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGTRAP, SIGSYS};

static void *next_sigaction, *next_signal, *next__exit;

/// The process in which a thread waits for the keeper. A child of vfork shares this variable.
static pid_t dying;

/// The program's handlers that are to run only once, by signal.
static struct sigaction one_shots[NSIG];

static bool is_caught(int signal) {
  for (size_t index = 0; board != NULL && index < sizeof crash_signals / sizeof *crash_signals; ++index) {
    if (crash_signals[index] == signal) return true;
  }
  return false;
}

/// Unlike nanosleep, it lets no thread be cancelled.
static void sleep_a_millisecond(void) {
  syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 1000000}, NULL);
}

static bool keeper_lives(void) {
  return kill(board->keeper, 0) == 0 || errno == EPERM;
}

static bool change_state(struct Notice* notice, uint32_t from, uint32_t to) {
  return __atomic_compare_exchange_n(&notice->state, &from, to, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static struct Notice* claim_notice(void) {
  for (int waited = 0; waited < patience_for_answer && keeper_lives(); ++waited, sleep_a_millisecond()) {
    for (int index = 0; index < board_notices; ++index) {
      if (change_state(&board->notices[index], notice_free, notice_claimed)) return &board->notices[index];
    }
  }
  return NULL;
}

static void wait_to_be_read(pid_t tid, const siginfo_t* info, const void* context) {
  struct Notice* notice = claim_notice();
  if (notice == NULL) return;
  *notice =
      (struct Notice){notice_claimed, getpid(), tid, info->si_signo, (uintptr_t)info, (uintptr_t)context};
  change_state(notice, notice_claimed, notice_posted);
  __atomic_add_fetch(&board->bell, 1, __ATOMIC_SEQ_CST);
  syscall(SYS_futex, &board->bell, FUTEX_WAKE, 1);
  for (int waited = 0; waited < patience_for_reading && keeper_lives(); ++waited, sleep_a_millisecond()) {
    if (__atomic_load_n(&notice->state, __ATOMIC_SEQ_CST) == notice_free || notice->tid != tid) return;
    if (waited >= patience_for_answer && change_state(notice, notice_posted, notice_free)) return;
  }
}

void yield_to_crash(void) {
  for (int waited = 0; waited < 2 * patience_for_reading && __atomic_load_n(&dying, __ATOMIC_SEQ_CST) != 0 &&
                       dying == getpid();
       ++waited)
    sleep_a_millisecond();
}

static void on_crash(int signal, siginfo_t* info, void* context) {
  const pid_t pid = getpid();
  const pid_t tid = (pid_t)syscall(SYS_gettid);
  if (__atomic_exchange_n(&dying, pid, __ATOMIC_SEQ_CST) == pid) {
    yield_to_crash();
  } else {
    wait_to_be_read(tid, info, context);
  }
  // It arrives as this returns, so a core shows the first fault and nothing of ours.
  NEXT(sigaction)(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
  sigdelset(&((ucontext_t*)context)->uc_sigmask, signal);
  if (syscall(SYS_rt_tgsigqueueinfo, pid, tid, signal, info) != 0) syscall(SYS_tgkill, pid, tid, signal);
}

static struct sigaction in_place_of_default(void) {
  struct sigaction ours = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  sigfillset(&ours.sa_mask);
  return ours;
}

/// The kernel would put back the real default.
static void run_one_shot(int signal, siginfo_t* info, void* context) {
  const struct sigaction theirs = one_shots[signal];
  const struct sigaction ours = in_place_of_default();
  NEXT(sigaction)(signal, &ours, NULL);
  if ((theirs.sa_flags & SA_SIGINFO) != 0) {
    theirs.sa_sigaction(signal, info, context);
  } else {
    theirs.sa_handler(signal);
  }
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)
EXPORTED int sigaction(int signal, const struct sigaction* wanted, struct sigaction* former) {
  if (!is_caught(signal)) return NEXT(sigaction)(signal, wanted, former);
  const struct sigaction former_one_shot = one_shots[signal];
  struct sigaction given = wanted == NULL ? former_one_shot : *wanted;
  if (wanted != NULL && given.sa_handler == SIG_DFL) {
    given = in_place_of_default();
  } else if (wanted != NULL && given.sa_handler != SIG_IGN && (given.sa_flags & SA_RESETHAND) != 0) {
    one_shots[signal] = given;
    given.sa_sigaction = run_one_shot;
    given.sa_flags |= SA_SIGINFO;
  }
  const int result = NEXT(sigaction)(signal, wanted == NULL ? NULL : &given, former);
  if (result != 0 || former == NULL) return result;
  if (former->sa_sigaction == on_crash) *former = (struct sigaction){.sa_handler = SIG_DFL};
  if (former->sa_sigaction == run_one_shot) *former = former_one_shot;
  return 0;
}

EXPORTED sighandler_t signal(int signal_number, sighandler_t handler) {
  if (!is_caught(signal_number)) return NEXT(signal)(signal_number, handler);
  struct sigaction former;
  const struct sigaction wanted = {.sa_handler = handler, .sa_flags = SA_RESTART};
  return sigaction(signal_number, &wanted, &former) == 0 ? former.sa_handler : SIG_ERR;
}

/// Strict C gets this in place of `signal`.
EXPORTED sighandler_t __sysv_signal(int signal_number, sighandler_t handler) {
  struct sigaction former;
  const struct sigaction wanted = {.sa_handler = handler, .sa_flags = (int)(SA_RESETHAND | SA_NODEFER)};
  return sigaction(signal_number, &wanted, &former) == 0 ? former.sa_handler : SIG_ERR;
}

EXPORTED void _exit(int code) {
  yield_to_crash();
  NEXT(_exit)(code);
  __builtin_unreachable();
}

EXPORTED void _Exit(int code) {
  _exit(code);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)

static void at_very_end(int code, void* nothing) {
  (void)code;
  (void)nothing;
  yield_to_crash();
}

/// What is added while `exit` is under way runs after the destructors of all libraries.
__attribute__((destructor)) static void wait_for_very_end(void) {
  if (board != NULL) on_exit(at_very_end, NULL);
}

void catch_crashes(void) {
  (void)NEXT(_exit);
  (void)NEXT(signal);
  for (size_t index = 0; index < sizeof crash_signals / sizeof *crash_signals; ++index) {
    struct sigaction present;
    if (sigaction(crash_signals[index], NULL, &present) == 0 && present.sa_handler != SIG_IGN)
      sigaction(crash_signals[index], &present, NULL);
  }
}
