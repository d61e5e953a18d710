#include "store/store.h"

#include "base/error.h"
#include "explain/bug.h"
#include "explain/role.h"
#include "model/serial.h"
#include "store/upgrade.h"

namespace crashrate {
namespace {

using sqlite::Transaction;

fs::path database_in(const fs::path& folder) {
  return folder / "store.db";
}

template <typename T>
T decoded(const sqlite::Query& row, int column) {
  try {
    if constexpr (NamedEnum<T>) {
      return parse_choice<T>(row.text(column), "stored value");
    } else if constexpr (std::is_same_v<T, Ending>) {
      return upgraded_ending(row.text(column));
    } else {
      return from_text<T>(row.text(column));
    }
  } catch (const std::exception& error) {
    throw row.damage(one_line(error.what(), 200));
  }
}

#define TRIAL_COLUMNS                                                                                   \
  "sequence, arm, number, seed, started, duration, slot, gpu, outcome, signal, signature, texts_seen, " \
  "role, counted, node"

// A night looks up the past of each case, among tens of thousands of arms. A query can use an index only if
// it spells the index's own expression. Damaged text is left for its reader to report.
#define FIELD(column, key) "iif(json_valid(" #column "), json_extract(" #column ", '$." #key "'), NULL)"

/// They hold nothing of their own, so they are no part of the format: any release can use a store that has
/// them.
constexpr auto arm_indexes =
    "CREATE INDEX IF NOT EXISTS arms_by_workload ON arms (" FIELD(conditions, workload) ", run, arm);"
    "CREATE INDEX IF NOT EXISTS arms_by_case ON arms (" FIELD(spec, name) "," FIELD(spec, variant) "," FIELD(conditions, trace) "," FIELD(spec, until_fault) ", run, arm)";

#define EARLIER_ARMS                                                                                        \
  "SELECT run, arm, spec, conditions, insights, stop FROM arms CROSS JOIN runs ON run = key WHERE run < ? " \
  "AND instr(id, '.') = 0 AND stop != 'once'"

RunKey or_after_all(std::optional<RunKey> run) {
  return run.value_or(RunKey{std::numeric_limits<std::int64_t>::max()});
}

void visit_arms(sqlite::Query rows, const Store::ArmVisitor& visit,
                const std::function<bool()>& enough = {}) {
  while (!(enough && enough()) && rows.next())
    visit(RunKey{rows.integer(0)}, static_cast<int>(rows.integer(1)),
          {.spec = decoded<Case>(rows, 2),
           .conditions = decoded<Conditions>(rows, 3),
           .stop = decoded<Stop>(rows, 5),
           .details = decoded<ArmDetails>(rows, 4)});
}

StoredTrial read_trial(const sqlite::Query& row) {
  return {{.request = {row.integer(0), static_cast<int>(row.integer(1)), row.integer(2), row.integer(3)},
           .started = Seconds(row.real(4)),
           .duration = Seconds(row.real(5)),
           .slot = static_cast<int>(row.integer(6)),
           .node = row.text(14),
           .gpu = row.text(7),
           .ending = {.outcome = decoded<Outcome>(row, 8),
                      .signal = static_cast<int>(row.integer(9)),
                      .signature = row.text(10)},
           .texts_seen = decoded<Strings>(row, 11)},
          decoded<Role>(row, 12),
          row.integer(13) != 0};
}

/// The column `signature` has one word for each crash, so that trials are grouped without reading their
/// details.
std::string signatures_in(const Ending& ending) {
  Strings all;
  for (const Ending* one : endings_in(ending)) all.push_back(one->signature);
  return join(all, " ");
}

/// Merges the groups of each kind of trial into the arm's, and counts the trials of each bug.
std::vector<Group> merged_groups(const std::vector<std::vector<Group>>& kinds) {
  std::vector<Group> groups;
  const auto find = [&](const Group& part) {
    return std::ranges::find_if(groups, [&](const Group& one) {
      return one.role == part.role && one.ending.signature == part.ending.signature;
    });
  };
  for (const auto& kind : kinds) {
    for (const auto& part : kind) {
      if (const auto group = find(part); group == groups.end()) {
        groups.push_back(part);
      } else {
        group->count += part.count;
      }
    }
  }
  group_into_bugs(groups);
  std::map<std::pair<Role, std::string>, std::int64_t> trials;
  for (const auto& kind : kinds) {
    std::set<std::pair<Role, std::string>> bugs;
    for (const auto& part : kind) bugs.emplace(part.role, find(part)->bug);
    for (const auto& bug : bugs) trials[bug] += kind.front().count;
  }
  std::map<std::string, std::size_t> first_seen;
  for (auto& group : groups) {
    group.bug_count = trials[{group.role, group.bug}];
    first_seen.try_emplace(group.bug, first_seen.size());
  }
  std::ranges::stable_sort(groups, {}, [&](const Group& group) {
    return std::tuple(group.role != Role::fault, -group.bug_count, first_seen[group.bug], group.role,
                      -group.count);
  });
  return groups;
}

/// A store holds sources, copies of files, cores and output, none of them masked. The folder may be one that
/// the user made and keeps other things in.
void make_private_store(const fs::path& folder) {
  const bool is_all_ours = os::make_private_folder(folder) || fs::is_empty(folder);
  if (!os::is_file(database_in(folder))) {
    if (!fs::exists(folder / ".gitignore"))
      os::write_file(folder / ".gitignore", is_all_ours ? "*\n" : "/store.db*\n/runs.lock\n/.gitignore\n");
    // SQLite gives its journals the mode of this file.
    os::append_file(database_in(folder), "");
    fs::permissions(database_in(folder), fs::perms::owner_read | fs::perms::owner_write);
  }
  if (os::make_private_folder(folder / "files")) os::write_file(folder / "files/.gitignore", "*\n");
}

}  // namespace

Store::Store(fs::path folder, sqlite::Database::Access access)
    : folder_(std::move(folder)), database_(database_in(folder_), access) {
  migrate(database_, database_in(folder_));
}

Store Store::open_or_create(const fs::path& folder) {
  try {
    make_private_store(folder);
  } catch (const std::system_error& failure) {
    throw Error("cannot make the store {}: {}; choose another with --store", folder.string(),
                failure.code().message());
  }
  Store store(folder, sqlite::Database::Access::read_write);
  // A write-ahead log needs shared memory, which a network file system does not share between machines.
  if (os::is_on_network_file_system(folder)) {
    store.database_.script("PRAGMA journal_mode = TRUNCATE");
  } else {
    store.database_.use_write_ahead_log();
  }
  // Some builds of SQLite overwrite what is deleted, so that pruning would need as much room as it frees.
  store.database_.script("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = OFF");
  store.database_.script(arm_indexes);
  return store;
}

bool Store::is_at(const fs::path& folder) {
  return os::is_file(database_in(folder));
}

Store Store::open(const fs::path& folder) {
  const fs::path file = database_in(folder);
  if (!is_at(folder))
    throw InputError("there are no runs in {}; make one with `crashrate run`, or name a store with --store",
                     folder.string());
  const fs::path log = file.string() + "-wal";
  const bool frozen = !os::is_file(log) && !os::can_write(log);
  return {folder, frozen ? sqlite::Database::Access::frozen : sqlite::Database::Access::read_write};
}

fs::path Store::files_folder(const std::string& run_id) const {
  // An id can come from someone else's store.
  if (run_id.empty() || run_id.starts_with('.') || contains(run_id, "/"))
    throw InputError("the store {} is damaged: \"{}\" is no run's id", folder_.string(),
                     one_line(run_id, 80));
  return fs::weakly_canonical(fs::absolute(folder_)) / "files" / join(split(run_id, "."), "/");
}

RunKey Store::insert_run(const Run& run) {
  database_.execute(
      "INSERT INTO runs (id, kind, started, command_line, version, confidence, plan, answer) VALUES "
      "(?,?,?,?,?,?,?,?)",
      run.id, run.search.kind, run.started.count(), to_text(run.command_line), run.version, run.confidence,
      run.search.plan, run.search.answer);
  const RunKey key{database_.last_row()};
  for (int index = 0; const auto& arm : run.arms) save_arm(key, index++, arm);
  return key;
}

RunKey Store::add_run(const Run& run) {
  Transaction transaction(database_, Transaction::Kind::write);
  const RunKey key = insert_run(run);
  transaction.commit();
  return key;
}

RunKey Store::put_run_of_one(const Run& run, const TrialRecord& trial, Role role) {
  Transaction transaction(database_, Transaction::Kind::write);
  database_.execute("DELETE FROM runs WHERE id = ?", run.id);
  const RunKey key = insert_run(run);
  insert_trial(key, trial, role);
  transaction.commit();
  return key;
}

bool Store::try_claim(RunKey run) {
  os::FileLock lock(folder_ / "runs.lock", static_cast<std::int64_t>(run));
  if (!lock.try_take(os::FileLock::Mode::exclusive)) return false;
  claims_.push_back(std::move(lock));
  return true;
}

void Store::claim(RunKey run) {
  if (!try_claim(run))
    throw InputError("another crashrate is still working on that run; wait for it, or end it first");
}

void Store::save_search(RunKey run, const StoredSearch& search) {
  database_.execute("UPDATE runs SET plan = ?, answer = ? WHERE key = ?", search.plan, search.answer, run);
}

void Store::save_arm(RunKey run, int index, const Arm& arm) {
  database_.execute(
      "REPLACE INTO arms (run, arm, spec, conditions, stop, reason, insights) VALUES (?,?,?,?,?,?,?)", run,
      index, to_text(arm.spec), to_text(arm.conditions), name_of(arm.stop), arm.reason, to_text(arm.details));
}

void Store::save_details(RunKey run, const TrialRecord& trial) {
  database_.execute(
      "INSERT OR REPLACE INTO details (run, arm, number, ending, head, omitted, tail, files) VALUES "
      "(?,?,?,?,?,?,?,?)",
      run, trial.request.arm, trial.request.number, to_text(trial.ending), sqlite::Blob{trial.output.head},
      trial.output.omitted, sqlite::Blob{trial.output.tail}, to_text(trial.files));
}

void Store::add_trial(RunKey run, const TrialRecord& trial, Role role) {
  Transaction transaction(database_, Transaction::Kind::write);
  insert_trial(run, trial, role);
  transaction.commit();
}

void Store::insert_trial(RunKey run, const TrialRecord& trial, Role role) {
  const auto& [sequence, arm, number, seed] = trial.request;
  const Ending& ending = trial.ending;
  if (ending.outcome != Outcome::passed || !trial.output.head.empty() || !ending.processes.empty())
    save_details(run, trial);
  database_.execute("INSERT INTO trials (" TRIAL_COLUMNS ", run) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,1,?,?)",
                    sequence, arm, number, seed, trial.started.count(), trial.duration.count(), trial.slot,
                    trial.gpu, name_of(ending.outcome), ending.signal, signatures_in(ending),
                    to_text(trial.texts_seen), name_of(role), trial.node, run);
}

void Store::change_ending(RunKey run, const TrialRecord& trial, Role role) {
  const auto& [sequence, arm, number, seed] = trial.request;
  Transaction transaction(database_, Transaction::Kind::write);
  save_details(run, trial);
  database_.execute(
      "UPDATE trials SET outcome = ?, signature = ?, role = ? WHERE run = ? AND arm = ? AND number = ?",
      name_of(trial.ending.outcome), signatures_in(trial.ending), name_of(role), run, arm, number);
  transaction.commit();
}

void Store::leave_uncounted(RunKey run, const TrialRequest& trial) {
  database_.execute("UPDATE trials SET counted = 0 WHERE run = ? AND arm = ? AND number = ?", run, trial.arm,
                    trial.number);
}

std::optional<StoredTrial> Store::recount(RunKey run, const TrialRequest& trial) {
  std::optional<StoredTrial> found;
  if (auto row =
          database_.query("SELECT " TRIAL_COLUMNS " FROM trials WHERE run = ? AND arm = ? AND number = ?",
                          run, trial.arm, trial.number);
      row.next()) {
    found = read_trial(row);
  }
  if (found && found->role != Role::clean) found->record = load_trial(run, trial.arm, trial.number).value();
  if (found && !found->counted)
    database_.execute("UPDATE trials SET counted = 1 WHERE run = ? AND arm = ? AND number = ?", run,
                      trial.arm, trial.number);
  return found;
}

TrialRequest Store::last_trial(RunKey run, int arm) const {
  auto row =
      database_.query("SELECT max(sequence), max(number) FROM trials WHERE run = ? AND arm = ?", run, arm);
  row.next();
  return {row.integer(0), arm, row.integer(1)};
}

std::optional<RunKey> Store::key_of(const std::string& id) const {
  auto row = database_.query("SELECT key FROM runs WHERE id = ?", id);
  return row.next() ? std::optional(RunKey{row.integer(0)}) : std::nullopt;
}

RunKey Store::find_run(const std::string& id) const {
  auto rows = database_.query(
      "SELECT key FROM runs WHERE substr(id, 1, length(?1)) = ?1 AND instr(id, '.') = instr(?1, '.') "
      "ORDER BY started > ?2, started DESC, key DESC LIMIT 2",
      id, (unix_now() + RunEntry::clock_slack).count());
  if (!rows.next())
    throw InputError("there is no run{}{} in {}; name another store with --store", id.empty() ? "" : " ", id,
                     folder_.string());
  const RunKey key{rows.integer(0)};
  if (!id.empty() && rows.next()) throw InputError("several runs start with {}; give more of the id", id);
  return key;
}

Run Store::load_run(RunKey run) const {
  const Transaction snapshot(database_, Transaction::Kind::read);
  auto row = database_.query(
      "SELECT id, kind, started, command_line, version, confidence, plan, answer FROM runs WHERE key = ?",
      run);
  if (!row.next()) throw Error("a run was pruned from {} while it was being read", folder_.string());
  Run loaded{row.text(0), Seconds(row.real(2)), decoded<Strings>(row, 3),
             row.text(4), row.real(5),          {row.text(1), row.text(6), row.text(7)}};
  auto arms = database_.query(
      "SELECT arm, spec, conditions, stop, reason, insights FROM arms WHERE run = ? ORDER BY arm", run);
  while (arms.next()) {
    Arm arm{decoded<Case>(arms, 1), decoded<Conditions>(arms, 2), decoded<Stop>(arms, 3), arms.text(4),
            decoded<ArmDetails>(arms, 5)};
    count_trials(run, static_cast<int>(arms.integer(0)), arm);
    loaded.arms.push_back(std::move(arm));
  }
  loaded.search = upgraded_search(std::move(loaded.search), loaded.arms.size());
  return loaded;
}

std::vector<RunEntry> Store::runs() const {
  std::vector<RunEntry> all;
  for (auto rows = database_.query("SELECT key, id, kind, started FROM runs ORDER BY started, id");
       rows.next();)
    all.push_back({RunKey{rows.integer(0)}, rows.text(1), rows.text(2), Seconds(rows.real(3))});
  return all;
}

void Store::for_each_answer_with(
    const std::string& kind, const std::string& text,
    const std::function<void(const std::string&, const std::string&)>& visit) const {
  auto rows =
      database_.query("SELECT id, answer FROM runs WHERE kind = ? AND instr(answer, ?) > 0", kind, text);
  while (rows.next()) visit(rows.text(0), rows.text(1));
}

void Store::for_each_arm(const ArmVisitor& visit) const {
  visit_arms(database_.query(EARLIER_ARMS " ORDER BY run, arm", or_after_all(std::nullopt)), visit);
}

void Store::for_each_earlier_arm(std::optional<RunKey> run, const std::string& workload,
                                 const ArmVisitor& visit) const {
  visit_arms(database_.query(EARLIER_ARMS " AND " FIELD(conditions, workload) " = ? ORDER BY run, arm",
                             or_after_all(run), workload),
             visit);
}

void Store::for_each_arm_with_faults(const PastOfCase& past, const ArmVisitor& visit,
                                     const std::function<bool()>& enough) const {
  visit_arms(database_.query(
                 EARLIER_ARMS " AND " FIELD(spec, name) " = ? AND " FIELD(spec, variant) " = ? AND " FIELD(
                     conditions,
                     trace) " = ? AND " FIELD(spec, until_fault) " = ?"
                                                                 " AND EXISTS (SELECT 1 FROM trials WHERE "
                                                                 "trials.run = arms.run AND trials.arm = "
                                                                 "arms.arm AND role = ?) ORDER BY run, arm",
                 or_after_all(past.before), past.name, past.variant, int{past.traced}, int{past.until_fault},
                 name_of(Role::fault)),
             visit, enough);
}

std::vector<std::pair<RunKey, int>> Store::earlier_arms_named(RunKey before, const Case& spec) const {
  std::vector<std::pair<RunKey, int>> arms;
  auto rows = database_.query(
      "SELECT run, arm FROM arms CROSS JOIN runs ON run = key WHERE started < (SELECT started FROM runs "
      "WHERE key = ?) "
      "AND kind = 'run' AND instr(id, '.') = 0 AND " FIELD(spec, name) " = ? AND " FIELD(
          spec, variant) " = ? ORDER BY started DESC",
      before, spec.name, spec.variant);
  while (rows.next()) arms.emplace_back(RunKey{rows.integer(0)}, static_cast<int>(rows.integer(1)));
  return arms;
}

std::vector<Group> Store::faults_of(RunKey run, int arm, const Case& spec) const {
  std::vector<Group> faults;
  auto rows = database_.query(
      "SELECT min(number) FROM trials WHERE run = ? AND arm = ? AND role = ? GROUP BY signature", run, arm,
      name_of(Role::fault));
  while (rows.next()) {
    for (auto& group : groups_in(load_trial(run, arm, rows.integer(0)).value(), Role::fault, spec)) {
      if (group.role == Role::fault) faults.push_back(std::move(group));
    }
  }
  return faults;
}

void Store::count_trials(RunKey run, int index, Arm& arm) const {
  std::map<std::pair<std::string, Role>, Group> groups;
  std::map<std::pair<std::string, std::string>, Tally> places;
  auto rows = database_.query(
      "SELECT outcome, signal, role, signature, number, counted, node, gpu, duration FROM trials WHERE run = "
      "? AND arm = ? ORDER BY number",
      run, index);
  while (rows.next()) {
    const bool counts = rows.integer(5) != 0 && rows.integer(4) == arm.tally.finished() + 1;
    const auto role = decoded<Role>(rows, 2);
    const auto outcome = decoded<Outcome>(rows, 0);
    const auto signal = static_cast<int>(rows.integer(1));
    (counts ? arm.tally : arm.uncounted).add(outcome, signal, role);
    arm.busy += Seconds(rows.real(8));
    if (!counts) continue;
    places[{rows.text(6), rows.text(7)}].add(outcome, signal, role);
    if (role == Role::clean) continue;
    ++groups.try_emplace({rows.text(3), role}, Group{role, 0, rows.integer(4)}).first->second.count;
  }
  places.erase({"", ""});
  for (const auto& [where, tally] : places) arm.places.push_back({where.first, where.second, tally});
  std::vector<std::vector<Group>> kinds;
  for (const auto& [key, kind] : groups) {
    kinds.push_back(
        groups_in(load_trial(run, index, kind.first_trial).value_or(TrialRecord{}), kind.role, arm.spec));
    for (auto& part : kinds.back()) part.count = kind.count;
  }
  std::ranges::sort(kinds, {}, [](const auto& kind) { return kind.front().first_trial; });
  arm.groups = merged_groups(kinds);
}

std::optional<TrialRecord> Store::load_trial(RunKey run, int arm, std::int64_t number) const {
  auto row = database_.query(
      "SELECT " TRIAL_COLUMNS
      ", ending, head, omitted, tail, files FROM trials LEFT JOIN details USING (run, arm, number) "
      "WHERE run = ? AND arm = ? AND number = ?",
      run, arm, number);
  if (!row.next()) return std::nullopt;
  TrialRecord trial = read_trial(row).record;
  const bool has_details = !row.text(15).empty();
  trial.ending = has_details ? decoded<Ending>(row, 15) : Ending{.exit_code = 0};
  trial.output = {row.text(16), row.integer(17), row.text(18)};
  if (has_details) trial.files = decoded<Strings>(row, 19);
  return trial;
}

Strings Store::distinct_endings() const {
  Strings endings;
  auto rows = database_.query(
      "SELECT ending FROM trials JOIN details USING (run, arm, number) WHERE signature != '' GROUP BY "
      "signature");
  while (rows.next()) endings.push_back(rows.text(0));
  return endings;
}

void Store::for_each_trial(RunKey run, int arm, const std::function<void(const StoredTrial&)>& visit) const {
  auto rows = database_.query(
      "SELECT " TRIAL_COLUMNS " FROM trials WHERE run = ? AND arm = ? ORDER BY number", run, arm);
  for (std::int64_t counted = 0; rows.next();) {
    StoredTrial trial = read_trial(rows);
    trial.counted &= trial.record.request.number == counted + 1;
    counted += trial.counted ? 1 : 0;
    visit(trial);
  }
}

}  // namespace crashrate
