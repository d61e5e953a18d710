// Makes rare races common, by delaying threads where a scheduler could have delayed them too.
//
//   cc -O2 -shared -fPIC provoker.c -o libprovoker.so -ldl -lpthread
//   LD_PRELOAD=./libprovoker.so CRASHRATE_PROVOKE=hold,linger program
//
// It sends no signal, starts no thread and takes no lock, so a correct program stays correct. CRASHRATE_SEED
// seeds it, and it does nothing more once CLOCK_MONOTONIC has passed CRASHRATE_PROVOKE_UNTIL seconds.

#define _GNU_SOURCE     // NOLINT(bugprone-reserved-identifier)
#undef _FORTIFY_SOURCE  // It would define open.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr,*-identifier*)
typedef int64_t Micros;
static const Micros millisecond = 1000, second = 1000000;
enum { most_ranges = 32, site_slots = 4096 };

static struct {
  bool hold, gil, wake, unlock, alloc, start, linger, one_cpu, switching, late_rank;
} on;
static Micros nap_length, born, until = INT64_MAX;
static uint64_t seed;
static pid_t main_id;
static long chosen_rank = -1;
static Micros lateness = 300000;

static _Atomic Micros stalled, last_work, last_hold;  // In all; by a thread other than the main one; its end.
static atomic_int holding, futile_holds, threads_made;
static atomic_bool ending;
static _Atomic uint32_t site_visits[site_slots];

static __thread __attribute__((tls_model("initial-exec"))) struct {
  uint64_t random;
  uintptr_t stack_top;
  int locks;  // The mutexes that it holds.
  bool is_main;
  bool busy;  // It is in this library already, as from a signal handler.
  bool has_woken;
} self;

// ---- The functions that this library stands in front of

static void* find_next(const char* name) {
  // Without a version, dlsym can give the condition variables of 2002.
  void* found = strncmp(name, "pthread_cond", 12) == 0 ? dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2") : NULL;
  return found != NULL ? found : dlsym(RTLD_NEXT, name);
}

// clang-format off
#define EACH_WRAPPED(DO)                                                                                \
  DO(malloc) DO(free) DO(syscall) DO(sem_post) DO(open) DO(open64) DO(fopen) DO(fopen64) DO(mkdir)      \
  DO(rename) DO(unlink) DO(connect) DO(pthread_create) DO(pthread_mutex_lock) DO(pthread_mutex_trylock) \
  DO(pthread_mutex_unlock) DO(pthread_cond_signal) DO(pthread_cond_broadcast) DO(pthread_cond_timedwait)
// clang-format on
#define DECLARE(name) static __typeof__(name)* next_##name;
EACH_WRAPPED(DECLARE)

/// Other libraries' constructors can run before this one's, and dlsym itself can allocate.
static void find_all(void) {
  static bool finding;
  if (finding) return;
  finding = true;
#define FIND(name) *(void**)&next_##name = find_next(#name);
  EACH_WRAPPED(FIND)
}
#define NEXT(name) (next_##name != NULL ? next_##name : (find_all(), next_##name))

// ---- Time and chance. Raw system calls are no cancellation points, as the wrapped functions are not.

static Micros now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (time.tv_sec * second) + (time.tv_nsec / 1000);
}

static void sleep_for(Micros length) {
  const struct timespec time = {length / second, length % second * 1000};
  next_syscall(SYS_nanosleep, &time, NULL);
}

static uint64_t below(uint64_t limit) {
  static _Atomic uint64_t streams;
  if (self.random == 0) self.random = seed + (++streams << 32);
  // SplitMix64.
  uint64_t mixed = self.random += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return (mixed ^ (mixed >> 31)) % limit;
}

