// Store's members that take in and drop whole runs.

#include "base/error.h"
#include "store/store.h"

namespace crashrate {

using sqlite::Transaction;

void Store::verify() const {
  auto row = database_.query("PRAGMA quick_check(1)");
  if (row.next() && row.text(0) != "ok") throw row.damage(one_line(row.text(0), 200));
}

Store::Merged Store::merge(const Store& source) {
  Merged merged;
  if (equivalent(folder_, source.folder_)) return {.present = std::ssize(runs())};
  database_.execute("ATTACH ? AS source", source.database_.uri());
  for (const auto& run : source.runs()) {
    const auto their_files = source.files_folder(run.id);
    Transaction transaction(database_, Transaction::Kind::write);
    const auto ours = key_of(run.id);
    if (ours && !is_behind(*ours, run.key)) {
      ++merged.present;
      continue;
    }
    if (ours && (has_other_trials(*ours, run.key) || !try_claim(*ours))) {
      merged.diverged.push_back(run.id);
      continue;
    }
    ++(ours ? merged.updated : merged.added);
    const std::string whole = split(run.id, ".").front();
    copy_run(run.key, ours, source.recorded_files_folder(run.key, whole), files_folder(whole));
    if (os::is_folder(their_files)) {
      using fs::copy_options;
      create_directories(files_folder(run.id));
      copy(their_files, files_folder(run.id),
           copy_options::recursive | copy_options::skip_existing | copy_options::skip_symlinks);
    }
    transaction.commit();
  }
  database_.script("DETACH source");
  return merged;
}

/// A run that was merged while unfinished may since have gone on.
bool Store::is_behind(RunKey ours, RunKey theirs) const {
  auto row = database_.query(
      "SELECT EXISTS (SELECT arm, number, started FROM source.trials WHERE run = ?2 "
      "               EXCEPT SELECT arm, number, started FROM main.trials WHERE run = ?1) OR "
      "(SELECT json_extract(answer, '$.finished') FROM source.runs WHERE key = ?2) > "
      "(SELECT json_extract(answer, '$.finished') FROM main.runs WHERE key = ?1)",
      ours, theirs);
  return row.next() && row.integer(0) != 0;
}

bool Store::has_other_trials(RunKey ours, RunKey theirs) const {
  return database_
      .query(
          "SELECT arm, number, started FROM main.trials WHERE run = ? "
          "EXCEPT SELECT arm, number, started FROM source.trials WHERE run = ?",
          ours, theirs)
      .next();
}

/// Records name kept files by their whole paths, and the store may have been moved since.
std::string Store::recorded_files_folder(RunKey run, const std::string& id) const {
  const std::string ending = "/files/" + id;
  auto row = database_.query(
      "SELECT atom FROM (SELECT files AS record FROM details WHERE run = ?1 UNION ALL SELECT spec FROM arms "
      "WHERE run = ?1 UNION ALL SELECT insights FROM arms WHERE run = ?1), "
      "json_tree(iif(instr(record, ?2) AND json_valid(record), record, NULL)) "
      "WHERE atom LIKE '/%' AND instr(atom, ?2)",
      run, ending);
  return row.next() ? row.text(0).substr(0, row.text(0).find(ending)) + ending : files_folder(id).string();
}

void Store::copy_run(RunKey theirs, std::optional<RunKey> ours, const std::string& their_files,
                     const std::string& our_files) {
  const RunKey old = ours.value_or(RunKey{});
  database_.execute("DELETE FROM main.runs WHERE key = ?", old);
  database_.execute(
      "INSERT INTO main.runs SELECT nullif(?, 0), id, kind, started, command_line, version, confidence, "
      "plan, answer FROM source.runs WHERE key = ?",
      old, theirs);
  const RunKey key{database_.last_row()};
  database_.execute(
      "INSERT INTO main.arms SELECT ?1, arm, replace(spec, ?3, ?4), conditions, stop, reason, "
      "replace(insights, ?3, ?4) FROM source.arms WHERE run = ?2",
      key, theirs, their_files, our_files);
  database_.execute(
      "INSERT INTO main.trials SELECT ?, arm, number, sequence, counted, seed, started, duration, slot, "
      "node, gpu, role, outcome, signal, signature, texts_seen FROM source.trials WHERE run = ?",
      key, theirs);
  database_.execute(
      "INSERT INTO main.details SELECT ?1, arm, number, ending, head, omitted, tail, replace(files, ?3, ?4) "
      "FROM source.details WHERE run = ?2",
      key, theirs, their_files, our_files);
}

Strings Store::remove(const std::vector<RunEntry>& doomed) {
  Strings removed;
  for (const auto& run : doomed) {
    if (!try_claim(run.key)) continue;
    try {
      database_.execute("DELETE FROM runs WHERE id = ?1 OR id BETWEEN ?1 || '.' AND ?1 || '/'", run.id);
    } catch (const Error& error) {
      throw Error("{}. It stopped at {}, having removed {}", error.what(), run.id,
                  counted(std::ssize(removed), "run"));
    }
    os::remove_tree(files_folder(run.id));
    claims_.pop_back();
    removed.push_back(run.id);
  }
  return removed;
}

void Store::shrink() {
  database_.script("VACUUM");
}

}  // namespace crashrate
