#pragma once

#include <functional>
#include <optional>
#include <set>

#include "model/run.h"
#include "os/files.h"
#include "store/sqlite.h"

namespace crashrate {

/// A run's key within one store. Its id, unlike this, is the same in every store.
enum class RunKey : std::int64_t {};

/// A trial without its output, and with only the outcome, signal and signature of its ending.
struct StoredTrial {
  TrialRecord record;
  Role role = Role::clean;
  bool counted = true;
};

struct RunEntry {
  RunKey key{};
  std::string id;
  std::string kind;
  Seconds started{};

  static constexpr Seconds clock_slack{5};

  /// Whether a clock that was fast has dated it. Such a run is never taken for the latest.
  [[nodiscard]] bool is_from_future() const { return started > unix_now() + clock_slack; }
};

/// The runs in one folder. Each write is a transaction of its own, so a harness that is killed loses nothing
/// that it had stored. Several harnesses may share a store.
class Store {
 public:
  static Store open_or_create(const fs::path& folder);

  static bool is_at(const fs::path& folder);

  /// Throws InputError if there is no store.
  static Store open(const fs::path& folder);

  /// Where files that the run's trials leave are kept. It may not exist. A stage's is within its run's.
  [[nodiscard]] fs::path files_folder(const std::string& run_id) const;

  RunKey add_run(const Run& run);
  /// Marks the run as this harness's for as long as the store is open. Throws InputError if it is another's.
  void claim(RunKey run);
  void save_search(RunKey run, const StoredSearch& search);
  void save_arm(RunKey run, int index, const Arm& arm);
  void add_trial(RunKey run, const TrialRecord& trial, Role role);
  /// For a stored trial that has been judged again.
  void change_ending(RunKey run, const TrialRecord& trial, Role role);
  /// Adds a run with its one arm and trial, whole or not at all, in place of any that has its id.
  RunKey put_run_of_one(const Run& run, const TrialRecord& trial, Role role);
  void leave_uncounted(RunKey run, const TrialRequest& trial);

  /// The stored trial of that arm and number, if there is one, which from now on counts.
  std::optional<StoredTrial> recount(RunKey run, const TrialRequest& trial);

  /// The arm's highest number and sequence; 0 if it has no trial.
  [[nodiscard]] TrialRequest last_trial(RunKey run, int arm) const;

  [[nodiscard]] std::optional<RunKey> key_of(const std::string& id) const;

  /// The run whose id starts with `id`, or the latest if that is empty. A stage is found only by an id with
  /// its dot. Throws InputError.
  [[nodiscard]] RunKey find_run(const std::string& id) const;
  /// The oldest first, with the stages.
  [[nodiscard]] std::vector<RunEntry> runs() const;

  /// Visits the runs of that kind whose answer holds the text, without loading them.
  void for_each_answer_with(
      const std::string& kind, const std::string& text,
      const std::function<void(const std::string& id, const std::string& answer)>& visit) const;

  /// Arms come the oldest first, and without their trials. Those of stages are left out.
  using ArmVisitor = std::function<void(RunKey, int, const Arm&)>;
  void for_each_arm(const ArmVisitor& visit) const;
  /// Visits the arms with this `Conditions::workload` that were stored before the run, or with no run all.
  void for_each_earlier_arm(std::optional<RunKey> run, const std::string& workload,
                            const ArmVisitor& visit) const;

  struct PastOfCase {
    std::optional<RunKey> before;
    std::string name;
    std::string variant;
    bool traced;
    bool until_fault;
  };
  /// It stops once `enough` is true.
  void for_each_arm_with_faults(const PastOfCase& past, const ArmVisitor& visit,
                                const std::function<bool()>& enough) const;

  /// The arms with the case's name and variant, in plain runs that started before that one. The latest is
  /// first.
  [[nodiscard]] std::vector<std::pair<RunKey, int>> earlier_arms_named(RunKey before, const Case& spec) const;

  /// The first of each way in which the arm's trials, counted or not, were the fault.
  [[nodiscard]] std::vector<Group> faults_of(RunKey run, int arm, const Case& spec) const;
  [[nodiscard]] Run load_run(RunKey run) const;
  [[nodiscard]] Run load_run(const std::string& id) const { return load_run(key_of(id).value()); }
  [[nodiscard]] std::optional<TrialRecord> load_trial(RunKey run, int arm, std::int64_t number) const;
  /// One for each signature in the store, as it is stored.
  [[nodiscard]] Strings distinct_endings() const;
  void for_each_trial(RunKey run, int arm, const std::function<void(const StoredTrial&)>& visit) const;

  struct Merged {
    std::int64_t added = 0;
    std::int64_t updated = 0;  ///< They were here, and had since gone on in the source.
    std::int64_t present = 0;
    Strings diverged;  ///< They went on in both stores, and stay as they are here.
  };

  /// Reads every page. Throws if one is damaged.
  void verify() const;

  /// Takes in the source's runs under their own ids, each whole or not at all.
  Merged merge(const Store& source);

  /// Removes those runs that no harness is working on, with their stages and files, and returns their ids.
  Strings remove(const std::vector<RunEntry>& doomed);

  /// Gives back the space of removed runs. It needs room for a copy of what stays.
  void shrink();

 private:
  Store(fs::path folder, sqlite::Database::Access access);

  bool try_claim(RunKey run);
  RunKey insert_run(const Run& run);
  void insert_trial(RunKey run, const TrialRecord& trial, Role role);
  void save_details(RunKey run, const TrialRecord& trial);
  void count_trials(RunKey run, int index, Arm& arm) const;
  [[nodiscard]] bool is_behind(RunKey ours, RunKey theirs) const;
  [[nodiscard]] bool has_other_trials(RunKey ours, RunKey theirs) const;
  RunKey copy_run(RunKey theirs, std::optional<RunKey> ours);
  void adopt_paths(RunKey run, const std::string& id);

  fs::path folder_;
  sqlite::Database database_;
  std::vector<os::FileLock> claims_;
};

}  // namespace crashrate
