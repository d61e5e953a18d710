#pragma once

#include <functional>
#include <memory>

#include "model/case.h"
#include "model/launch.h"

namespace crashrate {

enum class Unit : std::uint8_t { imports, preloads, items, tests, statements };
constexpr auto names(Unit /*tag*/) {
  return std::to_array<std::string_view>({"imports", "preloads", "items", "tests", "statements"});
}

/// One way to make a candidate smaller.
struct Pass {
  std::string name;
  bool in_chunks = true;  ///< Several of its units can be applied at once.
  bool removes = true;    ///< The answer claims that none of its units can be applied.
};

struct Stretch {
  std::size_t first = 0;
  std::size_t end = 0;
};

struct Edited {
  std::size_t units = 0;
  std::vector<std::optional<std::string>> candidates;  ///< For each stretch, if it is worth a trial.
};

class Editor {
 public:
  virtual ~Editor() = default;
  [[nodiscard]] virtual std::vector<Pass> passes() const = 0;
  [[nodiscard]] virtual Edited edit(const std::string& candidate, const Pass& pass,
                                    const std::vector<Stretch>& stretches) const = 0;
  /// How many candidates are best prepared side by side, where that takes longer than their trials.
  [[nodiscard]] virtual int made_at_once() const { return 1; }
};

/// What is left of a workload once it is reduced.
struct Remains {
  Strings minimal;  ///< Its items or tests.
  std::int64_t left = 0;
  UserCode script;
  fs::path script_file;
  UserCommand command;        ///< That runs it.
  Strings needs;              ///< The user's files that a script still reads.
  bool is_unchecked = false;  ///< It is C++, and could not be built with sanitizers.
};

class ScriptParser;

/// What is to be reduced, and where.
struct ReductionSite {
  Case spec;
  fs::path folder;                        ///< For the files of candidates.
  fs::path output;                        ///< Where the user wants the result. It may be empty.
  bool for_report = false;                ///< The result goes into a bundle, with the modules that it needs.
  std::function<const Launch&()> launch;  ///< The original's, once that has run.
  /// Runs the case once, as a trial that showed the fault, and counts nothing.
  std::function<TrialRecord(const Case&)> probe;
  std::function<Launch(const Case&)> prepare;
  /// Started when it is first needed, for all copies of the site.
  std::shared_ptr<std::shared_ptr<ScriptParser>> parser = std::make_shared<std::shared_ptr<ScriptParser>>();

  /// A search that is resumed may end with another result, and the first one's trials stay.
  [[nodiscard]] fs::path folder_of_result(const Remains& answer) const {
    return folder / ("result-" + fingerprint({answer.script}, 6));
  }
};

/// What is being reduced: how its candidates are made, run and written down.
class Reducible : public Editor {
 public:
  /// The candidate that stands for the target as the user gave it.
  [[nodiscard]] virtual std::string original() const { return {'\0'}; }
  /// Puts in place whatever files its trials need.
  virtual Case case_for(const std::string& candidate) = 0;
  /// Removes the files that `case_for` has made, once their trials have run.
  virtual void clear_away() {}
  /// The candidates to start from, the best first, given trials of the original that showed the fault.
  virtual Strings starts(const std::vector<TrialRecord>& faults) = 0;
  /// Why none of those may show it.
  [[nodiscard]] virtual std::string why_no_start() const { return ""; }
  /// Why the result may not show it, although its candidate did.
  [[nodiscard]] virtual std::string why_not_afresh() const { return "its faults may have been chance"; }
  /// Forms of the result that would be better still if they show the fault too, the best first.
  virtual Strings better_forms(const std::string& /*candidate*/) { return {}; }
  /// Whether a trial that failed in this way has still gone far enough to show the fault.
  [[nodiscard]] virtual bool is_harmless(const Ending& /*ending*/) const { return false; }
  /// False for a fault with the original's bug that is yet known to be another.
  [[nodiscard]] virtual bool is_same_fault(const std::function<Ending()>& /*load*/) const { return true; }
  /// False if the candidate has a mistake that the original has not, which may be why it faults. This is
  /// slow.
  virtual bool is_sound(const std::string& /*candidate*/) { return true; }
  /// Whether its candidates are few enough to be arms of the run itself.
  [[nodiscard]] virtual bool lists_candidates() const { return false; }

  /// Fills in the answer's `left`, `minimal`, `command` and `script`. Returns the extension of the script's
  /// file.
  virtual std::string describe(const std::string& candidate, Remains& answer) const = 0;
  /// The case that runs exactly what the answer gives the user.
  virtual Case case_for_result(const Remains& answer) = 0;
  /// Adds what only a fault of the result can tell.
  virtual void note_fresh_fault(const Ending& /*ending*/, Remains& /*answer*/) const {}
};

/// Its candidates are lists with one item a line.
class ReducibleList : public Reducible {
 public:
  std::vector<Pass> passes() const override { return {{"items"}}; }
  Edited edit(const std::string& candidate, const Pass& /*pass*/,
              const std::vector<Stretch>& stretches) const override {
    const Strings items = items_of(candidate);
    Edited edited{items.size()};
    for (const auto& [first, end] : stretches)
      edited.candidates.emplace_back(
          text_of(concat({{items.begin(), items.begin() + first}, {items.begin() + end, items.end()}})));
    return edited;
  }

  std::string describe(const std::string& candidate, Remains& answer) const override {
    answer.minimal = items_of(candidate);
    answer.left = std::ssize(answer.minimal);
    return ".txt";
  }

  Case case_for_result(const Remains& answer) override { return case_for(text_of(answer.minimal)); }

  static std::string text_of(const Strings& items) { return items.empty() ? "" : join(items, "\n") + "\n"; }
  static Strings items_of(const std::string& candidate) { return split(candidate, "\n"); }
};

}  // namespace crashrate
