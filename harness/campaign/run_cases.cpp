#include "campaign/run_cases.h"

#include <list>

#include "campaign/diagnose.h"
#include "campaign/repeat.h"

namespace crashrate {
namespace {

struct Waiting {
  int arm;
  std::unique_ptr<Repeat> policy;
  Seconds own_budget;
};

/// Returns whether the arm needs another turn.
bool take_turn(Campaign& campaign, Waiting& next, Seconds length) {
  const os::Stopwatch turn;
  campaign.drive(*next.policy, campaign.run().arms[next.arm].conditions.jobs, {length, next.own_budget});
  next.own_budget -= turn.elapsed();
  if (next.policy->decided()) {
    campaign.stop_arm(next.arm, next.policy->stop());
  } else if (next.own_budget <= Seconds::zero() || campaign.is_out_of_time()) {
    campaign.stop_arm(next.arm, campaign.stalled() ? Stop::stalled : Stop::time_budget);
  } else {
    return true;
  }
  return false;
}

}  // namespace

Answer run_cases(Campaign& campaign) {
  std::list<Waiting> waiting;
  for (const auto& spec : campaign.run().plan.cases) {
    const int arm = campaign.add_arm(spec);
    if (campaign.run().arms[arm].stop == Stop::skipped) continue;
    waiting.push_back({arm, std::make_unique<Repeat>(arm, spec), spec.time_budget.value_or(Seconds::max())});
  }
  while (!waiting.empty()) {
    auto turns_left = waiting.size();
    waiting.remove_if(
        [&](Waiting& next) { return !take_turn(campaign, next, campaign.time_left() / turns_left--); });
  }
  if (std::ranges::any_of(campaign.run().plan.cases, &Case::diagnose)) {
    for (int index = 0; const auto& arm : campaign.store().load_run(campaign.stored()).arms) {
      if (arm.spec.diagnose && !arm.insights.diagnosis) diagnose(campaign, index, arm);
      ++index;
    }
  }
  return {.finished = is_complete(campaign.run())};
}

}  // namespace crashrate
