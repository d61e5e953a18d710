#include "evidence/bundle.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/signals.h"
#include "environments/packages.h"
#include "evidence/issue.h"
#include "explain/frames.h"
#include "model/provocation.h"
#include "report/sections.h"

namespace crashrate {
namespace {

using Files = std::map<std::string, std::string>;

/// GitHub's limit for an attachment.
constexpr std::size_t largest_bundle = 25'000'000;

std::string zipped(const Files& files) {
  std::string bytes(largest_bundle - 1, '\0');
  std::size_t used = 0;
  const std::unique_ptr<archive, decltype(&archive_write_free)> zip(archive_write_new(), archive_write_free);
  archive_write_set_format_zip(zip.get());
  archive_write_set_bytes_in_last_block(zip.get(), 1);
  bool written = archive_write_open_memory(zip.get(), bytes.data(), bytes.size(), &used) == ARCHIVE_OK;
  for (const auto& [name, content] : files) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | (is_program(content) ? 0755 : 0644));
    archive_entry_set_size(entry.get(), std::ssize(content));
    written = written && archive_write_header(zip.get(), entry.get()) >= ARCHIVE_WARN &&
              archive_write_data(zip.get(), content.data(), content.size()) == std::ssize(content);
  }
  if (archive_write_close(zip.get()) != ARCHIVE_OK || !written)
    throw Error("the bundle would be over 25 MB; include fewer files, or report a smaller run");
  bytes.resize(used);
  return bytes;
}

SourceLine line_that_crashed(const Evidence& evidence) {
  const Group* group = leading_group(evidence.arm());
  if (group == nullptr || group->ending.outcome != Outcome::crashed || group->ending.phase == Phase::exit)
    return {};
  const Thread* culprit = culprit_of(group->ending);
  const PythonThread* stack =
      culprit == nullptr ? nullptr : python_stack_of(group->ending.processes.front(), *culprit);
  const fs::path name = evidence.repro.work.source.filename();
  for (const auto& frame : stack == nullptr ? group->ending.printed_python : stack->frames) {
    if (fs::path(frame.file).filename() == name) return {name, frame.line};
  }
  return {};
}

BundledCase replay_of(const Evidence& evidence) {
  const Arm& arm = evidence.arm();
  BundledCase replay{arm.spec,
                     {.title = suggested_title(evidence),
                      .faults = arm.faults(),
                      .trials = arm.tally.trials(),
                      .conditions = arm.conditions}};
  for (const auto& group : arm.groups) {
    (group.role == Role::fault ? replay.reported.signatures : replay.reported.other_signatures)
        .push_back(group.ending.signature);
    // An id that holds only within one build would be of no use to the reader.
    for (const auto& id : Strings{group.ending.bug.id, group.bug}) {
      Strings& bugs = replay.reported.bugs;
      if (group.role == Role::fault && id != group.ending.bug.exact && !contains(bugs, id))
        bugs.push_back(id);
    }
  }
  Case& spec = replay.spec;
  spec.options.jobs = arm.conditions.options.jobs;
  spec.work = evidence.repro.work;
  spec.software = {};
  if (evidence.repro.has_sources_of_build) spec.software.build = {evidence.repro.build};
  spec.fence = {};
  spec.schedule.gate.reset();
  spec.origin.clear();
  spec.file.clear();
  replay.folders = evidence.repro.folders;
  replay.project = evidence.repro.project;
  // Imports that were written into the source have moved its lines.
  if (arm.spec.work.imports.empty() && arm.spec.work.preload.empty())
    replay.reported.line = line_that_crashed(evidence);
  replay.reported.raised_before = evidence.raised_before;
  replay.reported.commit = evidence.commit;
  std::tie(replay.reported.unpinned_faults, replay.reported.unpinned_trials) =
      std::tie(evidence.unpinned.k, evidence.unpinned.n);
  replay.reported.repro_was_masked = evidence.repro.was_masked;
  replay.reported.indexes = arm.details.indexes;
  for (const auto& file : evidence.repro.left_out) replay.reported.left_out.push_back(file.path);
  return replay;
}

