// The backward pass of a 1x1 convolution, with deterministic cuDNN.
// Reported as a SIGSEGV with two releases of cuDNN 8 in one process:
// https://github.com/mikgroup/sigpy/issues/137

#include <ATen/record_function.h>

#include "repro_torch.h"

namespace {

int cudnn_convolutions = 0;

std::unique_ptr<at::ObserverContext> count_cudnn_convolutions(const at::RecordFunction& call) {
  if (std::string(call.name()) == "aten::cudnn_convolution") ++cudnn_convolutions;
  return nullptr;
}

/// Redoes the convolution as a matrix product over patches, in double precision on the CPU.
void check_against_reference(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) {
  const auto exact = [](const at::Tensor& tensor) { return tensor.detach().cpu().to(at::kDouble); };
  const std::int64_t kernel = weight.size(2);
  const at::Tensor patches =
      at::im2col(exact(input), {kernel, kernel}, {1, 1}, {kernel / 2, kernel / 2}, {1, 1});
  // The signs are those of the output under test, since rounding may flip one that is near zero.
  const at::Tensor signs = exact(output).sign().flatten(2);

  constexpr double tolerance = 5e-3;  // cuDNN may multiply in TF32, which keeps 10 bits.
  repro::require_small(repro::relative_error(output.flatten(2), exact(weight).flatten(1).matmul(patches)),
                       tolerance, "the output");
  repro::require_small(
      repro::relative_error(weight.grad().flatten(1), signs.matmul(patches.transpose(1, 2)).sum(0)),
      tolerance, "the weight's gradient");
}

void workload(const repro::Options& options) {
  const at::Device device = repro::set_up_torch(options);
  const std::int64_t channels = options.number("channels");
  const std::int64_t size = options.number("size");
  const std::int64_t kernel = options.number("kernel");
  repro::require(kernel % 2 == 1, "--kernel must be odd");
  at::globalContext().setDeterministicCuDNN(options.is("deterministic", "true", "false"));
  at::addThreadLocalCallback(at::RecordFunctionCallback(count_cudnn_convolutions));

  for (int iteration = 1; iteration <= options.number("iterations"); ++iteration) {
    const at::Tensor input = at::randn({options.number("batch"), channels, size, size}).to(device);
    const at::Tensor weight = at::randn({channels, channels, kernel, kernel}).to(device).requires_grad_();

    const at::Tensor output = at::conv2d(input, weight, {}, {1, 1}, "same");
    output.abs().sum().backward();

    // libtorch picks the backward pass's backend by the same rule as the forward one's.
    repro::require(device.is_cpu() || cudnn_convolutions == iteration, "libtorch did not use cuDNN");
    check_against_reference(input, weight, output);
  }
  std::cout << "the gradient is right; convolutions by cuDNN: " << cudnn_convolutions << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return repro::run(argc, argv, workload,
                    {{"seed", "0"},
                     {"iterations", "1"},
                     {"device", "cuda"},
                     {"deterministic", "true"},
                     {"batch", "1"},
                     {"channels", "10"},
                     {"size", "220"},
                     {"kernel", "1"}});
}
