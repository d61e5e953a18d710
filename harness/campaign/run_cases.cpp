#include "campaign/run_cases.h"

#include <list>

#include "campaign/repeat.h"
#include "os/deadline.h"

namespace crashrate {
namespace {

constexpr Seconds no_limit(std::numeric_limits<double>::infinity());

struct Waiting {
  int arm;
  std::unique_ptr<Repeat> policy;
  Seconds own_budget;
};

}  // namespace

void run_cases(Campaign& campaign, std::optional<Seconds> budget) {
  std::list<Waiting> waiting;
  for (int index = 0; const auto& arm : campaign.run().arms) {
    if (arm.stop == Stop::unfinished) {
      waiting.push_back(
          {index, std::make_unique<Repeat>(index, arm.spec), arm.spec.time_budget.value_or(no_limit)});
    }
    ++index;
  }

  const os::Deadline deadline(budget.value_or(no_limit));
  for (auto turns_left = waiting.size(); !waiting.empty();
       turns_left = turns_left > 1 ? turns_left - 1 : waiting.size()) {
    Waiting next = std::move(waiting.front());
    waiting.pop_front();
    const Seconds allowed = std::min(deadline.left(), next.own_budget);
    const os::Stopwatch turn;
    campaign.drive(*next.policy, campaign.run().arms[next.arm].conditions.jobs,
                   {.turn = deadline.left() / turns_left, .budget = allowed});
    const Seconds spent = turn.elapsed();
    next.own_budget -= spent;
    if (next.policy->decided()) {
      campaign.stop_arm(next.arm, next.policy->stop());
    } else if (spent >= allowed) {
      campaign.stop_arm(next.arm, campaign.stalled() ? Stop::stalled : Stop::time_budget);
    } else {
      waiting.push_back(std::move(next));
    }
  }
}

}  // namespace crashrate