static int open_to_read(const char* path) {
  return (int)next_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

// ---- Whose code a thread is in

struct Code {
  char name[128];    // A part of the path of its files.
  uintptr_t offset;  // Of one return address in the first such file, or 0 for all their code.
  struct {
    uintptr_t start, size;
  } ranges[most_ranges];
  atomic_int count;
};
static struct Code aim, python;

static void add_mapping(struct Code* code, char* line, int* count) {
  const char* path = strchr(line, '/');
  if (path == NULL || *count == most_ranges) return;
  // An offset is in one file, whose name must then match up to its first dot.
  const char* match = strstr(code->offset != 0 ? strrchr(path, '/') : path, code->name);
  if (match == NULL || (code->offset != 0 && strchr(".", match[strlen(code->name)]) == NULL)) return;
  char* rest = line;
  const uintptr_t start = strtoul(rest, &rest, 16);
  const uintptr_t end = strtoul(rest + 1, &rest, 16);
  if (code->offset != 0 ? *count > 0 : rest[3] != 'x') return;
  code->ranges[*count].start = start + code->offset;
  code->ranges[(*count)++].size = code->offset != 0 ? 1 : end - start;
}

/// The loader's own list needs a lock, which a thread that is stalled, or lost in a fork, might hold.
static void locate(struct Code* code) {
  static atomic_flag locating = ATOMIC_FLAG_INIT;
  static char text[16384];
  if (atomic_flag_test_and_set(&locating)) return;
  const int maps = open_to_read("/proc/self/maps");
  int count = 0;
  long kept = 0;
  for (long got = 0; (got = next_syscall(SYS_read, maps, text + kept, sizeof text - kept)) > 0;) {
    char* line = text;
    for (char* end = NULL; (end = memchr(line, '\n', text + kept + got - line)) != NULL; line = end + 1) {
      *end = '\0';
      add_mapping(code, line, &count);
    }
    kept = text + kept + got - line;
    memmove(text, line, kept);
  }
  next_syscall(SYS_close, maps);
  code->count = count;
  atomic_flag_clear(&locating);
}

static bool holds(const struct Code* code, uintptr_t address) {
  for (int index = 0, count = code->count; index < count; ++index) {
    if (address - code->ranges[index].start < code->ranges[index].size) return true;
  }
  return false;
}

/// Unwinding would be too slow, so it looks among the nearest words of the stack for a return address.
static bool is_in_aim(Micros time) {
  static _Atomic Micros next_look;
  if (aim.name[0] == '\0') return true;
  if (time > next_look) {
    next_look = time + ((Micros)(aim.count == 0 ? 20 : 200) * millisecond);
    locate(&aim);
  }
  const uintptr_t* word = __builtin_frame_address(0);
  const uintptr_t depth = self.stack_top - (uintptr_t)word;
  // A coroutine's or a signal's stack may end anywhere, but not within a page.
  const uintptr_t room = depth < 65536 ? depth : 4096 - ((uintptr_t)word % 4096);
  const uintptr_t wanted = aim.offset != 0 ? 8192 : 512;
  for (uintptr_t left = (room < wanted ? room : wanted) / sizeof *word; left > 0; --left) {
    // Arm may keep a signature in the top bits.
    if (holds(&aim, *word++ << 16 >> 16)) return true;
  }
  return false;
}

static int (*python_has_gil)(void), (*python_is_finalizing)(void);

// ---- The two kinds of delay

/// How long the main thread must have been in its present system call for that to mean that it needs a
/// worker.
static Micros patience_for(const char* call, bool is_brief) {
  if (call[0] == 'r') return INT64_MAX;  // "running"
  const long number = strtol(call, NULL, 10);
  if (number == SYS_futex || is_brief) return 0;
  const bool sleeps = number == SYS_clock_nanosleep || number == SYS_nanosleep || number == SYS_pselect6;
  return sleeps ? INT64_MAX : 5 * millisecond;
}

/// Waits until the main thread is blocked, or the process is at its end. A brief hold only lets the main
/// thread get ahead, so it also ends when that sleeps.
static void hold_thread(bool is_brief) {
  const Micros began = now();
  Micros since = began;
  char path[64];
  char before[128] = "-";
  snprintf(path, sizeof path, "/proc/self/task/%d/syscall", main_id);
  ++holding;
  while (!ending && (python_is_finalizing == NULL || !python_is_finalizing())) {
    char call[sizeof before] = "";
    const int file = open_to_read(path);
    next_syscall(SYS_read, file, call, sizeof call - 1);
    next_syscall(SYS_close, file);
    const Micros time = now();
    if (strcmp(call, before) != 0) since = time;
    if (time - since > patience_for(call, is_brief) || (is_brief && time - began > 2 * millisecond)) break;
    if (time - began > second / 2 || time > until) {
      // The main thread may be spinning for this one, so later holds become rarer.
      ++futile_holds;
      break;
    }
    memcpy(before, call, sizeof before);
    sleep_for(100 + ((time - began) / 20));
  }
  last_hold = now();
  --holding;
}

/// A place that is seldom reached is always worth a nap, and a busy one only now and then.
static bool deserves_nap(const void* caller, Micros time) {
  // The main thread naps only beside a worker that is doing something.
  if (self.is_main && time - last_work > 10 * millisecond) return false;
  const uintptr_t depth = self.stack_top - (uintptr_t)__builtin_frame_address(0);
  const uint32_t visits = ++site_visits[(((uintptr_t)caller * 31) + depth) % (site_slots - 3)];
  if (below(8 + (visits / 4)) >= 4) return false;
  // Naps may take about as long as the program itself, and become rarer as they near that.
  const Micros allowed = (50 * millisecond) + (time - born);
  return (Micros)below(allowed) > stalled;
}

/// A rank's first few steps are all late. Later naps may take about half of its time.
static void be_late(Micros time) {
  static _Atomic Micros late;
  const Micros length = (lateness / 2) + (Micros)below(lateness);
  if (time + length > until || (Micros)below(1 + ((time - born) / 2)) + (8 * lateness) < late) return;
  late += length;
  sleep_for(length);
}

enum Delay { nap, sure_nap, hold, brief_hold, rank_nap };

/// crashrate leaves this function, and all that it calls, out of stacks.
#if __has_attribute(noclone)
__attribute__((noclone))
#endif
__attribute__((noinline)) static void
provoker_delay(enum Delay delay, const void* caller) {
  if ((threads_made == 0 && delay != rank_nap) || self.busy || ending) return;
  const int saved_errno = errno;
  const Micros time = now();
  self.busy = true;
  if (!self.is_main) last_work = time;
  if (delay == rank_nap) {
    be_late(time);
  } else if (time < until && (delay == sure_nap || is_in_aim(time))) {
    if (delay == hold || delay == brief_hold) {
      if (!self.is_main && futile_holds < 16 && below(1U << futile_holds) == 0)
        hold_thread(delay == brief_hold);
    } else if (delay == sure_nap || deserves_nap(caller, time)) {
      const Micros length = (Micros)below(2 * nap_length);
      sleep_for(length < until - time ? length : until - time);
      // With many threads, the naps overlap.
      stalled += (now() - time) / (threads_made < 4 ? 1 : 4);
    }
  }
  self.busy = false;
  errno = saved_errno;
}

#define CALLER __builtin_return_address(0)

/// A thread that is delayed with a lock only stops the others, so the delay waits until it has none.
static void after_waking(const void* caller) {
  self.has_woken = self.locks > 0;
  if (self.has_woken) return;
  // A worker needs the GIL to drop the last reference to an object, and has the last one only if it is late.
  if (on.hold || (on.gil && !holds(&python, (uintptr_t)caller)))
    provoker_delay(on.hold ? hold : brief_hold, caller);
  if (on.wake) provoker_delay(nap, caller);
}

// ---- Locks, wake-ups and the heap

int pthread_mutex_lock(pthread_mutex_t* mutex) {
  if (on.gil && !self.is_main && holds(&python, (uintptr_t)CALLER) && !python_has_gil())
    provoker_delay(hold, CALLER);
  const int error = NEXT(pthread_mutex_lock)(mutex);
  if (error == 0) ++self.locks;
  return error;
}

int pthread_mutex_trylock(pthread_mutex_t* mutex) {
  const int error = NEXT(pthread_mutex_trylock)(mutex);
  if (error == 0) ++self.locks;
  return error;
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) {
  const int error = NEXT(pthread_mutex_unlock)(mutex);
  if (self.locks > 0) --self.locks;
  if (self.has_woken) after_waking(CALLER);
  if (on.unlock) provoker_delay(nap, CALLER);
  return error;
}

int pthread_cond_signal(pthread_cond_t* condition) {
  const int error = NEXT(pthread_cond_signal)(condition);
  after_waking(CALLER);
  return error;
}

int pthread_cond_broadcast(pthread_cond_t* condition) {
  const int error = NEXT(pthread_cond_broadcast)(condition);
  after_waking(CALLER);
  return error;
}

int sem_post(sem_t* semaphore) {
  const int result = NEXT(sem_post)(semaphore);
  after_waking(CALLER);
  return result;
}

/// Rust's locks and C++'s futures and atomics wake threads in this way.
long syscall(long number, ...) {
  long words[6];
  va_list list;
  va_start(list, number);
  for (int index = 0; index < 6; ++index) words[index] = va_arg(list, long);
  va_end(list);
  const long result = NEXT(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  if (number == SYS_futex && (words[1] & FUTEX_CMD_MASK) == FUTEX_WAKE) after_waking(CALLER);
  return result;
}

/// Python's only such wait is for the GIL. When it times out, the thread that has the GIL is told to give
/// way.
int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const struct timespec* limit) {
  enum { nearly_all_of_the_interval = 4950 * 1000 };
  struct timespec sooner = *limit;
  if (on.switching && holds(&python, (uintptr_t)CALLER) && now() < until)
    sooner.tv_nsec -=
        sooner.tv_nsec < nearly_all_of_the_interval ? sooner.tv_nsec : nearly_all_of_the_interval;
  return NEXT(pthread_cond_timedwait)(condition, mutex, &sooner);
}

void* malloc(size_t size) {
  extern void* __libc_malloc(size_t);
  void* block = NEXT(malloc) != NULL ? next_malloc(size) : __libc_malloc(size);
  if (on.alloc) provoker_delay(nap, CALLER);
  return block;
}

void free(void* block) {
  if (NEXT(free) != NULL) next_free(block);
  if (on.alloc && block != NULL) provoker_delay(nap, CALLER);
}

// ---- What ranks share: files and connections

/// A script may set these itself, so they are looked up each time. -1 if none is set.
static long first_number(const char* const* names) {
  while (*names != NULL && getenv(*names) == NULL) ++names;
  const char* value = *names != NULL ? getenv(*names) : NULL;
  return value != NULL ? strtol(value, NULL, 10) : -1;
}

/// Rank 0 often works for all, so it is drawn in every other trial.
static bool is_late_rank(void) {
  const long rank = first_number(
      (const char*[]){"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID", NULL});
  const long size = first_number(
      (const char*[]){"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", NULL});
  const long drawn = seed % 2 == 0 || size < 2 ? 0 : 1 + (long)(seed / 2 % (size - 1));
  return rank == (chosen_rank >= 0 ? chosen_rank : drawn);
}

/// Code, and the system's own files, are not what ranks hand to each other.
static void before_use_of(const char* path) {
  static const char* const starts[] = {"/proc/", "/sys/", "/etc/", "/usr/", "/lib", "/dev/"};
  static const char* const parts[] = {"-packages",  "/lib/python", "__pycache__",
                                      "pyvenv.cfg", "._pth",       "pybuilddir"};
  if (!on.late_rank || path == NULL || path[0] == '\0' || !is_late_rank()) return;
  for (size_t index = 0; index < sizeof starts / sizeof *starts; ++index) {
    if (strncmp(path, starts[index], strlen(starts[index])) == 0 && strncmp(path, "/dev/shm/", 9) != 0)
      return;
  }
  for (size_t index = 0; index < sizeof parts / sizeof *parts; ++index) {
    if (strstr(path, parts[index]) != NULL) return;
  }
  const char* dot = strrchr(path, '.');
  if (dot == NULL || strcmp(dot, ".py") != 0) provoker_delay(rank_nap, NULL);
}

/// A file that is written is late twice: to appear, and to be filled.
#define OPEN_LATE(name)                                           \
  int name(const char* path, int flags, ...) {                    \
    va_list list;                                                 \
    va_start(list, flags);                                        \
    const mode_t mode = va_arg(list, mode_t);                     \
    va_end(list);                                                 \
    before_use_of(path);                                          \
    const int file = NEXT(name)(path, flags, mode);               \
    if (file >= 0 && (flags & O_CREAT) != 0) before_use_of(path); \
    return file;                                                  \
  }                                                               \
  FILE* f##name(const char* path, const char* mode) {             \
    before_use_of(path);                                          \
    FILE* file = NEXT(f##name)(path, mode);                       \
    if (file != NULL && mode[0] != 'r') before_use_of(path);      \
    return file;                                                  \
  }
OPEN_LATE(open)
OPEN_LATE(open64)

int mkdir(const char* path, mode_t mode) {
  before_use_of(path);
  return NEXT(mkdir)(path, mode);
}

int rename(const char* from, const char* to) {
  before_use_of(to);
  return NEXT(rename)(from, to);
}

int unlink(const char* path) {
  before_use_of(path);
  return NEXT(unlink)(path);
}

int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t size) {
  // A rank connects to many others in a row.
  static _Atomic Micros last;
  if (on.late_rank && now() - last > second && is_late_rank()) provoker_delay(rank_nap, NULL);
  if (on.late_rank) last = now();
  return NEXT(connect)(socket, address, size);
}

