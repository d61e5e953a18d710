// What the files of the launch recorder share. None of it takes the GIL, or holds a lock over a call.
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

#include "runtime/launch_ring.h"

#define EXPORTED __attribute__((visibility("default")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

enum { most_frames = 128 };

static inline void lock(bool* is_held) {  // NOLINT(*-non-const-parameter)
  while (__atomic_test_and_set(is_held, __ATOMIC_ACQUIRE)) sched_yield();
}

static inline void unlock(bool* is_held) {  // NOLINT(*-non-const-parameter)
  __atomic_clear(is_held, __ATOMIC_RELEASE);
}

// ---- ring.c

/// Null until the first launch, and where no file could be made.
extern struct Ring* ring;
bool open_ring(void);

/// What was last remembered for the key, if that will stay in the ring for a good while yet. Otherwise 0.
RingText known_text(uint64_t key);
RingText remember(uint64_t key, RingText text);
RingText add_text(const void* bytes, size_t length);
RingText add_frame(uint64_t number, const char* function, const char* file);
/// For a text that stays at its address.
RingText constant_text(const char* text);
struct RingEntry* add_entry(struct RingEntry* entries, size_t size, uint64_t* count,
                            const struct RingEntry* entry);

// ---- driver_calls.c

/// The C library's dlsym.
void* find_symbol(void* library, const char* name);
/// Null if the driver is not loaded, or lacks it.
void* driver_function(const char* name);
/// What stands in for that function of the driver. Null if its calls are not recorded.
void* wrapper_of(const char* symbol);

/// Every argument of the driver's functions that are recorded is a number or a pointer, and none has more.
#define PARAMETERS                                                                                        \
  uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, uintptr_t h, \
      uintptr_t i, uintptr_t j, uintptr_t k
typedef int (*DriverFunction)(PARAMETERS);

/// The launches come first, and then the other work.
enum Action {
  launch,
  launch_cooperative,
  launch_with_config,
  launch_graph,
  copy,
  copy_and_wait,
  set_event,
  wait_for_event,
  wait_for_stream,
  wait_for_context,
  wait_for_given_context,
  begin_capture,
  end_capture,
  unload,
  look_up,
  // The rest matter only under a lever.
  make_stream_wait,
  ask_event,
  ask_stream,
  allocate,
  release,
};

struct Call {
  const char* name;
  const char* symbol;
  int version;  ///< Of CUDA, since when the name has stood for this symbol.
  enum Action action;
  int stream;           ///< Which argument that is, or -1.
  bool has_own_stream;  ///< Stream 0 stands for the calling thread's.
  DriverFunction wrapper;
  DriverFunction real;
};

static inline int call_driver(const struct Call* call, const uintptr_t* with) {
  return call->real(with[0], with[1], with[2], with[3], with[4], with[5], with[6], with[7], with[8], with[9],
                    with[10]);
}

// ---- linked_calls.c

void wrap_new_libraries(void);

// ---- launches.c

/// Makes the call, and notes it in the ring.
int record_call(const struct Call* call, const uintptr_t* arguments);

/// While any stream is being captured, a wait or a copy of ours would spoil that.
bool is_any_captured(void);
/// Adds an entry for something that the calling thread did, other than a call of the driver.
void record_memory(enum RingKind kind, uint64_t event, struct RingUse use, uint64_t* site);

// ---- marks.c

struct Mark {
  const uint32_t* word;  ///< Null if the work gets no mark.
  uintptr_t on_device;
};

/// These go before and after the work's call, so that nothing is set up while it runs.
struct Mark prepare_mark(const struct RingEntry* work);
void add_mark(struct Mark mark, const struct RingEntry* work);

// ---- own_calls.c

/// The driver's functions that levers and studies call, which no ring sees.
struct OwnCalls {
  int (*run_in_stream)(uintptr_t stream, void (*function)(void*), void* data);
  int (*fill)(uintptr_t address, unsigned char byte, size_t size, uintptr_t stream);
  int (*wait_for_stream)(uintptr_t stream);
  int (*wait_for_context)(void);
  int (*stream_flags)(uintptr_t stream, unsigned* flags);
  int (*attribute)(void* value, int which, uintptr_t address);
  int (*read)(void* to, uintptr_t from, size_t size);
  int (*write)(uintptr_t to, const void* from, size_t size);
};
/// Null if the driver lacks any.
const struct OwnCalls* own_calls(void);

// ---- levers.c

enum { legacy_stream = 1, own_stream = 2 };
extern bool has_lever;

struct Stream {
  uint64_t context, handle;
  uint32_t thread;
  uint32_t number;
  bool is_blocking, is_late;
  bool has_waited;  ///< For an event, since its last work.
  int delays;       ///< That are queued in it.
};

/// Null if there are too many.
struct Stream* stream_of(const struct RingEntry* entry);
void delay_if_late(struct Stream* stream);
void note_block(uintptr_t address, size_t size, uintptr_t stream);
void note_release(uintptr_t address);

// ---- study.c

extern bool is_study;
/// What a study knows of a call that is under way.
struct Watched {
  struct RingDetail detail;
  size_t count;
  uint64_t digests[ring_most_uses];
  bool runs_alone;
  bool is_queued, blocks_host;  ///< Of a copy.
};

uint64_t site_of(const struct RingEntry* entry);
/// Whether the variable lists the site.
bool is_listed(const char* variable, uint64_t site);
void add_use(struct Watched* watched, uintptr_t address, size_t size, enum RingAccess access);
void add_copied(struct Watched* watched, const struct Call* call, const uintptr_t* arguments);
void keep_poisoned(uintptr_t address, size_t size);
void before_work(struct Watched* watched, const struct RingEntry* entry);
/// Gives the entries their detail. Returns whether the call was a copy that the host has waited for.
bool finish_watching(struct Watched* watched, const struct Stream* stream, struct RingEntry* entry,
                     struct RingEntry* work);
RingText detail_of(struct Watched* watched, const struct Stream* stream);
enum Memory { unknown_memory, pinned_memory, device_memory };
enum Memory memory_at(uintptr_t address);

// ---- pinned_guard.c

extern THREAD_LOCAL bool is_in_driver;
/// Until the stream has got this far, the host's use of the copy's pinned memory is noted.
void guard_pinned(struct RingUse use, uintptr_t stream, uint64_t number);

// ---- python_stack.c and native_stack.c. Each gives that of the calling thread, or 0.

RingText python_stack(void);
RingText native_stack(void);

static inline RingText calling_stack(void) {
  const RingText stack = python_stack();
  return stack != 0 ? stack : native_stack();
}

// ---- autograd.c

/// Sets `node` and `forward`, if the thread is in torch's backward pass.
void add_backward_step(struct RingEntry* entry);
