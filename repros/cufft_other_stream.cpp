// A model of a common mistake, as in https://github.com/pytorch/vision/issues/9513: a library is not told of
// the caller's stream, and so works on the default one. Here cuFFT transforms frames that another stream is
// still uploading. The upload nearly always wins, until that stream is late. --set-stream=yes mends it.

#include <cufft.h>

#include <chrono>
#include <numeric>
#include <thread>

#include "repro_cuda.h"

namespace {

using repro::check;

void workload(const repro::Options& options) {
  constexpr int length = 256;
  constexpr std::size_t bytes = length * sizeof(float);
  const bool sets_stream = options.is("set-stream", "yes", "no");
  repro::require_gpu();
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  cufftHandle plan = 0;
  check(cufftPlan1d(&plan, length, CUFFT_R2C, 1));
  if (sets_stream) check(cufftSetStream(plan, stream));
  float* frame = nullptr;
  check(cudaMallocHost(reinterpret_cast<void**>(&frame), bytes));
  const auto input = repro::allocate(bytes);
  const auto output = repro::allocate(2 * bytes);

  std::mt19937_64 random(options.number("seed", 0));
  for (int step = 1; step <= options.number("iterations"); ++step) {
    const std::vector<float> samples = repro::noise(length, random);
    std::copy(samples.begin(), samples.end(), frame);
    check(cudaMemcpyAsync(input.get(), frame, bytes, cudaMemcpyHostToDevice, stream));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));  // As if it read the next frame.
    check(cufftExecR2C(plan, static_cast<float*>(input.get()), static_cast<cufftComplex*>(output.get())));
    check(cudaDeviceSynchronize());
    // The first bin is the sum of the samples.
    const double error =
        repro::download(output, 1).front() - std::accumulate(samples.begin(), samples.end(), 0.0);
    repro::require_small(std::abs(error), 1e-3, "the spectrum at step " + std::to_string(step));
  }
  check(cufftDestroy(plan));
  check(cudaFreeHost(frame));
  std::cout << "the spectra are right\n";
}

}  // namespace

int main(int argc, char** argv) {
  return repro::run(argc, argv, workload, {{"seed", "0"}, {"iterations", "20"}, {"set-stream", "no"}});
}
