#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "model/names.h"
#include "model/text.h"
#include "model/time.h"

namespace crashrate {

/// How a trial ended. It has the first of these that fits.
enum class Outcome : std::uint8_t { not_run, gpu_fault, crashed, hung, killed, failed, passed };
constexpr auto names(Outcome /*tag*/) {
  return std::to_array<std::string_view>(
      {"not_run", "gpu_fault", "crashed", "hung", "killed", "failed", "passed"});
}

/// The outcomes that count as faults unless `--match` says otherwise.
constexpr bool is_fault(Outcome outcome) {
  return outcome == Outcome::crashed || outcome == Outcome::gpu_fault || outcome == Outcome::hung;
}

/// How the harness learnt of a signal.
enum class Observed : std::uint8_t { signal, exit_code };
constexpr auto names(Observed /*tag*/) {
  return std::to_array<std::string_view>({"signal", "exit-code"});
}

/// Everything needed to start any trial of one arm.
struct Launch {
  Words command;                    ///< May hold {trial}, {seed} and {tmp}.
  Variables environment;            ///< The whole environment.
  std::filesystem::path directory;  ///< Empty for a fresh folder in each trial.
  Seconds timeout{};
  std::string reached;  ///< A trial that neither faults nor prints this was not run.
  Words watched_texts;  ///< Looked for in all of the output, including what is not kept.
  Words gpus;           ///< Values of CUDA_VISIBLE_DEVICES to spread slots over. Empty leaves it alone.
};

struct TrialRequest {
  std::int64_t sequence = 0;  ///< Its place in the order in which the run's trials were started.
  int arm = 0;
  std::int64_t number = 0;  ///< Counts from 1 within the arm.
  std::int64_t seed = 0;
};

/// The start and the end of what a trial wrote to standard output and standard error.
struct Output {
  std::string head;
  std::int64_t omitted = 0;  ///< Bytes between the two.
  std::string tail;
};

/// Both ends, with a line for the gap.
std::string joined(const Output& output);

/// How a trial ended, and all that is known of why.
struct Ending {
  Outcome outcome = Outcome::passed;
  std::optional<int> exit_code;
  int signal = 0;  ///< What crashed or killed it; 0 if nothing did. Never the harness's own signal.
  std::optional<Observed> observed;
  std::string cuda_error;  ///< The runtime's name for the sticky error of a gpu_fault.
  std::string message;     ///< The line of its output, or the reason, that best explains it.
  std::string signature;   ///< Equal for trials that ended in the same way. Empty for a pass.
};

struct TrialRecord {
  TrialRequest request;
  Seconds started{};  ///< Since 1970.
  Seconds duration{};
  int slot = 0;
  std::string gpu;  ///< Its CUDA_VISIBLE_DEVICES, where slots were spread.
  Ending ending;
  Words texts_seen;  ///< Those of Launch::watched_texts that it printed.
  Output output;
  std::string obstacle;  ///< Why no further trial should run on this machine, if anything.
};

}  // namespace crashrate
