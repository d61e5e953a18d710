#pragma once

#include <csignal>

#include "explain/bug.h"
#include "searches/search.h"
#include "testing/sandbox.h"

namespace crashrate {

/// Decides how a trial of a variant ends.
using Fate = std::function<Ending(const std::string& variant, std::int64_t number)>;

inline Ending crash_if(bool crashes, const std::string& signature = "c0ffee") {
  if (!crashes) return {};
  Ending ending{.outcome = Outcome::crashed, .signal = SIGSEGV, .signature = signature};
  ending.bug = bug_of(ending);
  return ending;
}

/// Runs no process. The trial that started last finishes first, which is the worst order for a policy.
class ModelExecutor final : public Executor {
 public:
  ModelExecutor(int jobs, Fate fate) : jobs_(jobs), fate_(std::move(fate)) {}

  bool has_room() const override { return std::ssize(running_) < jobs_; }
  void start(const TrialRequest& request, const std::shared_ptr<const Launch>& launch) override {
    running_.emplace_back(request, launch->command.front());
  }
  std::vector<TrialRecord> wait(Seconds /*timeout*/) override {
    std::vector<TrialRecord> finished;
    for (; !running_.empty(); running_.pop_back()) {
      const auto& [request, variant] = running_.back();
      finished.push_back({.request = request, .ending = fate_(variant, request.number)});
    }
    return finished;
  }
  std::vector<TrialRecord> cancel() override { return {}; }

 private:
  int jobs_;
  Fate fate_;
  std::vector<std::pair<TrialRequest, std::string>> running_;
};

struct DeafListener final : Listener {
  void advanced(const Run& /*run*/, int /*arm*/) override {}
  void paused() override {}
};

/// Runs searches with a real store, on trials that are only a function. The program sees the same store.
class ModelWorld : public Sandbox {
 protected:
  static std::vector<Case> cases_named(const Strings& variants, int jobs = 1) {
    std::vector<Case> cases;
    for (const auto& variant : variants)
      cases.push_back({.name = "model",
                       .variant = variant,
                       .options = {.jobs = jobs},
                       .schedule = {.searched = true, .seed = 1}});
    return cases;
  }

  /// Resumes `begun`, if there is one. Returns the run as the store then has it.
  ::crashrate::Run carry_out(Search& search, const Fate& fate,
                             const std::optional<::crashrate::Run>& begun = {}) const {
    const auto prepare = [&](const Case& spec) {
      Prepared prepared{{.command = {spec.variant}}, {.options = spec.options}};
      if (const auto found = packages.find(spec.variant); found != packages.end())
        prepared.conditions.packages = found->second;
      return prepared;
    };
    Store store = Store::open_or_create(folder() / ".crashrate");
    DeafListener listener;
    Campaign campaign(begun ? *begun : search.new_run({}, 0.95),
                      {prepare, [&](int jobs) { return std::make_unique<ModelExecutor>(jobs, fate); }}, store,
                      listener);
    search.carry_out(campaign);
    return store.load_run(campaign.stored());
  }

  [[nodiscard]] ::crashrate::Run latest_run() const {
    const Store store = Store::open(folder() / ".crashrate");
    return store.load_run(store.find_run(""));
  }

  std::map<std::string, std::vector<Package>> packages;  ///< Those that each variant has installed.
};

}  // namespace crashrate