// ---- The start of threads, and the end of the process

struct Start {
  void* (*run)(void*);
  void* argument;
  bool is_late;
};

static void* begin_thread(void* given) {
  const struct Start start = *(struct Start*)given;
  self.stack_top = (uintptr_t)__builtin_frame_address(0);
  next_free(given);
  if (start.is_late) provoker_delay(sure_nap, NULL);
  return start.run(start.argument);
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*), void* argument) {
  struct Start* start = NEXT(malloc)(sizeof *start);
  if (start == NULL) return EAGAIN;
  const bool is_late = on.start && below(2) == 0;
  *start = (struct Start){run, argument, is_late};
  // Not before, since pools choose their size by the processors that they may use.
  if (threads_made++ == 0 && on.one_cpu && now() < until) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
  }
  const int error = next_pthread_create(thread, attributes, begin_thread, start);
  if (error != 0) next_free(start);
  if (error == 0 && on.start && !is_late) provoker_delay(sure_nap, NULL);
  return error;
}

/// A thread that was held must get the time to go wrong.
static void linger_for(Micros length) {
  const bool was_holding = holding > 0 || now() - last_hold < 50 * millisecond;
  if (threads_made > 0 && (on.linger || was_holding) && now() < until) sleep_for(length);
}

static void as_exit_begins(__attribute__((unused)) void* argument) {
  linger_for(5 * millisecond);
}

