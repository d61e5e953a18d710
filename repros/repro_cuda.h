// What the repros that call CUDA's libraries directly share.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <random>

#include "repro.h"

namespace repro {

inline void check(cudaError_t status) {
  require(status == cudaSuccess, std::string(cudaGetErrorName(status)) + ": " + cudaGetErrorString(status));
}

#ifdef CUFFT_VERSION
inline void check(cufftResult status) {
  require(status == CUFFT_SUCCESS, "cuFFT error " + std::to_string(status));
}
#endif

inline void require_gpu() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) throw Skip(std::string("there is no usable GPU: ") + cudaGetErrorString(status));
}

using DeviceMemory = std::unique_ptr<void, cudaError_t (*)(void*)>;

inline DeviceMemory allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return {memory, cudaFree};
}

inline DeviceMemory upload(const std::vector<float>& values) {
  DeviceMemory memory = allocate(values.size() * sizeof(float));
  check(cudaMemcpy(memory.get(), values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
  return memory;
}

inline std::vector<float> download(const DeviceMemory& memory, std::size_t count, std::size_t first = 0) {
  std::vector<float> values(count);
  check(cudaMemcpy(values.data(), static_cast<const float*>(memory.get()) + first, count * sizeof(float),
                   cudaMemcpyDeviceToHost));
  return values;
}

inline std::vector<float> noise(std::size_t count, std::mt19937_64& random) {
  std::vector<float> values(count);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (float& value : values) value = uniform(random);
  return values;
}

/// The size of the difference, as a share of the size of the reference.
inline double relative_error(const std::vector<float>& actual, const std::vector<double>& reference) {
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < reference.size(); ++i) {
    difference += (actual.at(i) - reference[i]) * (actual.at(i) - reference[i]);
    size += reference[i] * reference[i];
  }
  return std::sqrt(difference / size);
}

}  // namespace repro
