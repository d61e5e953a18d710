// Store's members that take in and drop whole runs.

#include "base/error.h"
#include "model/serial.h"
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
    adopt_paths(copy_run(run.key, ours), split(run.id, ".").front());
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

RunKey Store::copy_run(RunKey theirs, std::optional<RunKey> ours) {
  const RunKey old = ours.value_or(RunKey{});
  database_.execute("DELETE FROM main.runs WHERE key = ?", old);
  database_.execute(
      "INSERT INTO main.runs SELECT nullif(?, 0), id, kind, started, command_line, version, confidence, "
      "plan, answer FROM source.runs WHERE key = ?",
      old, theirs);
  const RunKey key{database_.last_row()};
  database_.execute(
      "INSERT INTO main.arms SELECT ?, arm, spec, conditions, stop, reason, insights "
      "FROM source.arms WHERE run = ?",
      key, theirs);
  database_.execute(
      "INSERT INTO main.trials SELECT ?, arm, number, sequence, counted, seed, started, duration, slot, "
      "node, gpu, role, outcome, signal, signature, texts_seen FROM source.trials WHERE run = ?",
      key, theirs);
  database_.execute(
      "INSERT INTO main.details SELECT ?, arm, number, ending, head, omitted, tail, files "
      "FROM source.details WHERE run = ?",
      key, theirs);
  return key;
}

/// Records name kept files by their whole paths, as of wherever their store was when each was written.
void Store::adopt_paths(RunKey run, const std::string& id) {
  Strings folders;
  for (auto rows =
           database_.query("SELECT DISTINCT substr(atom, 1, instr(atom, ?2) - 1) || ?2 AS folder FROM "
                           "(SELECT files AS record FROM main.details WHERE run = ?1 "
                           " UNION ALL SELECT spec FROM main.arms WHERE run = ?1 "
                           " UNION ALL SELECT insights FROM main.arms WHERE run = ?1), "
                           "json_tree(iif(instr(record, ?2) AND json_valid(record), record, NULL)) "
                           "WHERE atom LIKE '/%' AND instr(atom, ?2) ORDER BY length(folder) DESC",
                           run, "/files/" + id);
       rows.next();)
    folders.push_back(rows.text(0));
  if (folders.empty()) return;
  const auto replace = [&](const std::string& from, const std::string& to) {
    database_.execute("UPDATE main.details SET files = replace(files, ?2, ?3) WHERE run = ?1", run, from, to);
    database_.execute(
        "UPDATE main.arms SET spec = replace(spec, ?2, ?3), insights = replace(insights, ?2, ?3) "
        "WHERE run = ?1",
        run, from, to);
  };
  const auto in_json = [](const std::string& text) {
    const std::string list = to_text(Strings{text});
    return list.substr(2, list.size() - 4);
  };
  // One folder's path can be the end of another's, so each first becomes a byte that JSON never has.
  for (const auto& folder : folders) replace(in_json(folder), "\1");
  replace("\1", in_json(files_folder(id)));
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