static void after_last_destructor(__attribute__((unused)) int code, __attribute__((unused)) void* argument) {
  ending = true;
  linger_for(25 * millisecond);
}

static void in_forked_child(void) {
  main_id = getpid();
  self.is_main = true;
  threads_made = holding = 0;
}

static void take_word(char* word) {
  const struct {
    const char* name;
    bool* lever;
  } levers[] = {{"hold", &on.hold},          {"gil", &on.gil},         {"wake", &on.wake},
                {"unlock", &on.unlock},      {"alloc", &on.alloc},     {"start", &on.start},
                {"linger", &on.linger},      {"one-cpu", &on.one_cpu}, {"switch", &on.switching},
                {"late-rank", &on.late_rank}};
  for (size_t index = 0; index < sizeof levers / sizeof *levers; ++index)
    *levers[index].lever |= strcmp(word, levers[index].name) == 0;
  if (strncmp(word, "nap=", 4) == 0)
    nap_length = strtol(word + 4, &word, 10), lateness = nap_length *= *word == 'm' ? millisecond : 1;
  if (strncmp(word, "rank=", 5) == 0) chosen_rank = strtol(word + 5, NULL, 10);
  if (strncmp(word, "in=", 3) != 0) return;
  char* offset = strstr(word, "+0x");
  if (offset != NULL) aim.offset = strtoul(offset + 1, NULL, 16), *offset = '\0';
  snprintf(aim.name, sizeof aim.name, "%s", word + 3);
}

