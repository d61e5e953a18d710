// A model of a user's mistake in plain CUDA: at step 30, a kernel is given a buffer that was never allocated.
// Each thread has its own default stream, and a part of each step is a graph.
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

__global__ void smooth(const float* from, float* to, int size) {
  const int at = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (at > 0 && at + 1 < size) to[at] = (from[at - 1] + from[at] + from[at + 1]) / 3;
}

__global__ void add_source(float* field, const float* source) {
  field[threadIdx.x] += source[threadIdx.x];
}

int main(int argc, char** argv) {
  const int size = 1 << 20;
  const int steps = argc > 1 ? std::atoi(argv[1]) : 50;
  float* fields[2] = {};
  float* sources[2] = {};
  for (float** buffer : {&fields[0], &fields[1], &sources[0]}) cudaMalloc(buffer, size * sizeof(float));

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t both_ways = nullptr;
  cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
  smooth<<<size / 256, 256>>>(fields[0], fields[1], size);
  smooth<<<size / 256, 256>>>(fields[1], fields[0], size);
  cudaStreamEndCapture(cudaStreamPerThread, &graph);
  cudaGraphInstantiate(&both_ways, graph);

  for (int step = 0; step < steps; ++step) {
    add_source<<<1, 256>>>(fields[0], sources[step / 30]);  // It faults here.
    cudaGraphLaunch(both_ways, cudaStreamPerThread);
    cudaMemcpyAsync(fields[1], fields[0], size * sizeof(float), cudaMemcpyDeviceToDevice);
  }
  const cudaError_t status = cudaDeviceSynchronize();
  std::printf("CUDA says: %s\n", cudaGetErrorString(status));
  return status == cudaSuccess ? 0 : 1;
}
