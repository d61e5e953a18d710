// A training step of a video codec: chunked views drive a 5-D grid_sample, and a custom backward assigns
// through boolean masks.
// Reported as an illegal memory access in that assignment:
// https://github.com/InterDigitalInc/CompressAI/issues/114

#include <cmath>

#include "repro_torch.h"

// This comes last, so that it too reads only the operators that it needs.
#include <torch/csrc/autograd/custom_function.h>

namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;
using torch::autograd::AutogradContext;

constexpr double brightest = 255;

Tensor damping(const Tensor& input) {
  return at::exp(-((2 * input / brightest) - 1).square());
}

/// Clamps to 0...255, and lets a damped gradient through where it has clamped.
struct MaskedClamp : torch::autograd::Function<MaskedClamp> {
  static Tensor forward(AutogradContext* context, const Tensor& input) {
    context->save_for_backward({input});
    return input.clamp(0, brightest);
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensor input = context->get_saved_variables()[0];
    const Tensor damped = gradients[0] * damping(input);
    Tensor gradient = gradients[0].clone();
    for (const Tensor& mask : {input<0, input> brightest}) gradient.index_put_({mask}, damped.index({mask}));
    return {gradient};
  }
};

/// The same value and gradient, with no mask and no custom backward.
Tensor plain_clamp(const Tensor& input) {
  const Tensor fixed = input.detach();
  const Tensor clamped = fixed.clamp(0, brightest);
  return clamped + (input - fixed) * at::where(clamped == fixed, at::ones_like(fixed), damping(fixed));
}

/// Three ways to part the flow (two channels) from the scale (one).
Tensors by_chunk(const Tensor& motion) {
  return motion.chunk(2, 1);
}
Tensors by_slice(const Tensor& motion) {
  return {motion.slice(1, 0, 2), motion.slice(1, 2, 3)};
}
Tensors by_copy(const Tensor& motion) {
  const Tensor channels = at::arange(3, motion.options().dtype(at::kLong));
  return {motion.index_select(1, channels.slice(0, 0, 2)), motion.index_select(1, channels.slice(0, 2, 3))};
}

struct Model {
  Tensor latent;
  Tensor pyramid;  ///< The previous frame at six strengths of blur.
  Tensors motion_layers;
  Tensors rate_layers;
};

Model make_model(const repro::Options& options, at::Device device) {
  const std::int64_t batch = options.number("batch");
  const std::int64_t wide = options.number("channels", 2);
  const std::int64_t narrow = wide * 2 / 3;
  const std::int64_t size = options.number("size");
  repro::require(size % 128 == 0, "--size must be a multiple of 128");

  // Each layer scales the spread of its input by about `gain`. The rate branch's reach both ends of the
  // clamp.
  const auto layer = [&](std::int64_t from, std::int64_t to, double gain) {
    return at::randn({from, to, 5, 5}, device) * (gain / std::sqrt(static_cast<double>(from) * 25 / 4));
  };
  Tensors blurred{at::rand({batch, 3, size, size}, device)};
  while (blurred.size() < 6) blurred.push_back(at::avg_pool2d(blurred.back(), 5, 1, 2));
  return {at::randn({batch, wide, size / 16, size / 16}, device),
          at::stack(blurred, 2),
          {layer(wide, narrow, 1), layer(narrow, narrow, 1), layer(narrow, narrow, 1), layer(narrow, 3, 0.2)},
          {layer(wide, wide, 1600), layer(wide, wide, 1.5), layer(wide, wide, 1.5)}};
}

Tensor upsample(const Tensor& input, const Tensor& weight) {
  return at::conv_transpose2d(input, weight, {}, /*stride=*/2, /*padding=*/2, /*output_padding=*/1);
}

Tensor warp(const Tensor& pyramid, const Tensor& flow, const Tensor& scale) {
  const Tensor identity = at::eye(2, 3, flow.options()).expand({flow.size(0), 2, 3});
  const Tensor grid = at::affine_grid_generator(identity, flow.sizes(), /*align_corners=*/false);
  const Tensor points =
      at::cat({grid + flow.permute({0, 2, 3, 1}), scale.permute({0, 2, 3, 1})}, -1).unsqueeze(1);
  constexpr int bilinear = 0;
  constexpr int border = 1;
  return at::grid_sampler(pyramid, points, bilinear, border, /*align_corners=*/false).squeeze(2);
}

/// One forward and backward pass. Returns the gradient of the first layer of each branch.
Tensors train_step(const Model& model, Tensors (*split)(const Tensor&), Tensor (*clamp)(const Tensor&)) {
  const auto trainable = [](Tensors layers) {
    for (Tensor& layer : layers) layer = layer.detach().requires_grad_();
    return layers;
  };
  const Tensor latent = model.latent.detach().requires_grad_();
  const Tensors motion_layers = trainable(model.motion_layers);
  const Tensors rate_layers = trainable(model.rate_layers);

  Tensor motion = upsample(latent, motion_layers[0]);
  for (std::size_t i = 1; i < motion_layers.size(); ++i) motion = upsample(motion.relu(), motion_layers[i]);
  const Tensors parts = split(motion);
  const Tensor distortion =
      (warp(model.pyramid, parts[0], parts[1]) - model.pyramid.select(2, 0)).square().mean();

  Tensor rate = at::avg_pool2d(latent, 8);
  for (const Tensor& layer : rate_layers) rate = clamp(upsample(rate, layer));

  (distortion + rate.mean() / brightest).backward();
  return {motion_layers[0].grad(), rate_layers[0].grad()};
}

void workload(const repro::Options& options) {
  const at::Device device = repro::set_up_torch(options);
  const auto split = options.is("split", "chunk", "slice") ? by_chunk : by_slice;
  for (int iteration = 0; iteration < options.number("iterations"); ++iteration) {
    const Model model = make_model(options, device);
    const Tensors gradients =
        train_step(model, split, [](const Tensor& input) { return MaskedClamp::apply(input); });
    const Tensors reference = train_step(model, by_copy, plain_clamp);

    constexpr double tolerance = 2e-2;  // The convolutions need not round the same way twice.
    repro::require_small(repro::relative_error(gradients[0], reference[0]), tolerance, "the motion gradient");
    repro::require_small(repro::relative_error(gradients[1], reference[1]), tolerance, "the rate gradient");
  }
  std::cout << "the gradients are right\n";
}

}  // namespace

int main(int argc, char** argv) {
  return repro::run(argc, argv, workload,
                    {{"seed", "0"},
                     {"iterations", "1"},
                     {"device", "cuda"},
                     {"split", "chunk"},
                     {"batch", "16"},
                     {"channels", "192"},
                     {"size", "256"}});
}
