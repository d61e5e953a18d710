// The launch recorder: a preloaded library that stands between a program and the CUDA driver. It does not
// use CUPTI, which takes only one subscriber, and with which the driver writes no dump.
//
// This file gets it called by a program that asks dlsym or the driver for a function. It exports none of the
// driver's names, since a library may have a variable or a stub of its own with such a name.

#include <dlfcn.h>
#include <string.h>

#include "recorder.h"

// CALL(name, the rest of its symbol, version, action, stream). One with a stream has a second symbol, for
// programs that give each thread its own default stream.
// clang-format off
#define EACH_CALL(CALL, STREAM_CALL) \
  STREAM_CALL(_ptsz, cuLaunchKernel, , 7000, launch, 8) \
  STREAM_CALL(_ptsz, cuLaunchCooperativeKernel, , 9000, launch_cooperative, 8) \
  STREAM_CALL(_ptsz, cuLaunchKernelEx, , 11060, launch_with_config, -1) \
  STREAM_CALL(_ptsz, cuGraphLaunch, , 10000, launch_graph, 1) \
  STREAM_CALL(_ptds, cuMemcpy, , 7000, copy, -1) \
  STREAM_CALL(_ptds, cuMemcpyHtoD, _v2, 7000, copy, -1) \
  STREAM_CALL(_ptds, cuMemcpyDtoD, _v2, 7000, copy, -1) \
  STREAM_CALL(_ptds, cuMemcpyDtoH, _v2, 7000, copy_and_wait, -1) \
  STREAM_CALL(_ptsz, cuMemcpyAsync, , 7000, copy, 3) \
  STREAM_CALL(_ptsz, cuMemcpyHtoDAsync, _v2, 7000, copy, 3) \
  STREAM_CALL(_ptsz, cuMemcpyDtoHAsync, _v2, 7000, copy, 3) \
  STREAM_CALL(_ptsz, cuMemcpyDtoDAsync, _v2, 7000, copy, 3) \
  STREAM_CALL(_ptsz, cuMemcpy2DAsync, _v2, 7000, copy, 1) \
  STREAM_CALL(_ptsz, cuMemcpy3DAsync, _v2, 7000, copy, 1) \
  STREAM_CALL(_ptsz, cuMemcpyPeerAsync, , 7000, copy, 5) \
  STREAM_CALL(_ptds, cuMemsetD8, _v2, 7000, copy, -1) \
  STREAM_CALL(_ptds, cuMemsetD32, _v2, 7000, copy, -1) \
  STREAM_CALL(_ptsz, cuMemsetD8Async, , 7000, copy, 3) \
  STREAM_CALL(_ptsz, cuMemsetD32Async, , 7000, copy, 3) \
  STREAM_CALL(_ptsz, cuEventRecord, , 7000, set_event, 1) \
  STREAM_CALL(_ptsz, cuEventRecordWithFlags, , 11010, set_event, 1) \
  STREAM_CALL(_ptsz, cuStreamSynchronize, , 7000, wait_for_stream, 0) \
  STREAM_CALL(_ptsz, cuStreamBeginCapture, _v2, 10010, begin_capture, 0) \
  STREAM_CALL(_ptsz, cuStreamBeginCaptureToGraph, , 12030, begin_capture, 0) \
  STREAM_CALL(_ptsz, cuStreamEndCapture, , 10000, end_capture, 0) \
  STREAM_CALL(_ptsz, cuStreamWaitEvent, , 7000, make_stream_wait, 0) \
  STREAM_CALL(_ptsz, cuStreamQuery, , 7000, ask_stream, 0) \
  STREAM_CALL(_ptsz, cuMemAllocAsync, , 11020, allocate, 2) \
  STREAM_CALL(_ptsz, cuMemAllocFromPoolAsync, , 11020, allocate, 3) \
  CALL(cuMemAlloc, _v2, 3020, allocate, -1) \
  CALL(cuMemFree, _v2, 3020, release, -1) \
  CALL(cuEventQuery, , 2000, ask_event, -1) \
  CALL(cuEventSynchronize, , 2000, wait_for_event, -1) \
  CALL(cuCtxSynchronize, , 2000, wait_for_context, -1) \
  CALL(cuCtxSynchronize, _v2, 13000, wait_for_given_context, -1) \
  CALL(cuModuleUnload, , 2000, unload, -1) \
  CALL(cuLibraryUnload, , 12000, unload, -1) \
  CALL(cuCtxDestroy, _v2, 4000, unload, -1) \
  CALL(cuDevicePrimaryCtxReset, _v2, 11000, unload, -1) \
  CALL(cuGetProcAddress, , 11030, look_up, -1) \
  CALL(cuGetProcAddress, _v2, 12000, look_up, -1)
// clang-format on

