#pragma once

#include "searches/reduce/campaign_tester.h"

namespace crashrate {

/// Tests candidates with warm starts, or many at once, where the bug has shown that it survives that. What
/// those trials find is only a guess until ordinary ones bear it out, and the first wrong guess ends them.
class ShortcutTester final : public Tester {
 public:
  ShortcutTester(CampaignTester& plain, Reducible& reducible)
      : plain_(plain), original_(reducible.original()) {}

  /// Takes the best shortcut under which the candidate faults about as often as the original, if any is worth
  /// trying. `given` is the user's case.
  void try_shortcuts(const std::string& candidate, const Case& given, const World& world);
  /// Goes on with fresh trials, as many at once as before. Returns whether they were warm.
  bool leave_warm_starts();
  /// Goes on with ordinary trials.
  void leave_shortcut();

  void run(const Strings& candidates, const Quota& quota) override;
  Seen seen(const std::string& candidate) const override;
  bool is_sound(const std::string& candidate) override { return plain_.is_sound(candidate); }
  int jobs() const override { return quick_ ? quick_->jobs() : plain_.jobs(); }
  bool is_borne_out(const std::string& candidate) override;
  bool is_due_for_check() const override { return is_long_since(checked_at_); }

  /// Whether only a shortcut has shown its fault.
  [[nodiscard]] bool is_guess(const std::string& candidate) const;
  /// These are complete once it has left the shortcut.
  [[nodiscard]] const ShortcutUse& use() const { return use_; }
  [[nodiscard]] std::int64_t trials_apart() const {
    return plain_.trials_apart() + vain_trials_ + use_.trials;
  }

 private:
  [[nodiscard]] std::vector<Shortcut> shortcuts(const Case& given, const World& world) const;
  std::string obstacle_to(CampaignTester& quick, const std::string& candidate) const;
  void sample(const std::string& clean);
  [[nodiscard]] bool is_long_since(Seconds check) const;
  [[nodiscard]] Seen usual() const { return plain_.seen(original_); }

  CampaignTester& plain_;
  std::string original_;
  std::unique_ptr<CampaignTester> quick_;
  std::set<std::string> guesses_;  ///< The candidates that have faulted under a shortcut.
  std::set<std::string> borne_out_;
  bool is_warm_ = false;
  ShortcutUse use_;
  std::int64_t vain_trials_ = 0;  ///< Of the shortcuts that were refused.
  /// The time that the shortcut had taken when a fault of its was last checked, and when a pass was.
  Seconds checked_at_{};
  Seconds sampled_at_{};
};

}  // namespace crashrate
