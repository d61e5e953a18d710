#include "inspect/cuda_driver.h"

#include <dlfcn.h>

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "os/variables.h"

namespace crashrate::cuda_driver {
namespace {

/// A library whose functions all return a status, with 0 for success. It stays loaded until the process ends.
class StatusLibrary {
 public:
  explicit StatusLibrary(const char* name) : handle_(dlopen(name, RTLD_NOW)) {}

  [[nodiscard]] bool loaded() const { return handle_ != nullptr; }

  template <typename... Args>
  int call(const char* function, Args... args) const {
    void* const address = loaded() ? dlsym(handle_, function) : nullptr;
    return address == nullptr ? -1 : reinterpret_cast<int (*)(Args...)>(address)(args...);
  }

 private:
  void* handle_;
};

/// Other trials hold all of its memory, or hold it exclusively. That says nothing of its health.
struct GpuBusy : Unavailable {
  using Unavailable::Unavailable;
};

template <typename... Args>
void call_cuda(const char* function, Args... args) {
  static const StatusLibrary cuda("libcuda.so.1");
  if (!cuda.loaded()) throw Unavailable("no NVIDIA driver is installed (libcuda.so.1 does not load)");
  if (const int status = cuda.call(function, args...); status != 0) {
    const char* name = nullptr;
    cuda.call("cuGetErrorName", status, &name);
    const auto message =
        fmt::format("{} gave {}", function, name == nullptr ? "error " + std::to_string(status) : name);
    constexpr int out_of_memory = 2;
    constexpr int device_unavailable = 46;
    if (status == out_of_memory || status == device_unavailable) throw GpuBusy("{}", message);
    throw Unavailable("{}", message);
  }
}

std::string driver_release() {
  const StatusLibrary nvml("libnvidia-ml.so.1");
  std::array<char, 96> text{};
  if (nvml.call("nvmlInit_v2") == 0)
    nvml.call("nvmlSystemGetDriverVersion", text.data(), unsigned{text.size()});
  return text.data();
}

std::vector<Gpu> visible_gpus() {
  // The driver numbers devices in the order of this list, whose entries may be indices, UUIDs or MIG ids.
  const Strings selectors = split(os::variable("CUDA_VISIBLE_DEVICES"), ", ");
  int count = 0;
  call_cuda("cuInit", 0U);
  call_cuda("cuDeviceGetCount", &count);
  if (count == 0) throw Unavailable("the NVIDIA driver sees no device");

  std::vector<Gpu> gpus;
  for (int index = 0; index < count; ++index) {
    int device = 0;
    std::array<char, 256> name{};
    std::size_t memory = 0;
    call_cuda("cuDeviceGet", &device, index);
    call_cuda("cuDeviceGetName", name.data(), int{name.size()}, device);
    call_cuda("cuDeviceTotalMem_v2", &memory, device);
    std::array<unsigned char, 16> uuid{};
    call_cuda("cuDeviceGetUuid", uuid.data(), device);
    const auto attribute = [&](int number) {
      int value = 0;
      call_cuda("cuDeviceGetAttribute", &value, number, device);
      return value;
    };
    constexpr int major = 75;
    constexpr int minor = 76;
    gpus.push_back({name.data(), index < std::ssize(selectors) ? selectors[index] : std::to_string(index),
                    static_cast<std::int64_t>(memory),
                    fmt::format("GPU-{:02x}", fmt::join(std::span(uuid).first(4), "")),
                    (10 * attribute(major)) + attribute(minor)});
  }
  return gpus;
}

void exercise(int index) {
  constexpr unsigned pattern = 0xc0ffee;
  int device = 0;
  void* context = nullptr;
  std::uint64_t memory = 0;
  unsigned read_back = 0;
  call_cuda("cuDeviceGet", &device, index);
  call_cuda("cuDevicePrimaryCtxRetain", &context, device);
  call_cuda("cuCtxSetCurrent", context);
  call_cuda("cuMemAlloc_v2", &memory, sizeof pattern);
  call_cuda("cuMemsetD32_v2", memory, pattern, std::size_t{1});
  call_cuda("cuMemcpyDtoH_v2", &read_back, memory, sizeof pattern);
  if (read_back != pattern) throw Unavailable("its memory does not hold what was written");
}

}  // namespace

std::string trouble() {
  try {
    for (int index = 0, count = static_cast<int>(visible_gpus().size()); index < count; ++index)
      exercise(index);
  } catch (const GpuBusy&) {
    return "";
  } catch (const Unavailable& error) {
    return error.what();
  }
  return "";
}

GpuInventory inventory() {
  GpuInventory found{.driver = driver_release()};
  try {
    call_cuda("cuDriverGetVersion", &found.cuda_version);
    found.gpus = visible_gpus();
  } catch (const Unavailable& error) {
    found.problem = error.what();
  }
  return found;
}

}  // namespace crashrate::cuda_driver
