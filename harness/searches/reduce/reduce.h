#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "searches/reduce/reduction.h"
#include "searches/search.h"

namespace crashrate {

enum class Unit : std::uint8_t { imports, preloads, items, tests, statements };
constexpr auto names(Unit /*tag*/) {
  return std::to_array<std::string_view>({"imports", "preloads", "items", "tests", "statements"});
}

struct ReducePlan : Plan {
  Unit what = Unit::imports;
  bool reduce_preloads = false;  ///< Release 0.1 stored this in place of `what`.
  std::filesystem::path output;
  Words items;
  UserCommand pattern;  ///< The command or the arguments, with `items_word` among them.
  /// The result goes into a bundle, with the modules that it needs. It stays in the store until it is masked.
  bool for_report = false;

  [[nodiscard]] Unit unit() const { return reduce_preloads ? Unit::preloads : what; }
  /// Empty for tests and statements.
  [[nodiscard]] Words list() const;
};
STORED_FIELDS(ReducePlan, what, reduce_preloads, output, items, pattern, for_report)

/// Whether the file is still as one of the store's reductions left it, so that another may replace it.
bool is_earlier_result(const Store& store, const std::filesystem::path& file);

inline constexpr std::string_view items_word = "{items}";
Case with_items(Case spec, const Words& pattern, const Words& items);

/// How many words of the command come before pytest's arguments; 0 if it does not run pytest.
std::size_t pytest_words(const Words& command);
/// Whether pytest ran to its end, though a test failed or none was chosen.
bool has_only_failed_tests(const Observation& trial);

/// What the user agrees to before changed code runs without the fence.
inline constexpr auto unfenced_warning =
    "With --no-fence, your code runs with parts missing and with all your rights, so it can destroy files "
    "and data.";

class Reducible;

/// Finds the fewest statements, tests or items of a list that still give the same fault.
class Reduce final : public SearchOf<Reduce, ReducePlan, Reduction> {
 public:
  static constexpr auto command = "reduce";
  static constexpr auto answer_key = "reduction";

  std::optional<std::string_view> verdict() const override {
    return answer.conclusive ? "reduced" : "inconclusive";
  }
  Words summary(const Run& run) const override;
  /// Of a conclusive reduction: its summary, less how it was judged.
  [[nodiscard]] Words findings(const Run& run) const;
  Document sections(const Run& run, Detail detail) const override;
  Words local_notes() const override;
  Words progress() const override;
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
  std::filesystem::path result_file(const Campaign& campaign, const std::string& extension) const;
  void verify(Campaign& campaign, Case spec, std::int64_t passes);

  std::filesystem::path own_file_;  ///< The last that it wrote, also before a `resume`.
};

}  // namespace crashrate
