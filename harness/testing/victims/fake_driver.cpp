// A model of the few calls of libcuda.so.1 that the harness makes. FAKE_GPUS sets how many GPUs it has, and
// FAKE_DRIVER=crash makes it crash.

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
  *version = 12020;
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

int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  *bytes = std::size_t{4} << 30;
  return 0;
}
}
