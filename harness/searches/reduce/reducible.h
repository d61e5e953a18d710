#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "campaign/campaign.h"
#include "searches/reduce/reduce.h"
#include "searches/reduce/reducer.h"

namespace crashrate {

/// What is being reduced: how its candidates are made, run and written down.
class Reducible : public Editor {
 public:
  /// The candidate that stands for the target as the user gave it.
  [[nodiscard]] virtual std::string original() const { return {'\0'}; }
  /// Puts in place whatever files its trials need.
  virtual Case case_for(const std::string& candidate) = 0;
  /// Removes those.
  virtual void clear_away() {}
  /// The candidates to start from, the best first, given trials of the original that showed the fault.
  virtual Words starts(const std::vector<TrialRecord>& faults) = 0;
  /// Why none of those may show it.
  [[nodiscard]] virtual std::string why_no_start() const { return ""; }
  /// Why the result may not show it, although its candidate did.
  [[nodiscard]] virtual std::string why_not_afresh(const Reduction& /*answer*/) const {
    return "its faults may have been chance";
  }
  /// A form of the result that would be better still, if it shows the fault too.
  [[nodiscard]] virtual std::optional<std::string> better_form(const std::string& /*candidate*/) const {
    return std::nullopt;
  }
  /// Whether a trial that failed in this way has still gone far enough to show the fault.
  [[nodiscard]] virtual bool is_harmless(const Observation& /*trial*/) const { return false; }
  /// Whether its candidates are few enough to be arms of the run itself.
  [[nodiscard]] virtual bool lists_candidates() const { return false; }

  /// Fills in the answer's `left`, `minimal`, `command` and `script`. Returns the extension of the script's
  /// file.
  virtual std::string describe(const std::string& candidate, Reduction& answer) const = 0;
  /// The case that runs exactly what the answer gives the user.
  virtual Case case_for_result(const Reduction& answer) = 0;
  /// These add what only further trials, or a fault of the result, can tell.
  virtual void examine(Reducer& /*reducer*/, Reduction& /*answer*/) const {}
  virtual void note_fresh_fault(const Ending& /*ending*/, Reduction& /*answer*/) const {}
};

/// Its candidates are lists with one item a line.
class ReducibleList : public Reducible {
 public:
  std::vector<Pass> passes() const override { return {{"items"}}; }
  Edited edit(const std::string& candidate, const Pass& pass,
              const std::vector<Stretch>& stretches) const override;

  static std::string text_of(const Words& items) { return items.empty() ? "" : join(items, "\n") + "\n"; }
  static Words items_of(const std::string& candidate) { return split(candidate, "\n"); }
};

/// Imports, preloads, or the items of a command.
std::unique_ptr<Reducible> reducible_list(const ReducePlan& plan, const Campaign& campaign);
std::unique_ptr<Reducible> reducible_pytest(const ReducePlan& plan, const Campaign& campaign);
std::unique_ptr<Reducible> reducible_script(const ReducePlan& plan, const Campaign& campaign);

}  // namespace crashrate
