#pragma once

#include <map>
#include <optional>
#include <string>

#include "campaign/campaign.h"
#include "searches/bisect/disk_budget.h"
#include "searches/reduce/reducer.h"
#include "searches/reduce/reduction.h"
#include "searches/search.h"
#include "workload/reducible.h"

namespace crashrate {

/// The original does not show its bug behind the fence, which has refused it something.
class FencedOut : public Inconclusive {
 public:
  FencedOut(const Arm& original, std::string_view what_it_does);

  bool lacks_overlay;  ///< The fence of namespaces has refused it a write.
};

/// Runs each candidate as an arm, and counts only the original's bug as the fault.
class CampaignTester final : public Tester {
 public:
  /// Runs the original until its bug is known, for at most `cap` trials. Throws Inconclusive. With
  /// `installs`, each candidate is another build of the code, and only one is installed at a time.
  CampaignTester(Campaign& campaign, Reducible& reducible, std::optional<std::int64_t> cap,
                 DiskBudget* installs = nullptr);
  /// One that follows the same bug with other trials, in a stage of its own.
  CampaignTester(const CampaignTester& plain, Shortcut shortcut);

  void run(const Strings& candidates, const Quota& quota) override;
  Seen seen(const std::string& candidate) const override;
  bool is_sound(const std::string& candidate) override { return reducible_.is_sound(candidate); }
  int jobs() const override { return installs_ == nullptr ? slots() : 1; }

  [[nodiscard]] int original_arm() const { return original_; }
  /// With its groups.
  [[nodiscard]] Arm stored_original() const { return campaign_.stored_run().arms.at(original_); }
  /// Of a trial of the original that showed the fault. It is empty where candidates are few, or installed.
  [[nodiscard]] Footprint footprint() const;
  /// The original's trials that showed the fault.
  [[nodiscard]] std::vector<TrialRecord> faulting_trials() const;
  /// How the candidate's trials ended that neither passed nor were the fault; empty if there were none.
  [[nodiscard]] std::string failure_of(const std::string& candidate) const;
  /// The trials of the candidates that are no arms of the run.
  [[nodiscard]] std::int64_t trials_apart() const { return stage_ ? trials_in(stage_->run()) : 0; }
  /// How long the trials of its candidates have kept its slots busy.
  [[nodiscard]] Seconds time_taken() const;
  /// Lets candidates have half of the time that was kept for the fresh trials of the result.
  void share_reserve() { reserve_ /= 2; }
  /// Gives the answer the bug that is followed, and its commonest signature.
  void name_fault(Reduction& answer) const;
  [[nodiscard]] Case looking_for_fault(Case spec) const;
  /// What the fence refused the original. Empty if a match says which bug is meant, since that has shown.
  [[nodiscard]] std::vector<Refusal> refusals() const;

 private:
  struct Record {
    Campaign* campaign = nullptr;
    int arm = -1;
    Seen seen;
  };

  [[nodiscard]] const Arm& original() const { return campaign_.run().arms.at(original_); }
  [[nodiscard]] int slots() const { return std::max(shortcut_.jobs, original().conditions.options.jobs); }
  [[nodiscard]] fs::path footprint_file() const { return campaign_.files_folder() / "footprint"; }
  void open_stage(const std::string& name);
  int add_original();
  int add_candidate(Campaign& campaign, Case spec) const;
  [[nodiscard]] bool is_harmless(const Observation& trial) const {
    return !trial.groups.empty() && reducible_.is_harmless(trial.groups.front().ending);
  }
  [[nodiscard]] bool shows_fault(const Observation& trial) const;
  std::int64_t follow_commonest_bug(const std::vector<Observation>& trials);
  void learn_fault(std::optional<std::int64_t> cap);
  Record& prepared(const std::string& candidate);
  void count(Campaign& campaign, const Observation& trial, Seen& seen) const;

  Campaign& campaign_;
  Reducible& reducible_;
  DiskBudget* installs_;
  Shortcut shortcut_;
  int original_ = 0;
  std::optional<Campaign> stage_;  ///< Holds the candidates, where there can be hundreds.
  std::map<std::string, Record> records_;
  std::optional<Match> bug_;  ///< Nothing if the case's own match says what the fault is.
  std::string signature_;
  std::vector<std::int64_t> faulting_;
  /// The fault is a check of the program's own, which most edits would make fail without the lever too.
  bool needs_lever_ = false;
  Seconds timeout_{};
  Seconds reserve_{};  ///< For the fresh trials of the result.
};

}  // namespace crashrate
