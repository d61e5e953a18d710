#pragma once

#include "searches/run/run_cases.h"

namespace crashrate {

/// What a bundle says happened.
struct Reported {
  std::string title;
  std::int64_t faults = 0;
  std::int64_t trials = 0;
  Strings signatures;        ///< Of the fault.
  Strings other_signatures;  ///< Of the other endings that were seen with it.
  Conditions conditions;
  bool repro_was_masked = false;
  Strings bugs;      ///< Of the fault.
  Strings indexes;   ///< As in ArmDetails.
  Strings left_out;  ///< Files that it uses, and that the bundle lacks.
  std::optional<Revision> commit;
  SourceLine line;  ///< Of its source, by the file's name: the one that crashed, if that is known.
  Identifier
      raised_before;  ///< The exception with which the repro ended at the commit before the bug, if any.
  std::int64_t unpinned_faults = 0;  ///< Among the trials from before its seeds were pinned, if they were.
  std::int64_t unpinned_trials = 0;
};

STORED_FIELDS(Reported, title, faults, trials, signatures, other_signatures, conditions, repro_was_masked,
              bugs, indexes, left_out, commit, line, raised_before, unpinned_faults, unpinned_trials)

struct ReplayPlan : Plan {
  Reported reported;
  Strings own;                  ///< The user's packages and folders that stand in for the bundle's copies.
  Strings bundled;              ///< The bundle's packages and binaries for which nothing does.
  std::string doubt;            ///< Why those may not be the code that the user means.
  std::optional<Case> control;  ///< With any of the user's own: the bundle as it came.
};
STORED_FIELDS(ReplayPlan, reported, own, bundled, doubt, control)

/// What a replay that was clean with the user's own code went on to find.
struct ReplayAnswer {
  std::optional<bool> control_faulted;
  std::int64_t unpinned_trials =
      0;  ///< With seeds of their own, since a change can move a crash to other seeds.
  bool unpinned_faulted = false;
  std::string skipped;  ///< What a suite said of tests that it did not run.
  Identifier exception;
  std::string raised;  ///< The exception with which the line that crashed now refuses.
};
STORED_FIELDS(ReplayAnswer, control_faulted, unpinned_trials, unpinned_faulted, skipped, exception, raised)

/// Enough to see the fault with 99% probability, at the lower bound of its rate.
std::int64_t trials_to_replay(stats::Count reported);

/// Runs a bundle's case, and says whether the reported crash appears.
class Replay final : public SearchOf<Replay, ReplayPlan, ReplayAnswer> {
 public:
  static constexpr auto command = "replay";

  std::optional<std::string_view> verdict() const override { return std::nullopt; }
  Strings summary(const Run& run) const override;
  Document sections(const Run& run, Detail detail) const override;

  NextStep next_step(const Run& run) const override { return next_step_for_cases(run); }
  void allow_more(const Run& run, std::int64_t trials) override { extend_cases(run, trials, plan.cases); }

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& run) const override;
  void check_fix(Campaign& campaign);
  [[nodiscard]] bool has_reproduced(const Run& run) const;
  [[nodiscard]] bool is_fixed(const Run& run) const;
  [[nodiscard]] Strings result_sentences(const Run& run) const;
};

}  // namespace crashrate
