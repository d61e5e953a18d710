#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <fstream>

#include "explain/ending.h"
#include "logs/reader.h"
#include "os/scratch.h"

namespace crashrate {
namespace {

std::string training_step(std::int64_t step) {
  return fmt::format(
      "{0}: \repoch 3:  68%|██████▊   | {1}/9000000 [06:46<03:13,  1.50it/s]\n"
      "{0}: [rank{0}]: 2026-03-14 10:18:07,880 INFO step {1} loss 2.{1} lr 3.0e-04 grad_norm 0.{1} tokens/s "
      "41{0}22\n"
      "{0}: \x1b[32mnode01:112{0}:113{0} [{0}] NCCL INFO AllReduce: opCount {1:x} count 8652160 datatype "
      "9\x1b[0m\n",
      step % 8, step);
}

std::string caught_traceback(std::int64_t step) {
  return fmt::format(
      "{0}: Traceback (most recent call last):\n"
      "{0}:   File \"/srv/job/data.py\", line 41, in load\n"
      "{0}:     return decode(open(path, \"rb\"))\n"
      "{0}:   File \"/srv/venv/lib/python3.12/site-packages/PIL/Image.py\", line 3498, in open\n"
      "{0}:     raise UnidentifiedImageError(msg)\n"
      "{0}: PIL.UnidentifiedImageError: cannot identify image file '/data/{1:x}.jpg'\n",
      step % 8, step);
}

std::string warnings(std::int64_t step) {
  return fmt::format(
      "/srv/job/train.py:58: UserWarning: CUDA error checks are off at step {1}, and 0 samples failed\n"
      "[rank{0}]:[W121 09:00:09.610442871 CUDAFunctions.cpp:108] Warning: CUDA driver initialization is "
      "slow\n",
      step % 8, step);
}

std::string no_newline(std::int64_t step) {
  return fmt::format("step {0} loss 2.{0} error 0.{0}; ", step);
}

/// Reads 1 GB of such output, from the page cache, with a rank's failure at its end.
void read_gigabyte(benchmark::State& state, std::string (*text_of)(std::int64_t)) {
  constexpr std::int64_t size = 1'000'000'000;
  const os::TemporaryFolder folder;
  const fs::path file = folder.path() / "job.log";
  std::ofstream out(file);
  for (std::int64_t step = 0, written = 0; written < size; ++step) {
    const std::string text = text_of(step);
    written += std::ssize(text);
    out << text;
  }
  out << "[rank3]: Traceback (most recent call last):\n"
         "[rank3]:   File \"/srv/job/train.py\", line 7, in <module>\n"
         "[rank3]: ValueError: bad batch\n";
  out.close();
  for ([[maybe_unused]] auto _ : state) {
    if (ending_of(read_logs({file})).ranks != std::vector<std::int64_t>{3})
      state.SkipWithError("the failure was not found");
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["peak_MB"] = static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
  state.SetBytesProcessed(size * state.iterations());
}

#define LOG_OF(text) BENCHMARK_CAPTURE(read_gigabyte, text, text)->Iterations(1)->Unit(benchmark::kSecond)
LOG_OF(training_step);
LOG_OF(no_newline);
LOG_OF(caught_traceback);
LOG_OF(warnings);
#undef LOG_OF

}  // namespace
}  // namespace crashrate
