#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>

#include "base/error.h"
#include "campaign/code_record.h"
#include "campaign/policy.h"
#include "campaign/world.h"
#include "inspect/examiner.h"
#include "os/deadline.h"
#include "store/store.h"

namespace crashrate {

/// Is told of progress.
class Listener {
 public:
  virtual ~Listener() = default;

  /// After each trial, and several times a second while there is none. `arm` is the latest to have started.
  virtual void advanced(const Run& run, int arm) = 0;
  virtual void paused() = 0;
};

/// No further trial may run. Those so far stand.
class Stopped : public Error {
 public:
  using Error::Error;
};

/// Each fault on the device is a risk to the GPU and to others who use it, so provoked work ends at the
/// first.
class StoppedAtDeviceFault : public Stopped {
 public:
  using Stopped::Stopped;
};

struct Limits {
  Seconds turn = Seconds::max();    ///< After this no trial is started.
  Seconds budget = Seconds::max();  ///< After this the trials under way are cancelled too.
  bool others_wait = false;         ///< So after the turn, a trial that may have hung is cut short.
};

/// Changes how an arm is launched, in ways that no case can ask for.
using Adjustment = std::function<void(Prepared&)>;

/// One run: it prepares arms, lets a policy choose their trials, and stores each trial as it finishes.
///
/// To resume a run, the same code is run again over it. An arm that is added again takes its old place, and a
/// trial that the store already holds is answered from there.
class Campaign {
 public:
  /// The budget counts from the first trial.
  Campaign(Run run, World world, Store& store, Listener& listener, std::optional<Seconds> budget = {});

  /// Throws InputError if a program, library or project file has changed since the stored trials used it.
  void require_same_code();

  /// Prepares the case as an arm, and returns its index. If this machine cannot run it, it is skipped.
  int add_arm(const Case& spec, const Adjustment& adjust = {});

  /// From now on, slots stay from one `drive` to the next, with their symbols and their warm hosts.
  void keep_slots() { keeps_slots_ = true; }

  /// From now on, a repro that does not compile only skips its arm, as when it does not suit one version.
  void skip_what_does_not_compile() { skips_compile_errors_ = true; }

  /// From now on, the arms that have no recipe also stop at a device fault.
  void count_all_as_provoked() { provokes_ = true; }

  /// Adds an arm without preparing it, for a search that prepares and releases arms as it needs them.
  int place_for(const Case& spec);
  void prepare(int arm, const Adjustment& adjust = {});
  void release(int arm);
  [[nodiscard]] bool is_prepared(int arm) const { return states_.at(arm).launch != nullptr; }

  /// Tells the policy of the arm's stored trials, without preparing it. Returns how many there were.
  std::int64_t replay(int arm, Policy& policy);

  /// The counted trials of earlier runs under the same conditions as the arm's, with other seeds.
  void visit_earlier_trials(int arm, const std::function<void(const Observation&)>& visit);

  /// Runs trials until the policy has decided or wants no more, or a limit is reached. If it throws, as on an
  /// interrupt, the finished trials have been stored. A trial that a limit finds running far longer than its
  /// arm's others is kept in the arm's details, with where it stood.
  void drive(Policy& policy, int jobs, Limits limits = {});

  /// The budget is from now on at most this.
  void limit_time(Seconds budget) { budget_ = std::min(budget_, budget); }
  [[nodiscard]] Seconds time_left() const;
  [[nodiscard]] bool is_out_of_time() const { return time_left() <= Seconds::zero(); }

  void stop_arm(int arm, Stop stop, GateResult result = {});
  void set_details(int arm, ArmDetails details);
  void save_search(StoredSearch search);

  /// A run of its own within this one, with what is left of the budget. If the store has it, it is resumed.
  Campaign stage(const std::string& name, StoredSearch search);

  /// What most plain trials of the case print, for --check-output. Unless the run knows that already, a stage
  /// runs them.
  UsualOutput usual_output_of(const Case& spec);
  /// Gives the arm that, if it needs it; `drive` does so too. A plain arm learns it from its own first
  /// trials, which count once a policy asks for them.
  void learn_usual_output(int arm, Seconds budget = Seconds::max());

  /// Repeats one of the arm's trials, with its number and seed. It is neither stored nor counted.
  TrialRecord run_aside(int arm, std::int64_t number, Launch launch);

  /// Puts the run in the store if it is not yet there. A run whose input is bad never gets that far.
  RunKey stored();
  /// The run as the store has it, with its groups.
  Run stored_run() { return store_.load_run(stored()); }
  /// Nothing until it is stored.
  [[nodiscard]] std::optional<RunKey> key() const { return key_; }
  [[nodiscard]] bool has_begun() const { return clock_.has_value(); }

  /// With the tallies of what the policies have seen, but no groups: the store has those.
  [[nodiscard]] const Run& run() const { return run_; }
  [[nodiscard]] const Store& store() const { return store_; }
  [[nodiscard]] const World& world() const { return world_; }
  [[nodiscard]] Listener& listener() const { return listener_; }
  [[nodiscard]] const Launch& launch_of(int arm) const { return *states_.at(arm).launch; }
  [[nodiscard]] fs::path files_folder() const { return store_.files_folder(run_.id); }

 private:
  struct ArmState {
    bool claimed = false;
    std::int64_t stored_up_to = 0;  ///< No later trial of it was stored before this harness began.
    std::shared_ptr<const Launch> launch;
    std::shared_ptr<void> hold;
    std::int64_t started = 0;
    Seconds longest{};  ///< Of its trials.
  };
  struct Started {
    TrialRequest request;
    std::optional<Observation> result;
  };

  [[nodiscard]] fs::path spool_folder() const { return files_folder() / "unstored"; }
  UsualOutput learn_from(int arm, Seconds budget);
  void drive_as_it_is(Policy& policy, int jobs, Limits limits);
  void store_spooled();
  void begin();
  void save(int arm);
  void run_trials(Policy& policy, Executor& executor, int jobs, const Limits& limits);
  void start(Executor& executor, int arm);
  [[nodiscard]] bool is_stalled(const Executor& executor) const;
  bool admit(const TrialRecord& trial);
  void record(std::vector<TrialRecord> trials);
  void report_in_order(Policy& policy);

  Run run_;
  World world_;
  Store& store_;
  Listener& listener_;
  Seconds budget_;
  std::optional<os::Stopwatch> clock_;
  std::optional<RunKey> key_;
  std::vector<ArmState> states_;
  std::int64_t sequence_ = 0;
  std::int64_t under_way_ = 0;
  int latest_arm_ = 0;
  std::map<std::int64_t, Started> unreported_;  ///< By sequence.
  std::shared_ptr<CodeRecord> code_;            ///< Shared with its stages.
  /// By the case that they are of. Shared with its stages.
  std::shared_ptr<std::map<std::string, UsualOutput>> outputs_ =
      std::make_shared<std::map<std::string, UsualOutput>>();
  std::vector<TrialRecord>
      held_;  ///< They used a changed file, which a trial under way may turn out to have written.
  Strings changed_files_;
  bool is_resumed_ = false;  ///< It, or the run that it is a stage of, had trials in the store.
  bool skips_compile_errors_ = false;
  bool keeps_slots_ = false;
  std::map<int, std::unique_ptr<Executor>> resting_;  ///< By their jobs.
  bool provokes_ = false;
  bool has_device_fault_ = false;
  std::string obstacle_;
  Examiner examiner_;
};

}  // namespace crashrate
