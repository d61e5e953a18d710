// What the files of the launch recorder share. None of it takes the GIL, or holds a lock of its own.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "runtime/launch_ring.h"

#define EXPORTED __attribute__((visibility("default")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

enum { most_frames = 128 };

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
