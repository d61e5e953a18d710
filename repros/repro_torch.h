// What the libtorch repros share.
#pragma once

#include <ATen/ATen.h>

#include "repro.h"

namespace repro {

/// Applies --seed, and returns the device that --device names.
inline at::Device set_up_torch(const Options& options) {
  const bool on_gpu = options.is("device", "cuda", "cpu");
  if (on_gpu && !at::hasCUDA())
    throw Skip("libtorch has no GPU: it is a CPU build, or the driver is missing or old");
  at::manual_seed(options.number("seed", 0));
  return on_gpu ? at::Device(at::kCUDA, 0) : at::Device(at::kCPU);
}

/// The size of the difference, as a share of the size of the reference.
inline double relative_error(const at::Tensor& actual, const at::Tensor& reference) {
  const at::Tensor expected = reference.detach().cpu();
  return ((actual.detach().cpu() - expected).norm() / expected.norm()).item<double>();
}

/// A speech front end's transform: at 16 kHz, a 25 ms window every 10 ms, with no centring.
struct Spectrogram {
  static constexpr std::int64_t n_fft = 512;
  static constexpr std::int64_t hop = 160;
  static constexpr std::int64_t window_length = 400;

  static at::Tensor of(const at::Tensor& audio) {
    return at::stft(audio, n_fft, hop, window_length, at::hann_window(window_length, audio.options()),
                    /*normalized=*/false, /*onesided=*/true, /*return_complex=*/true);
  }
};

}  // namespace repro
