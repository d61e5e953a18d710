#pragma once

#include <functional>

#include "base/names.h"
#include "base/time.h"
#include "model/provocation.h"
#include "stats/interval.h"

// How `provoke` chooses its recipe and judges it. All of it is pure; docs/provoking.md gives the method.
namespace crashrate {

/// One recipe on one of the targets. The plain trials have an empty recipe.
struct Candidate {
  int target = 0;
  std::string recipe;

  auto operator<=>(const Candidate&) const = default;
};

struct Score {
  stats::Count faults;  ///< Of the bug that is followed, among the trials that were not set aside.
  std::int64_t trials = 0;
  Seconds time{};  ///< What its trials have cost, with several at once sharing theirs.

  [[nodiscard]] double faults_a_second() const {
    return faults.k == 0 ? 0 : static_cast<double>(faults.k) / time.count();
  }
};

/// What the trials so far have shown of a target.
struct Clues {
  bool uses_python = true;
  bool uses_openmp = false;
  bool uses_gpu = false;
  bool uses_torch_on_gpu = false;
  bool has_ranks = false;
  bool faults_at_exit = false;
  Strings aims;  ///< From the fault's stack, the likeliest first.
};

/// Where the search runs its trials. Simulations replace it.
class RecipeRunner {
 public:
  virtual ~RecipeRunner() = default;

  /// Runs the candidate by itself for about that long, and for one round of its slots at least.
  virtual void run(const Candidate& candidate, Seconds length) = 0;
  [[nodiscard]] virtual Score score(const Candidate& candidate) const = 0;
  [[nodiscard]] virtual Clues clues(int target) const = 0;
  /// How much of the budget has gone, from 0 to 1.
  [[nodiscard]] virtual double spent() const = 0;
};

/// The simplest recipe that gives about the most faults a second; "mix" if no lever gave a fault. A `hurried`
/// search takes the first that is good enough. The scores flatter the winner, so it must be measured afresh.
Candidate find_recipe(RecipeRunner& runner, int targets, bool hurried);

/// How many fresh trials to run. They are fixed before any is seen, so that exact tests hold.
struct Sizes {
  std::int64_t plain = 0;
  std::int64_t provoked = 0;
};

Sizes measurement_sizes(const Score& plain, const Score& provoked, Seconds left, bool hurried);

/// For a lever on the GPU whose trials all faulted, where no plain one did. A few can show such a gain.
Sizes sizes_for_sure_lever(const Score& provoked);

enum class ProvokeVerdict : std::uint8_t { inconclusive, provoked, no_gain, no_fault };
constexpr auto names(ProvokeVerdict /*tag*/) {
  return std::to_array<std::string_view>({"inconclusive", "provoked", "no-gain", "no-fault"});
}

/// From the fresh trials alone.
ProvokeVerdict judge_gain(const Score& plain, const Score& provoked, double confidence);

}  // namespace crashrate
