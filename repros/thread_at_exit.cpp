// main returns while a detached thread is still inside libtorch, whose static objects are then destroyed
// under it. Leaving the thread running is this program's own mistake, as it is in many services and data
// loaders.

#include <chrono>
#include <thread>

#include "repro_torch.h"

namespace {

void transform(at::Device device, std::int64_t size) {
  repro::Spectrogram::of(at::randn({4, size * size}, device)).abs().sum().item<float>();
}

void convolve(at::Device device, std::int64_t size) {
  const at::Tensor weight = at::randn({10, 10, 1, 1}, device).requires_grad_();
  at::conv2d(at::randn({1, 10, size, size}, device), weight).abs().sum().backward();
}

void workload(const repro::Options& options) {
  const at::Device device = repro::set_up_torch(options);
  const auto operation = options.is("operation", "stft", "conv") ? transform : convolve;
  const std::int64_t size = options.number("size", 23);

  // These load and initialise the libraries, so that the thread is in steady work when the exit comes.
  for (int iteration = 0; iteration < options.number("iterations", 0); ++iteration) operation(device, size);

  std::thread([=] {
    while (true) operation(device, size);
  }).detach();
  std::this_thread::sleep_for(std::chrono::milliseconds(options.number("delay-ms", 0)));
}

}  // namespace

int main(int argc, char** argv) {
  return repro::run(argc, argv, workload,
                    {{"seed", "0"},
                     {"iterations", "1"},
                     {"device", "cuda"},
                     {"operation", "stft"},
                     {"size", "220"},
                     {"delay-ms", "30"}});
}