static int pass_on(struct Call* call, const uintptr_t* arguments);

#define WRAPPER(symbol, name, ...)                                                        \
  static int wrap_##symbol(PARAMETERS);                                                   \
  static struct Call call_##symbol = {#name, #symbol, __VA_ARGS__, wrap_##symbol, NULL};  \
  static int wrap_##symbol(PARAMETERS) {                                                  \
    return pass_on(&call_##symbol, (const uintptr_t[]){a, b, c, d, e, f, g, h, i, j, k}); \
  }
#define ONE_WRAPPER(name, rest, ...) WRAPPER(name##rest, name, __VA_ARGS__, false)
#define TWO_WRAPPERS(own, name, rest, ...) \
  WRAPPER(name##rest, name, __VA_ARGS__, false) WRAPPER(name##rest##own, name, __VA_ARGS__, true)
EACH_CALL(ONE_WRAPPER, TWO_WRAPPERS)

#define ONE_ADDRESS(name, rest, ...) {&call_##name##rest, &call_##name##rest},
#define TWO_ADDRESSES(own, name, rest, ...) {&call_##name##rest, &call_##name##rest##own},
/// Each with the usual default stream, and with the thread's own.
static struct Call* const calls[][2] = {EACH_CALL(ONE_ADDRESS, TWO_ADDRESSES)};
enum { call_count = sizeof calls / sizeof *calls };

static void* (*real_dlsym)(void*, const char*);

static void find_dlsym(void) {
  const char* const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
  for (int index = 0; index < 3 && real_dlsym == NULL; ++index)
    *(void**)&real_dlsym = dlvsym(RTLD_NEXT, "dlsym", versions[index]);
}

void* find_symbol(void* library, const char* name) {
  if (real_dlsym == NULL) find_dlsym();
  void* volatile found = real_dlsym(library, name);  // So that this library is the one that asks.
  return found;
}

void* driver_function(const char* name) {
  // This also keeps it loaded. Another preloaded library may wrap it too.
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* next = find_symbol(RTLD_NEXT, name);
  return next != NULL || driver == NULL ? next : find_symbol(driver, name);
}

/// The driver gives each caller the version of a function that it was built for, and only one that is listed
/// above has the arguments that are expected of it.
static void wrap_looked_up(const struct Call* lookup, const char* name, void** found, uintptr_t flags) {
  enum { own_stream_flag = 2 };
  for (int index = 0; index < call_count; ++index) {
    struct Call* call = calls[index][(flags & own_stream_flag) != 0];
    void* listed = NULL;
    if (strcmp(name, call->name) != 0) continue;
    const uintptr_t question[11] = {(uintptr_t)name, (uintptr_t)&listed, call->version, flags};
    if (call_driver(lookup, question) != 0 || listed == NULL || listed != *found) continue;
    if (call->real == NULL) *(void**)&call->real = listed;
    *found = *(void**)&call->wrapper;
  }
}

static int pass_on(struct Call* call, const uintptr_t* arguments) {
  enum { not_found = 500 };
  if (call->real == NULL) *(void**)&call->real = driver_function(call->symbol);
  if (call->real == NULL) return not_found;
  if (call->action != look_up) return record_call(call, arguments);
  const int status = call_driver(call, arguments);
  // NOLINTNEXTLINE(*-int-to-ptr)
  if (status == 0) wrap_looked_up(call, (const char*)arguments[0], (void**)arguments[1], arguments[3]);
  return status;
}

__attribute__((noinline)) void* wrapper_of(const char* symbol) {
  for (int index = 0; symbol[0] == 'c' && symbol[1] == 'u' && index < 2 * call_count; ++index) {
    struct Call* call = calls[index / 2][index % 2];
    if (strcmp(symbol, call->symbol) == 0) return *(void**)&call->wrapper;
  }
  return NULL;
}

/// The toolkit has a stub of the driver, and a program may load another copy. Only the driver itself is
/// wrapped.
__attribute__((noinline)) static bool is_the_drivers(void* library, const char* symbol) {
  const void* found = find_symbol(library, symbol);
  const bool is_it = found != NULL && found == driver_function(symbol);
  dlerror();
  return is_it;
}

EXPORTED void* dlsym(void* library, const char* name) {  // NOLINT(*-parameter-name)
  if (real_dlsym == NULL) find_dlsym();
  // A library that has just been loaded is usually asked for a symbol next.
  wrap_new_libraries();
  // Another library that wraps the driver asks for the next one, and must not get this one.
  void* wrapper = library == RTLD_NEXT ? NULL : wrapper_of(name);
  if (wrapper != NULL && is_the_drivers(library, name)) return wrapper;
  // The answer depends on who asks, so this must compile to a jump, and not to a call.
  return real_dlsym(library, name);
}
