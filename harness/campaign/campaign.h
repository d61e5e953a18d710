#pragma once

#include <functional>
#include <map>
#include <memory>

#include "campaign/policy.h"
#include "execute/executor.h"
#include "inspect/examiner.h"
#include "os/deadline.h"
#include "provision/provisioner.h"
#include "store/store.h"

namespace crashrate {

/// Hears of a campaign as it goes.
class Listener {
 public:
  Listener() = default;
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  virtual ~Listener() = default;

  /// After each trial, and several times a second while there is none. `arm` is the latest to have started.
  virtual void advanced(const Run& run, int arm) = 0;
  virtual void paused() = 0;
};

/// The expensive world, which tests replace.
struct World {
  std::function<Prepared(const Case&)> prepare;
  std::function<std::unique_ptr<Executor>(int jobs)> executor;
};

struct Limits {
  std::optional<Seconds> turn;    ///< After this no trial is started.
  std::optional<Seconds> budget;  ///< After this the trials under way are cancelled too.
};

/// One run: it prepares arms, lets a policy choose their trials, and stores each trial as it finishes.
class Campaign {
 public:
  Campaign(Run run, World world, Store& store, Listener& listener);

  /// Prepares the case as the next arm, and returns its index. If this machine cannot run it, it is skipped.
  int add_arm(Case spec);

  /// Runs trials until the policy has decided or a limit is reached. If it throws, as on an interrupt, the
  /// finished trials have been stored.
  void drive(Policy& policy, int jobs, const Limits& limits);

  /// Whether the last `drive` cancelled a trial that had been running far longer than any that finished.
  [[nodiscard]] bool stalled() const { return stalled_; }

  void stop_arm(int arm, Stop stop);
  void set_insights(int arm, Insights insights);

  [[nodiscard]] const Launch& launch_of(int arm) const { return *sources_.at(arm).launch; }

  /// Repeats one of the arm's trials, with its number and seed. It is neither stored nor counted.
  TrialRecord run_aside(int arm, std::int64_t number, const Launch& launch);

  /// Puts the run in the store if it is not yet there. A run whose input is bad never gets that far.
  RunKey stored();

  [[nodiscard]] bool is_stored() const { return key_.has_value(); }

  /// With the tallies of what the policies have seen, but no groups: the store has those.
  [[nodiscard]] const Run& run() const { return run_; }

 private:
  struct Source {
    std::shared_ptr<const Launch> launch;
    std::int64_t started = 0;
  };
  struct Started {
    TrialRequest request;
    std::optional<Observation> result;
    os::Stopwatch age;
  };

  void run_trials(Policy& policy, Executor& executor, const Limits& limits);
  void start(Executor& executor, int arm);
  void record(const std::vector<TrialRecord>& trials);
  void report_in_order(Policy& policy);

  Run run_;
  World world_;
  Store& store_;
  Listener& listener_;
  std::optional<RunKey> key_;
  std::int64_t seed_;  ///< For the arms that name none.
  std::vector<Source> sources_;
  std::int64_t sequence_ = 0;
  int latest_arm_ = 0;
  std::map<std::int64_t, Started> unreported_;  ///< By sequence.
  Seconds longest_{};
  bool stalled_ = false;
  std::string obstacle_;
  Examiner examiner_;
};

/// A run with a new id, and no arms yet.
Run new_run(std::string kind, Words command_line, double confidence);

}  // namespace crashrate
