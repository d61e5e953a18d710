// A model of how the driver takes work. A kernel's handle is its name. It has one parameter, and faults if
// that is negative. As on a real GPU, that is reported only by the next wait. The kernel "endless" never
// ends.

#include <unistd.h>

#include <cstdint>
#include <string>
#include <vector>

#include "fake_dump.h"

namespace {

constexpr int illegal_address = 700;

struct Config {
  std::array<unsigned, 6> sizes;
  unsigned shared_bytes;
  std::uintptr_t stream;
};

struct Device {
  std::vector<FakeLaunch> faulting;
  std::vector<FakeLaunch> faulting_in_graph;
  std::uintptr_t faulting_stream = 0;
  std::uintptr_t capturing = 0;
  int error = 0;
  bool is_busy = false;
  void* shared = nullptr;
};

Device& device() {
  static Device one;
  return one;
}

int launch(const char* kernel, const Config& config, const void* parameters) {
  const int parameter = **static_cast<const int* const*>(parameters);
  Device& gpu = device();
  const bool is_captured = gpu.capturing != 0 && config.stream == gpu.capturing;
  gpu.is_busy |= kernel == std::string("endless");
  if (parameter >= 0 || gpu.error != 0) return gpu.error;
  (is_captured ? gpu.faulting_in_graph : gpu.faulting).push_back({kernel, config.sizes, parameter});
  gpu.faulting_stream = config.stream;
  return 0;
}

int later_launch(const char* kernel, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                 unsigned block_z, unsigned shared, std::uintptr_t stream, void* parameters) {
  return launch(kernel, {{x, y, z, block_x, block_y, block_z}, shared, stream}, parameters);
}

int wait() {
  Device& gpu = device();
  while (gpu.is_busy) pause();
  if (gpu.error == 0 && !gpu.faulting.empty()) {
    write_fake_dump(gpu.faulting.front());
    gpu.error = illegal_address;
  }
  return gpu.error;
}

}  // namespace

extern "C" {

int cuMemAlloc_v2(unsigned** memory, std::size_t /*bytes*/) {
  static unsigned word = 0;
  *memory = &word;
  return 0;
}

int cuMemsetD32_v2(unsigned* memory, unsigned value, std::size_t /*count*/) {
  *memory = value;
  return 0;
}

int cuMemcpyDtoH_v2(unsigned* host, const unsigned* memory, std::size_t /*bytes*/) {
  *host = *memory;
  return 0;
}

int cuLaunchKernel(const char* kernel, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared, std::uintptr_t stream, void* parameters,
                   void* /*extra*/) {
  return launch(kernel, {{x, y, z, block_x, block_y, block_z}, shared, stream}, parameters);
}

int cuLaunchKernelEx(const Config* config, const char* kernel, void* parameters, void* /*extra*/) {
  return launch(kernel, *config, parameters);
}

int cuCtxGetCurrent(std::uintptr_t* context) {
  *context = 1;
  return 0;
}

int cuMemHostRegister_v2(void* memory, std::size_t /*bytes*/, unsigned /*flags*/) {
  device().shared = memory;
  return 0;
}

int cuMemHostGetDevicePointer_v2(void** on_device, void* memory, unsigned /*flags*/) {
  *on_device = memory;
  return memory == device().shared ? 0 : 1;
}

int cuStreamWriteValue32_v2(std::uintptr_t /*stream*/, unsigned* word, unsigned value, unsigned flags) {
  if (!device().is_busy && flags == 0) *word = value;
  return flags == 0 ? 0 : 1;
}

int cuFuncGetName(const char** name, const char* kernel) {
  *name = kernel;
  return 0;
}

int cuFuncGetParamInfo(const char* /*kernel*/, std::size_t index, std::size_t* offset, std::size_t* size) {
  *offset = 0;
  *size = sizeof(int);
  return index == 0 ? 0 : 1;
}

int cuMemcpyDtoDAsync_v2(void* /*to*/, void* /*from*/, std::size_t /*bytes*/, void* /*stream*/) {
  return device().error;
}

int cuStreamBeginCapture_v2(std::uintptr_t stream, int /*mode*/) {
  device().capturing = stream;
  return 0;
}

int cuStreamIsCapturing(std::uintptr_t stream, int* status) {
  *status = stream == device().capturing ? 1 : 0;
  return 0;
}

int cuStreamEndCapture(std::uintptr_t /*stream*/, void* /*graph*/) {
  device().capturing = 0;
  return 0;
}

int cuGraphLaunch(void* /*graph*/, std::uintptr_t stream) {
  device().faulting = device().faulting_in_graph;
  device().faulting_stream = stream;
  return device().error;
}

int cuEventRecord(void* /*event*/, std::uintptr_t /*stream*/) {
  return device().error;
}

/// The tests record an event only before a kernel that faults.
int cuEventSynchronize(void* /*event*/) {
  return device().error;
}

int cuStreamSynchronize(std::uintptr_t stream) {
  return stream == device().faulting_stream ? wait() : device().error;
}

/// The tests wait for a thread's own stream only if nothing in it faults.
int cuStreamSynchronize_ptsz(std::uintptr_t /*stream*/) {
  return device().error;
}

int cuCtxSynchronize() {
  return wait();
}

int cuLaunchKernel_ptsz(const char* kernel, unsigned x, unsigned y, unsigned z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, std::uintptr_t stream,
                        void* parameters, void* /*extra*/) {
  return launch(kernel, {{x, y, z, block_x, block_y, block_z}, shared, stream == 0 ? 2 : stream}, parameters);
}

/// From CUDA 99, its launch is another function.
int cuGetProcAddress_v2(const char* name, void** found, int version, std::uint64_t flags, void* /*status*/) {
  const bool is_launch = name == std::string("cuLaunchKernel");
  if (is_launch && version >= 99000) {
    *found = reinterpret_cast<void*>(later_launch);
  } else if (is_launch) {
    *found = reinterpret_cast<void*>(flags == 2 ? cuLaunchKernel_ptsz : cuLaunchKernel);
  } else {
    *found = name == std::string("cuCtxSynchronize") && version < 13000
                 ? reinterpret_cast<void*>(cuCtxSynchronize)
                 : nullptr;
  }
  return *found == nullptr ? 500 : 0;
}
}