static void find_python(void) {
  *(void**)&python_has_gil = dlsym(RTLD_DEFAULT, "PyGILState_Check");
  *(void**)&python_is_finalizing = dlsym(RTLD_DEFAULT, "_Py_IsFinalizing");
  if (python_is_finalizing == NULL) *(void**)&python_is_finalizing = dlsym(RTLD_DEFAULT, "Py_IsFinalizing");
  Dl_info found;
  char path[4096];
  if (python_has_gil != NULL && dladdr(*(void**)&python_has_gil, &found) != 0) {
    const bool is_library = strstr(found.dli_fname, ".so") != NULL;
    if (realpath(is_library ? found.dli_fname : "/proc/self/exe", path) != NULL) {
      const size_t length = strlen(path);
      strcpy(python.name,
             path + length -
                 (length < sizeof python.name ? length : sizeof python.name - 1));  // NOLINT(*.strcpy)
      locate(&python);
    }
  }
  dlerror();
}

static const char* variable(const char* name, const char* otherwise) {
  const char* value = getenv(name);
  return value != NULL ? value : otherwise;
}

__attribute__((constructor)) static void set_up(void) {
  extern int __cxa_thread_atexit_impl(void (*)(void*), void*, void*);
  const int saved_errno = errno;
  find_all();
  born = now();
  until = (Micros)(strtod(variable("CRASHRATE_PROVOKE_UNTIL", "1e12"), NULL) * (double)second);
  seed =
      getenv("CRASHRATE_SEED") != NULL ? strtoull(variable("CRASHRATE_SEED", ""), NULL, 10) : (uint64_t)born;
  main_id = getpid();
  self.is_main = true;
  self.stack_top = (uintptr_t)__builtin_frame_address(0);
  nap_length = (Micros)30 << below(9);
  find_python();

  char recipe[512];
  snprintf(recipe, sizeof recipe, "%s", variable("CRASHRATE_PROVOKE", ""));
  for (char *rest = recipe, *word = NULL; (word = strsep(&rest, ",")) != NULL;) take_word(word);
  if (nap_length < 1) nap_length = lateness = 1;
  pthread_atfork(NULL, NULL, in_forked_child);
  // exit first destroys the calling thread's variables, and then runs its handlers from the last to the
  // first.
  __cxa_thread_atexit_impl(as_exit_begins, NULL, &seed);
  on_exit(after_last_destructor, NULL);
  errno = saved_errno;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr,*-identifier*)
