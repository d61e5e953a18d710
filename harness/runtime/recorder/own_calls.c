#include <pthread.h>

#include "recorder.h"

static struct OwnCalls own;
static bool has_all_own = true;

static void find_own_call(void* place, const char* name) {
  has_all_own &= (*(void**)place = driver_function(name)) != NULL;
}

static void find_own_calls(void) {
  find_own_call((void*)&own.run_in_stream, "cuLaunchHostFunc");
  find_own_call((void*)&own.fill, "cuMemsetD8Async");
  find_own_call((void*)&own.wait_for_stream, "cuStreamSynchronize");
  find_own_call((void*)&own.wait_for_context, "cuCtxSynchronize");
  find_own_call((void*)&own.stream_flags, "cuStreamGetFlags");
  find_own_call((void*)&own.attribute, "cuPointerGetAttribute");
  find_own_call((void*)&own.read, "cuMemcpyDtoH_v2");
  find_own_call((void*)&own.write, "cuMemcpyHtoD_v2");
}

const struct OwnCalls* own_calls(void) {
  static pthread_once_t finding = PTHREAD_ONCE_INIT;
  pthread_once(&finding, find_own_calls);
  return has_all_own ? &own : NULL;
}
