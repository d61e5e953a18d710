#pragma once

#include "campaign/campaign.h"
#include "searches/provoke/recipe_search.h"

namespace crashrate {

/// Runs the search's candidates as arms of a campaign, and decides which bug they are scored by: the one that
/// plain trials show or have shown in earlier runs, or else the first that any trial shows.
class CampaignRunner final : public RecipeRunner {
 public:
  CampaignRunner(Campaign& campaign, std::vector<Case> targets, Seconds budget,
                 std::optional<std::int64_t> cap);

  void run(const Candidate& candidate, Seconds length) override;
  Score score(const Candidate& candidate) const override;
  Clues clues(int target) const override;
  double spent() const override;

  void keep_timeouts() { cuts_timeouts_ = false; }

  /// The case that runs a candidate.
  [[nodiscard]] Case case_for(const Candidate& candidate) const;
  /// The ids under which the bug that it follows has shown; none if there has been no fault.
  [[nodiscard]] Strings bug_ids() const;
  [[nodiscard]] Seconds left() const { return budget_ * (1 - spent()); }

 private:
  struct Record {
    int arm = 0;
    std::vector<BugKey> faults;
    std::int64_t usable = 0;
    std::int64_t trials = 0;
    Seconds time{};
    Seconds longest_pass{};
  };

  void note_fault(const Candidate& candidate, const Group& fault);
  void recall_earlier_fault(int arm);

  Campaign& campaign_;
  std::vector<Case> targets_;
  Seconds budget_;
  std::optional<std::int64_t> cap_;
  Seconds waiting_{};
  std::optional<os::Stopwatch> clock_;  ///< From the first trial.
  std::map<Candidate, Record> records_;
  std::map<int, Seconds> timeouts_;  ///< By target.
  std::optional<Ending> followed_;
  bool follows_plain_fault_ = false;
  bool cuts_timeouts_ = true;
};

}  // namespace crashrate
