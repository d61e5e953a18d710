#pragma once

#include "campaign/campaign.h"

namespace crashrate {

/// Decides how a trial ends.
using Fate = std::function<Ending(const TrialRequest&)>;

/// Runs no process. The trial that started last finishes first, which is the worst order for a policy.
class ModelExecutor final : public Executor {
 public:
  ModelExecutor(int jobs, Fate fate) : jobs_(jobs), fate_(std::move(fate)) {}

  [[nodiscard]] bool has_room() const override { return std::ssize(running_) < jobs_; }
  void start(const TrialRequest& request, const std::shared_ptr<const Launch>& /*launch*/) override {
    running_.push_back(request);
  }
  std::vector<TrialRecord> wait(Seconds /*timeout*/) override {
    std::vector<TrialRecord> finished;
    for (; !running_.empty(); running_.pop_back()) {
      finished.push_back({.request = running_.back(), .ending = fate_(running_.back())});
    }
    return finished;
  }
  std::vector<TrialRecord> cancel() override { return {}; }

 private:
  int jobs_;
  Fate fate_;
  std::vector<TrialRequest> running_;
};

inline World model_world(const Fate& fate) {
  return {[](const Case& spec) { return Prepared{.conditions = {.jobs = spec.jobs}}; },
          [fate](int jobs) { return std::make_unique<ModelExecutor>(jobs, fate); }};
}

struct DeafListener final : Listener {
  void advanced(const Run& /*run*/, int /*arm*/) override {}
  void paused() override {}
};

}  // namespace crashrate
