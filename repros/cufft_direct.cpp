// The plans of cufft_plan_many.cpp through cufftXtMakePlanMany alone: one more for each step, all kept alive
// as libtorch's plan cache keeps them.

#include <cufftXt.h>

#include <complex>
#include <list>

#include "repro_cuda.h"

namespace {

using repro::check;

/// Real to complex, with a work area that the caller provides.
class Plan {
 public:
  Plan(long long length, long long batch) {
    check(cufftCreate(&handle_));
    check(cufftSetAutoAllocation(handle_, 0));
    check(cufftXtMakePlanMany(handle_, 1, &length, nullptr, 1, 1, CUDA_R_32F, nullptr, 1, 1, CUDA_C_32F,
                              batch, &work_bytes_, CUDA_C_32F));
  }
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan() { cufftDestroy(handle_); }

  void execute(const repro::DeviceMemory& input, const repro::DeviceMemory& output) const {
    const auto work = repro::allocate(work_bytes_);
    check(cufftSetWorkArea(handle_, work.get()));
    check(cufftXtExec(handle_, input.get(), output.get(), CUFFT_FORWARD));
    check(cudaDeviceSynchronize());
  }

 private:
  cufftHandle handle_ = 0;
  std::size_t work_bytes_ = 0;
};

/// Real and imaginary parts in turn, straight from the definition.
std::vector<double> fourier_transform(const float* samples, std::size_t length) {
  std::vector<std::complex<double>> roots;
  for (std::size_t i = 0; i < length; ++i) {
    roots.push_back(std::polar(1.0, -2 * M_PI * static_cast<double>(i) / static_cast<double>(length)));
  }
  std::vector<double> parts;
  for (std::size_t bin = 0; bin <= length / 2; ++bin) {
    std::complex<double> sum;
    for (std::size_t i = 0; i < length; ++i) sum += double{samples[i]} * roots[bin * i % length];
    parts.insert(parts.end(), {sum.real(), sum.imag()});
  }
  return parts;
}

void workload(const repro::Options& options) {
  const std::int64_t length = options.number("length", 2);
  const std::int64_t most_frames = options.number("frames", 2);
  const std::int64_t parts_per_frame = 2 * ((length / 2) + 1);
  repro::require_gpu();
  std::mt19937_64 random(options.number("seed", 0));
  const std::vector<float> frames = repro::noise(most_frames * length, random);
  const auto input = repro::upload(frames);
  const auto output = repro::allocate(most_frames * parts_per_frame * sizeof(float));

  std::list<Plan> plans;
  for (int step = 1; step <= options.number("iterations"); ++step) {
    const std::int64_t batch =
        std::uniform_int_distribution<std::int64_t>(most_frames / 2, most_frames)(random);
    check(cudaMemset(output.get(), 0, batch * parts_per_frame * sizeof(float)));

    plans.emplace_back(length, batch).execute(input, output);

    const std::int64_t last = batch - 1;
    const double error =
        repro::relative_error(repro::download(output, parts_per_frame, last * parts_per_frame),
                              fourier_transform(&frames.at(last * length), length));
    repro::require_small(error, 1e-4, "the spectrum at step " + std::to_string(step));
  }
  std::cout << "the spectra are right, over " << plans.size() << " plans\n";
}

}  // namespace

int main(int argc, char** argv) {
  return repro::run(argc, argv, workload,
                    {{"seed", "0"}, {"iterations", "400"}, {"length", "512"}, {"frames", "15000"}});
}
