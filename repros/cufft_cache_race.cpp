// One thread runs at::stft while another clears libtorch's cuFFT plan cache, as
// torch.backends.cuda.cufft_plan_cache.clear() does. The plan that is in use can be destroyed under it.

#include <chrono>
#include <future>
#include <thread>

#include "repro_torch.h"

namespace {

void workload(const repro::Options& options) {
  const at::Device device = repro::set_up_torch(options);
  if (device.is_cpu()) throw repro::Skip("only a GPU has a plan cache");
  const std::chrono::milliseconds period(options.number("period-ms"));
  const std::int64_t iterations = options.number("iterations");
  const std::int64_t samples = options.number("samples", repro::Spectrogram::n_fft);
  const at::Tensor audio =
      at::randn({options.number("sequences"), samples + (iterations * repro::Spectrogram::hop)}, device);

  const auto transform_all = [&] {
    for (std::int64_t step = 0; step < iterations; ++step) {
      repro::Spectrogram::of(audio.narrow(1, 0, samples + (step * repro::Spectrogram::hop)));
    }
    repro::require(audio.isfinite().all().item<bool>(), "the input was overwritten");
  };
  std::future<void> transforms = std::async(std::launch::async, transform_all);
  while (transforms.wait_for(period) == std::future_status::timeout)
    at::_cufft_clear_plan_cache(device.index());
  transforms.get();
}

}  // namespace

int main(int argc, char** argv) {
  return repro::run(argc, argv, workload,
                    {{"seed", "0"},
                     {"iterations", "200"},
                     {"device", "cuda"},
                     {"sequences", "4"},
                     {"samples", "16000"},
                     {"period-ms", "5"}});
}