/// A file that `--environment` and the ecosystem's own tools both take.
void add_lock_file(const Arm& arm, Files& files) {
  auto packages = arm.conditions.packages;
  // What the trial used of these is among the sources.
  std::erase_if(packages, [](const Package& package) { return !project_of(package).empty(); });
  const Requirements needs = requirements_for(packages, arm.details.indexes);
  const auto lines = [](std::string_view prefix, const Strings& items) {
    std::string text;
    for (const auto& item : items) text += fmt::format("{}{}\n", prefix, item);
    return text;
  };
  if (!needs.conda.empty()) {
    files["environment.yml"] = fmt::format(
        "channels:\n{}dependencies:\n{}{}{}", lines("  - ", needs.channels), lines("  - ", needs.conda),
        needs.pip.empty() ? "" : "  - pip:\n", lines("      - ", needs.pip));
  } else if (!packages.empty()) {
    files["requirements.txt"] = fmt::format("# python {}\n{}", needs.python, lines("", needs.pip));
  }
}

/// Every arm's trials as a table, and the stacks and output of the first few of each signature.
void add_trials(const Evidence& evidence, const Store& store, Mask& mask, Files& files) {
  const RunKey key = store.key_of(evidence.run.id).value();
  constexpr std::size_t largest_table = 24 << 20;
  constexpr int most_logs = 40;
  std::string& table = files["trials.csv"] = "case,trial,seed,seconds,outcome,signal,signature,counted\n";
  std::int64_t left_out = 0;
  int logs = 0;
  for (int index = 0; const auto& arm : evidence.run.arms) {
    const int stored_arm = evidence.stored_arms.at(index);
    std::map<std::string, int> seen;
    store.for_each_trial(key, stored_arm, [&](const StoredTrial& stored) {
      const TrialRequest& request = stored.record.request;
      const Ending& ending = stored.record.ending;
      if (table.size() < largest_table) {
        table += fmt::format("{},{},{},{:.3f},{},{},{},{}\n", index + 1, request.number, request.seed,
                             stored.record.duration.count(), name_of(ending.outcome),
                             ending.signal == 0 ? "" : signal_name(ending.signal), ending.signature,
                             stored.counted);
      } else {
        ++left_out;
      }
      const auto whole = ++seen[ending.signature] <= (stored.role == Role::fault ? 3 : 1) && logs < most_logs
                             ? store.load_trial(key, stored_arm, request.number)
                             : std::nullopt;
      if (!whole) return;
      files[fmt::format("logs/case-{}-trial-{}.txt", index + 1, request.number)] =
          to_terminal(trial_document(arm, mask.all(*whole)));
      ++logs;
    });
    ++index;
  }
  if (left_out > 0) table += fmt::format("# {} more trials are left out\n", left_out);
}

}  // namespace

std::string make_bundle(Evidence& evidence, const Store& store, Mask& mask) {
  Files files;
  add_trials(evidence, store, mask, files);
  evidence.masked = mask.masked();
  add_lock_file(evidence.arm(), files);
  for (const auto* list : {&evidence.repro.sources, &evidence.repro.files}) {
    for (const auto& [path, bytes] : *list) files[bundle::sources + path] = bytes;
  }
  for (const auto& [path, bytes] : evidence.repro.binaries) files[bundle::binaries + path] = bytes;
  if (const std::string& recipe = evidence.arm().conditions.options.provoke;
      !recipe.empty() && !acts_on_gpu(recipe))
    files["provoker.c"] = provoker_source();
  if (const auto& found = evidence.arm().details.operator_at_fault; found && !found->cpp.empty())
    files["repro.cpp"] = found->cpp;
  if (files.size() > bundle::most_files - 10)
    throw InputError("a bundle holds at most {} files; include fewer", bundle::most_files);
  files[bundle::case_file] = to_text(nlohmann::json(replay_of(evidence)));
  files["result.json"] = json_document(load_search(evidence.run)->json(evidence.run));
  files["report.md"] = markdown_report(evidence);

  Json manifest{
      {"format", evidence.repro.has_sources_of_build ? bundle::format : bundle::format_without_build},
      {"version", CRASHRATE_VERSION},
      {"run", evidence.run.id},
      {"masked", evidence.masked}};
  for (const auto& [name, content] : files) manifest["sha256"][name] = sha256(content);
  files[bundle::manifest] = manifest.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  return zipped(files);
}

}  // namespace crashrate
