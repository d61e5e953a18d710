// Learns of the blocks that torch and CuPy hand out from their pools, which the driver never hears of.

#include <dlfcn.h>
#include <errno.h>

#include "recorder.h"

#define REPORTING "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

/// python/recording/crashrate_cupy.py calls this too. A size that is not positive stands for a release.
EXPORTED void crashrate_note_block(uintptr_t address, long size, uintptr_t stream);

void crashrate_note_block(uintptr_t address, long size, uintptr_t stream) {
  if (size > 0) {
    note_block(address, size, stream == 0 ? legacy_stream : stream);
  } else {
    note_release(address);
  }
}

static void* torch_function(const char* library, const char* name) {
  void* found = find_symbol(RTLD_NEXT, name);
  void* loaded = found == NULL ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (loaded != NULL) found = find_symbol(loaded, name);
  dlerror();
  return found;
}

static void note_torchs_block(uintptr_t address, long size, signed char device) {
  struct TorchStream {
    uint64_t device, id;
  };
  static struct TorchStream (*current_stream)(signed char);
  static uintptr_t (*handle_of)(const struct TorchStream*);
  if (current_stream == NULL) {
    *(void**)&handle_of = torch_function("libc10_cuda.so", "_ZNK3c104cuda10CUDAStream6streamEv");
    *(void**)&current_stream = torch_function("libc10_cuda.so", "_ZN3c104cuda20getCurrentCUDAStreamEa");
  }
  if (current_stream == NULL || handle_of == NULL) return;
  const struct TorchStream stream = size > 0 ? current_stream(device) : (struct TorchStream){0};
  crashrate_note_block(address, size, size > 0 ? handle_of(&stream) : 0);
}

/// torch's pool tells its profiler of each block, whether or not one runs. The device is its type, and its
/// index.
EXPORTED void report_block(uintptr_t address, long size, size_t used, size_t held,
                           uint16_t device) __asm__(REPORTING);

void report_block(uintptr_t address, long size, size_t used, size_t held, uint16_t device) {
  enum { cuda_type = 1 };
  static void (*report)(uintptr_t, long, size_t, size_t, uint16_t);
  const int saved_errno = errno;
  if (report == NULL) *(void**)&report = torch_function("libc10.so", REPORTING);
  if (has_lever && device % 256 == cuda_type) note_torchs_block(address, size, (signed char)(device / 256));
  errno = saved_errno;
  if (report != NULL) report(address, size, used, held, device);
}
