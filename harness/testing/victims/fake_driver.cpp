// A model of the few calls of libcuda.so.1 that the harness makes. FAKE_GPUS sets how many GPUs it has, and
// FAKE_DRIVER=crash makes it crash, and FAKE_DRIVER=broken makes its GPUs fail when they are used.
// FAKE_CUDA is its version.

#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

extern "C" {

int cuInit(unsigned /*flags*/) {
  if (setting("FAKE_DRIVER") == "crash") std::abort();
  return setting("FAKE_GPUS") == "0" ? 100 : 0;
}

int cuGetErrorName(int status, const char** name) {
  *name = status == 100 ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_UNKNOWN";
  return 0;
}

int cuDriverGetVersion(int* version) {
  *version = setting("FAKE_CUDA").empty() ? 12020 : std::stoi(setting("FAKE_CUDA"));
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = std::stoi(setting("FAKE_GPUS"));
  return 0;
}

int cuDeviceGet(int* device, int index) {
  *device = index;
  return 0;
}

int cuDeviceGetName(char* name, int size, int /*device*/) {
  std::snprintf(name, size, "Model GPU");
  return 0;
}

int cuDeviceGetUuid(unsigned char* uuid, int device) {
  uuid[0] = static_cast<unsigned char>(0xa0 + device);
  return 0;
}

/// Its compute capability is 8.6.
int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  *value = attribute == 75 ? 8 : 6;
  return 0;
}

int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  *bytes = std::size_t{4} << 30;
  return 0;
}

int cuDevicePrimaryCtxRetain(void** /*context*/, int /*device*/) {
  return setting("FAKE_DRIVER") == "broken" ? 999 : 0;
}

int cuCtxSetCurrent(void* /*context*/) {
  return 0;
}
}
