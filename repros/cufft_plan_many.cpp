// at::stft over batches of changing size, so that nearly every step makes a new cuFFT plan.
// Reported as a SIGSEGV under cufftXtMakePlanMany after step 156:
// https://github.com/pytorch/pytorch/issues/111764 The report does not give the shapes. These are inferred
// from the reporter's kind of speech model.

#include <cmath>
#include <random>
#include <set>
#include <vector>

#include "repro_torch.h"

namespace {

using repro::Spectrogram;

/// The window and the discrete Fourier transform as one matrix, in double precision.
at::Tensor reference_transform() {
  constexpr std::int64_t margin = (Spectrogram::n_fft - Spectrogram::window_length) / 2;
  const at::Tensor window =
      at::constant_pad_nd(at::hann_window(Spectrogram::window_length, at::kDouble), {margin, margin});
  const at::Tensor turns = at::outer(at::arange((Spectrogram::n_fft / 2) + 1, at::kDouble),
                                     at::arange(Spectrogram::n_fft, at::kDouble)) /
                           Spectrogram::n_fft;
  return at::stack({at::cos(2 * M_PI * turns), -at::sin(2 * M_PI * turns)}, 1) * window;
}

void workload(const repro::Options& options) {
  const at::Device device = repro::set_up_torch(options);
  const std::int64_t most_sequences = options.number("sequences");
  const std::int64_t most_samples = options.number("samples", 2 * Spectrogram::n_fft * most_sequences);
  std::mt19937_64 random(options.number("seed", 0));
  const auto draw = [&](std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution<std::int64_t>(least, most)(random);
  };

  std::set<std::int64_t> batch_sizes;
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> outputs;
  for (int step = 1; step <= options.number("iterations"); ++step) {
    const std::int64_t sequences = draw(1, most_sequences);
    const at::Tensor audio = at::randn({sequences, draw(most_samples / 2, most_samples) / sequences}, device);

    const at::Tensor spectrum = Spectrogram::of(audio);

    const std::int64_t frames = spectrum.size(2);
    batch_sizes.insert(sequences * frames);
    const std::int64_t sequence = draw(0, sequences - 1);
    const std::int64_t frame = draw(0, frames - 1);
    inputs.push_back(audio[sequence].narrow(0, frame * Spectrogram::hop, Spectrogram::n_fft).cpu().clone());
    outputs.push_back(at::view_as_real(spectrum)[sequence].select(1, frame).cpu().clone());
  }

  // One product for all steps: each product waits for all of OpenMP's threads, which is slow when many trials
  // share the processors.
  const at::Tensor expected = reference_transform().matmul(at::stack(inputs, 1).to(at::kDouble));
  std::int64_t index = 0;
  for (const at::Tensor& output : outputs) {
    const double error = repro::relative_error(output, expected.select(2, index++));
    repro::require_small(error, 1e-4, "the spectrum at step " + std::to_string(index));
  }
  std::cout << "the spectra are right, over " << batch_sizes.size() << " batch sizes\n";
}

}  // namespace

int main(int argc, char** argv) {
  return repro::run(argc, argv, workload,
                    {{"seed", "0"},
                     {"iterations", "400"},
                     {"device", "cuda"},
                     {"sequences", "200"},
                     {"samples", "2400000"}});
}
