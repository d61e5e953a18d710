#pragma once

#include <map>
#include <optional>
#include <string>

#include "campaign/campaign.h"
#include "searches/followed_fault.h"
#include "searches/reduce/reducer.h"
#include "searches/reduce/reducible.h"
#include "searches/search.h"

namespace crashrate {

/// The search's part of the time budget is over.
class OutOfTime : public Inconclusive {
 public:
  OutOfTime() : Inconclusive("the time budget ran out") {}
};

/// The original does not show its bug behind the fence, which has refused it something.
class FencedOut : public Inconclusive {
 public:
  FencedOut(const Arm& original, std::string_view what_it_does);

  bool lacks_overlay;  ///< The fence of namespaces has refused it a write.
};

/// Runs each candidate as an arm, and counts only the original's bug as the fault.
class CampaignTester final : public Tester {
 public:
  /// Runs the original until its bug is known, for at most `cap` trials. Throws Inconclusive.
  CampaignTester(Campaign& campaign, Reducible& reducible, std::optional<std::int64_t> cap);

  void run(const Words& candidates, const Quota& quota) override;
  Seen seen(const std::string& candidate) const override;
  int jobs() const override { return original().conditions.options.jobs; }

  /// The original's trials that showed the fault.
  [[nodiscard]] std::vector<TrialRecord> faulting_trials() const;
  /// Those of the candidates that are no arms of the run.
  [[nodiscard]] std::int64_t trials_apart() const { return stage_ ? trials_in(stage_->run()) : 0; }
  [[nodiscard]] const FollowedFault& fault() const { return fault_; }
  /// What the fence refused the original. Empty if a match says which bug is meant, since that has shown.
  [[nodiscard]] std::vector<Refusal> refusals() const;

 private:
  struct Record {
    Campaign* campaign = nullptr;
    int arm = -1;
    Seen seen;
  };

  [[nodiscard]] const Arm& original() const { return campaign_.run().arms.at(original_); }
  void learn_fault(std::optional<std::int64_t> cap);
  Record& prepared(const std::string& candidate);
  void count(const Observation& trial, Seen& seen) const;

  Campaign& campaign_;
  Reducible& reducible_;
  int original_ = 0;
  std::optional<Campaign> stage_;  ///< Holds the candidates, where there can be hundreds.
  std::map<std::string, Record> records_;
  FollowedFault fault_;
  std::vector<std::int64_t> faulting_;
  Seconds timeout_{};
  Seconds reserve_{};  ///< For the fresh trials of the result.
};

}  // namespace crashrate
