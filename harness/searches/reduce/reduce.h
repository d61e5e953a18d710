#pragma once

#include "searches/reduce/minimize.h"
#include "searches/reduce/same_fault.h"
#include "searches/search.h"

namespace crashrate {

struct ReducePlan : Plan {
  bool reduce_preloads = false;  ///< Rather than imports.
  std::filesystem::path output;
};
STORED_FIELDS(ReducePlan, reduce_preloads, output)

struct Reduction {
  Words items;
  bool conclusive = false;
  std::string reason = stopped_early;  ///< Why it is not.
  Words minimal;                       ///< If it is not conclusive, the smallest that was seen to fault.
  Words unproven;                      ///< Those of `minimal` without which the rest could not be run.
  std::optional<bool> order_matters;
  Words clean_order;
  std::string bug;
  std::string signature;
  int fresh_arm = -1;       ///< The trials of `minimal` that were run after it was chosen.
  std::int64_t passes = 0;  ///< How many a set needs before it is called clean.
  std::string script;
  std::filesystem::path script_file;
};
STORED_FIELDS(Reduction, items, conclusive, reason, minimal, unproven, order_matters, clean_order, signature,
              passes, script, script_file, bug, fresh_arm)

Json reduction_json(const Reduction& reduction);

/// Raises the cap on the trials that learn the fault.
void extend_baseline(const Reduction& reduction, std::int64_t trials, Plan& plan);

/// Why there is no answer, and the best so far.
std::string inconclusive_sentence(const Reduction& reduction);

/// Finds the smallest ordered part of the case's imports or preloads that still gives the same fault.
class Reduce final : public SearchOf<Reduce, ReducePlan, Reduction> {
 public:
  static constexpr auto command = "reduce";
  static constexpr auto answer_key = "reduction";

  std::optional<std::string_view> verdict() const override {
    return answer.conclusive ? "reduced" : "inconclusive";
  }
  Words summary(const Run& run) const override;
  Document sections(const Run& run, Detail /*detail*/) const override { return {arms_table(run)}; }
  Words local_notes() const override;
  int subject(const Run& run) const override;
  bool lists_every_arm() const override { return false; }

  NextStep next_step(const Run& run) const override {
    return answer.conclusive ? NextStep{}
                             : step_after_obstacle(std::max(SameFault::usual_cap, 3 * trials_in(run)));
  }
  void allow_more(const Run& /*run*/, std::int64_t trials) override { extend_baseline(answer, trials, plan); }

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& run) const override;

  [[nodiscard]] Words Workload::* list() const {
    return plan.reduce_preloads ? &Workload::preload : &Workload::imports;
  }
  [[nodiscard]] Case case_with(const Selection& selection) const;
  void minimize_list(Campaign& campaign);
};

}  // namespace crashrate
