#include "evidence/masked_run.h"

#include "os/files.h"
#include "searches/search.h"

namespace crashrate {
namespace {

void learn_from_files(const UsedFiles& used, const fs::path& copies, std::set<std::string>& met, Mask& mask) {
  constexpr std::int64_t largest = 1 << 20;
  std::vector<UsedFile> files = used.read;
  for (const auto& path : used.other_texts) files.push_back({path});
  for (const auto& file : files) {
    // A file of secrets has no copy, and the trial may have printed what is in it.
    const fs::path place =
        !file.digest.empty() && os::is_file(copies / file.digest) ? copies / file.digest : file.path.c_str();
    if (met.insert(place).second && os::is_file(place) && os::size_of_file(place) <= largest)
      mask.learn_from_file(file.path, os::read_or_empty(place));
  }
}

void learn_from_run(const Store& store, const Run& run, Mask& mask) {
  const RunKey key = store.key_of(run.id).value();
  std::set<std::string> met;
  mask.learn_from(run.command_line);
  for (int index = 0; const auto& arm : run.arms) {
    for (const auto& place : arm.places) mask.node(place.node);
    for (const auto& node : arm.details.nodes) mask.node(node);
    mask.learn_from(arm.spec);
    for (const auto& [path, text] : arm.details.sources) {
      if (met.insert(text).second) mask.learn_from_file(path, text);
    }
    for (const auto& group : arm.groups) {
      const auto trial = store.load_trial(key, index, group.first_trial);
      if (!trial) continue;
      mask.learn_from(Strings{joined(trial->output)});
      if (arm.stop == Stop::once)
        mask.learn_identities(joined(trial->output) + shell_join(arm.spec.work.command));
      if (const auto& used = trial->ending.used)
        learn_from_files(*used, store.files_folder(run.id) / used_files_folder, met, mask);
    }
    ++index;
  }
}

}  // namespace

Mask mask_for(const Store& store, const Run& run, const MaskChoice& choice) {
  const std::string whole_id = split(run.id, ".").at(0);
  const auto whole_key = is_stage(run.id) ? store.key_of(whole_id) : std::nullopt;
  const Run whole = whole_key ? store.load_run(*whole_key) : run;
  const auto search = load_search(whole);
  Mask mask(own_identity(),
            {concat({choice.mask, search->shared().mask}), concat({choice.keep, search->shared().keep})});
  learn_from_run(store, whole, mask);
  if (whole_key) learn_from_run(store, run, mask);
  for (const auto& entry : search->lead() ? store.runs() : std::vector<RunEntry>{}) {
    if (const Strings parts = split(entry.id, ".");
        parts.size() == 2 && parts[0] == whole_id && entry.id != run.id)
      learn_from_run(store, store.load_run(entry.key), mask);
  }
  return mask;
}

Arm masked(Arm arm, Mask& mask) {
  arm.spec = mask.all(arm.spec);
  arm.conditions = mask.all(arm.conditions);
  arm.details.sources.clear();
  arm.details.code.clear();
  arm.details = mask.all(arm.details);
  arm.reason = mask.text(arm.reason);
  for (auto& group : arm.groups) group.ending = mask.all(group.ending);
  for (auto& place : arm.places) {
    place.node = mask.node(place.node);
    if (mask.hides_identity()) place.gpu = place.gpu.substr(0, 8);
  }
  return arm;
}

Run masked(Run run, Mask& mask) {
  const auto search = load_search(run);
  search->accept(mask);
  run.search = search->stored();
  run.command_line = mask.all(run.command_line);
  for (auto& arm : run.arms) arm = masked(std::move(arm), mask);
  return run;
}

}  // namespace crashrate
