#include "campaign/code_record.h"

#include <set>
#include <utility>

#include "inspect/elf_file.h"
#include "os/files.h"

namespace crashrate {
namespace {

/// Trials can use new files without end.
constexpr std::size_t most_files_of_an_arm = 3000;
constexpr std::size_t most_files_of_a_run = 100'000;

}  // namespace

void CodeRecord::expect(const Variables& code) {
  for (const auto& [path, digest] : code) versions_.try_emplace(path, Version{digest});
}

bool CodeRecord::is_output(const fs::path& path) const {
  return !outputs_.empty() && path.has_relative_path() &&
         (outputs_.contains(path) || is_output(path.parent_path()));
}

void CodeRecord::take_writes(const TrialRecord& trial) {
  for (const auto& path : trial.touched ? trial.touched->written : Strings{}) {
    if (versions_.erase(path) > 0 || outputs_.size() < most_files_of_a_run) outputs_.insert(path);
  }
}

void CodeRecord::look_at(const std::string& path, const std::string& seen, bool must_stay, Use& use) {
  const auto known = versions_.find(path);
  const bool is_known = known != versions_.end();
  if (is_known && known->second.identity == seen) {
    use.code[path] = known->second.digest;
    return;
  }
  if (is_output(path) || (!is_known && versions_.size() >= most_files_of_a_run)) return;
  const Version now{digest_of_code(path), os::identity_of(path)};
  const bool differs =
      is_known ? known->second.digest != now.digest : !now.digest.empty() && now.identity != seen;
  const auto holds_it = [&](const fs::path& folder) { return os::is_within(path, folder); };
  if (differs && must_stay && std::ranges::none_of(own_folders_, holds_it)) {
    use.changed.push_back(path);
  } else if (!now.digest.empty()) {
    use.code[path] = (versions_[path] = now).digest;
  }
}

Strings CodeRecord::changed_files() {
  Use use;
  for (const auto& [path, version] : versions_) {
    if (os::is_file(path)) look_at(path, os::identity_of(path), true, use);
  }
  return use.changed;
}

CodeRecord::Use CodeRecord::take(const TrialRecord& trial, const Arm& arm) {
  Use use;
  std::set<std::string> code(trial.programs.begin(), trial.programs.end());
  for (const auto& paths : trial.mapped) code.insert(paths.begin(), paths.end());
  if (!trial.touched) {
    for (const auto& [path, digest] : arm.details.code) {
      if (!code.contains(path) && os::is_file(path)) look_at(path, os::identity_of(path), true, use);
    }
  }
  for (const auto& [path, identity] : trial.touched ? trial.touched->read : Variables{}) {
    // A cluster's node may see other identities.
    look_at(path, trial.examination ? os::identity_of(path) : identity, true, use);
    code.erase(path);
  }
  static const std::string of_no_file = os::identity_of({});
  // Unless it was watched, the trial may have built these itself.
  for (const auto& path : code) {
    const std::string identity = os::identity_of(path);
    look_at(path, identity, trial.touched && identity != of_no_file, use);
  }
  return use;
}

Strings changed_code(const Arm& arm) {
  CodeRecord record({});
  record.expect(arm.details.code);
  return record.changed_files();
}

bool CodeRecord::update_code(const Use& use, const TrialRecord& trial, Arm& arm) const {
  Variables& code = arm.details.code;
  bool changed = false;
  for (const auto& [path, digest] : use.code) {
    if (code.contains(path) || (code.size() < most_files_of_an_arm && !is_output(path)))
      changed |= std::exchange(code[path], digest) != digest;
  }
  for (const auto& path : trial.touched ? trial.touched->written : Strings{}) {
    // It may be a folder that was moved into place. "0" follows "/".
    const auto before = code.size();
    code.erase(path);
    code.erase(code.lower_bound(path + "/"), code.lower_bound(path + "0"));
    changed |= code.size() < before;
  }
  return changed;
}

}  // namespace crashrate
