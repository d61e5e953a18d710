#pragma once

#include <optional>
#include <string>

#include "searches/reduce/reduction.h"
#include "searches/search.h"
#include "searches/seeds.h"

namespace crashrate {

struct ReducePlan : Plan {
  Unit what = Unit::imports;
  fs::path output;
  Strings items;
  UserCommand pattern;  ///< The command or the arguments, with `items_word` among them.
  /// The result goes into a bundle, with the modules that it needs. It stays in the store until it is masked.
  bool for_report = false;
  Pins pins;                  ///< Its case has them.
  bool of_operators = false;  ///< It is an OperatorPlan, and another search's.

  /// Empty for tests and statements.
  [[nodiscard]] Strings list() const;
};
STORED_FIELDS(ReducePlan, what, output, items, pattern, for_report, pins, of_operators)

Case with_items(Case spec, const Strings& pattern, const Strings& items);

/// What the user agrees to before changed code runs without the fence.
inline constexpr auto unfenced_warning =
    "With --no-fence, your code runs with parts missing and with all your rights, so it can destroy files "
    "and data.";

/// Imports, preloads, or the items of a command.
std::unique_ptr<Reducible> reducible_list(const ReducePlan& plan, const ReductionSite& site);

/// Finds the fewest statements, tests or items of a list that still give the same fault.
class Reduce final : public SearchOf<Reduce, ReducePlan, Reduction> {
 public:
  static constexpr auto command = "reduce";
  static constexpr auto answer_key = "reduction";

  bool owns_plan() const override { return !plan.of_operators; }
  std::optional<std::string_view> verdict() const override {
    return answer.conclusive ? "reduced" : "inconclusive";
  }
  Strings summary(const Run& run) const override;
  /// Of a conclusive reduction: its summary, less how it was judged.
  [[nodiscard]] Strings findings(const Run& run) const;
  Document sections(const Run& run, Detail detail) const override;
  Strings local_notes() const override;
  Strings progress() const override;
  Source result_file() const override { return {answer.script_file, answer.script}; }
  int subject(const Run& run) const override;
  bool lists_every_arm() const override { return false; }
  NextStep next_step(const Run& run) const override {
    return answer.conclusive ? NextStep{} : step_after_obstacle(more_baseline(run));
  }
  void allow_more(const Run& /*run*/, std::int64_t trials) override { extend_baseline(answer, trials, plan); }

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& run) const override;
  void reduce_behind_any_fence(Campaign& campaign);
  void reduce(Campaign& campaign);
  void write_best(Campaign& campaign, const Reducible& reducible, const std::string& candidate);
  void write_result(const Campaign& campaign, const std::string& extension);
  /// In the store, unless one was asked for that holds nothing else.
  fs::path place_for_result(const Campaign& campaign, const std::string& extension) const;
  void verify(Campaign& campaign, Case spec, std::int64_t trials);

  fs::path own_file_;  ///< The last that it wrote, also before a `resume`.
};

}  // namespace crashrate
