// What the libtorch repros share.
#pragma once

// <ATen/ATen.h> declares every operator, which doubles the time to compile. Since 1.11 each has its own
// header.
#if __has_include(<ATen/ops/stft.h>)
#define AT_PER_OPERATOR_HEADERS
#include <ATen/Context.h>
#include <ATen/TensorIndexing.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/_cufft_clear_plan_cache.h>
#include <ATen/ops/affine_grid_generator.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/conv_transpose2d.h>
#include <ATen/ops/cos.h>
#include <ATen/ops/exp.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/grid_sampler.h>
#include <ATen/ops/hann_window.h>
#include <ATen/ops/im2col.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/outer.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/sin.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/stft.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/where.h>
#else
#include <ATen/ATen.h>
#endif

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
