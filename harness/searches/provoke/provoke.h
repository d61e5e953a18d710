#pragma once

#include "searches/provoke/recipe_search.h"
#include "searches/search.h"
#include "searches/seeds.h"

namespace crashrate {

/// Its cases are the targets. With several, the fault may be in any of them.
struct ProvokePlan : Plan {
  static constexpr Seconds usual_budget{300};

  Seconds budget = usual_budget;
  bool hurried = false;        ///< It is for another search, which needs a recipe more than an exact gain.
  bool keeps_timeout = false;  ///< The user gave it, so it is not cut to what plain trials take.
  int attempt = 1;             ///< Each has fresh trials of its own.
};
STORED_FIELDS(ProvokePlan, budget, hurried, attempt, keeps_timeout)

struct ProvokeAnswer {
  ProvokeVerdict verdict = ProvokeVerdict::inconclusive;
  std::string reason = stopped_early;
  std::string recipe;  ///< The one that is measured. Empty until it is chosen.
  Strings bugs;        ///< The ids of the bug that it follows.
  std::vector<Case>
      fresh;       ///< The plain and the provoked case of the measurement, with their numbers of trials.
  int plain = -1;  ///< Their arms.
  int provoked = -1;
  Pins pins;
};
STORED_FIELDS(ProvokeAnswer, verdict, reason, recipe, bugs, fresh, plain, provoked, pins)

/// Finds a recipe under which the fault shows sooner, and measures it against plain trials.
class Provoke final : public SearchOf<Provoke, ProvokePlan, ProvokeAnswer> {
 public:
  static constexpr auto command = "provoke";

  std::optional<std::string_view> verdict() const override { return name_of(answer.verdict); }
  /// The first sentence of its summary.
  [[nodiscard]] std::string headline(const Run& run) const;
  Strings summary(const Run& run) const override;
  Document sections(const Run& run, Detail detail) const override;
  int subject(const Run& run) const override;
  bool lists_every_arm() const override { return false; }
  LiveView live_view(const Run& run, int latest_arm) const override;

  NextStep next_step(const Run& run) const override;
  void allow_more(const Run& run, std::int64_t trials) override;

  /// Whether its gain was shown, or else plain trials have never faulted, so that it is all there is to go
  /// on.
  [[nodiscard]] bool is_worth_using(const Run& run) const;

 private:
  bool search(Campaign& campaign) override;
  Json fields(const Run& run) const override;

  void choose(Campaign& campaign);
  void measure(Campaign& campaign);
};

/// Gives a recipe to each case whose `provoke` is "auto", or none where no recipe helps. Cases that are
/// `rivals` in one search all get the same.
void settle_recipes(Campaign& campaign, std::vector<Case>& cases, bool rivals);

/// The trials that passed, in the run's provoked arms or in its plain ones.
std::int64_t clean_trials(const Run& run, bool provoked);

/// What an arm of a finished run says of its recipe.
Score score_of(const Arm& arm);

}  // namespace crashrate
