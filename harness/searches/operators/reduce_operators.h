#pragma once

#include "searches/reduce/reduction.h"

namespace crashrate {

inline constexpr std::int64_t usual_device_faults = 5;

struct OperatorPlan : Plan {
  bool of_operators = false;  ///< Tells it from the other plans of `reduce`.
  fs::path folder;            ///< For the repros. Empty for the store.
  std::int64_t most_device_faults = usual_device_faults;
  std::vector<Identifier> replaceable;  ///< The digests of the results in it that a search has written.
  bool may_use_values = true;
  ArmAddress known;  ///< An arm of an earlier search that has already shown the fault, if any.
};
STORED_FIELDS(OperatorPlan, of_operators, folder, most_device_faults, replaceable, may_use_values, known)

struct OperatorAnswer {
  /// Its `minimal` has the names of the operators, `needs` the files of real values, and `unproven` the
  /// oddities of which it is not known whether they matter.
  Reduction reduction;
  std::optional<OperatorAtFault> found;  ///< As the program called it.
  bool was_shrunk = false;
  bool ran_out_of_faults = false;
  bool used_sanitizer = false;
  fs::path cpp_file;
  int cpp_arm = -1;
  std::string why_no_cpp;
  std::int64_t device_faults = 0;
  Strings variables;  ///< The user's, which the repros were run with too.
};
STORED_FIELDS(OperatorAnswer, reduction, found, was_shrunk, ran_out_of_faults, used_sanitizer, cpp_file,
              cpp_arm, why_no_cpp, device_faults, variables)

/// The files in the folder that have the names of its results.
std::vector<fs::path> results_in(const fs::path& folder);

/// Finds the fewest torch operators that show the same bug with none of the user's code.
class ReduceOperators final : public SearchOf<ReduceOperators, OperatorPlan, OperatorAnswer> {
 public:
  static constexpr auto command = "reduce";
  static constexpr auto answer_key = "operators";

  bool owns_plan() const override { return plan.of_operators; }
  std::optional<std::string_view> verdict() const override {
    return answer.reduction.conclusive ? "reduced" : "inconclusive";
  }
  Strings summary(const Run& run) const override;
  Document sections(const Run& run, Detail detail) const override;
  Strings local_notes() const override;
  Source result_file() const override { return {answer.reduction.script_file, answer.reduction.script}; }
  Source second_file() const override { return {answer.cpp_file, answer.found ? answer.found->cpp : ""}; }
  int subject(const Run& /*run*/) const override { return std::max(0, answer.reduction.fresh_arm); }
  bool lists_every_arm() const override { return false; }
  NextStep next_step(const Run& run) const override {
    return answer.reduction.conclusive ? NextStep{} : step_after_obstacle(more_baseline(run));
  }
  void allow_more(const Run& /*run*/, std::int64_t trials) override {
    extend_baseline(answer.reduction, trials, plan);
  }

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& run) const override;
};

}  // namespace crashrate
