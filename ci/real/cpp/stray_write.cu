// A model of a stray write: an index from the data is used without a check.
#include <cstdio>
#include <vector>

__device__ __forceinline__ void put(float* out, long at, float value) {
  atomicAdd(out + at, value);  // It faults here.
}

__global__ void fill(float* out, int count) {
  if (threadIdx.x < count) out[threadIdx.x] = 0;
}

__global__ void scatter(float* out, const long* places, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  const float value = index * 0.5f;
  put(out, places[index], value);
  __syncwarp();
  out[0] += 1;
}

int main() {
  std::vector<long> places(64, 3);
  places[40] = 1L << 36;
  float* out;
  long* on_device;
  cudaMalloc(&out, 64 * sizeof(float));
  cudaMalloc(&on_device, 64 * sizeof(long));
  cudaMemcpy(on_device, places.data(), 64 * sizeof(long), cudaMemcpyHostToDevice);
  fill<<<1, 64>>>(out, 64);
  scatter<<<2, 32>>>(out, on_device, 64);
  const cudaError_t status = cudaDeviceSynchronize();
  std::printf("%s\n", cudaGetErrorString(status));
  return status != cudaSuccess;
}
