#include "model/case.h"

#include "model/notebook.h"

namespace crashrate {
namespace {

std::string path_of(const Case& spec) {
  return spec.file.empty() ? spec.work.source : spec.file;
}

}  // namespace

bool calls_cuda(const std::vector<Use>& uses) {
  return std::ranges::any_of(uses, [](Use use) { return use != Use::torch; });
}

std::string label(const Case& spec) {
  return spec.variant == default_variant ? spec.name : spec.name + ":" + spec.variant;
}

std::filesystem::path home_folder(const Case& spec) {
  if (is_notebook(spec.work.source)) return spec.work.source_place().parent_path();
  const auto& directory = spec.work.directory;
  const bool is_elsewhere = !directory.empty() && !spec.file.string().starts_with((directory / "").string());
  return spec.file.empty() || is_elsewhere ? directory : spec.file.parent_path();
}

void edit_texts(Workload& work, const std::function<void(std::string&)>& edit) {
  for (auto* words : std::array<Words*, 3>{&work.command, &work.arguments, &work.preload})
    std::ranges::for_each(*words, edit);
  for (auto* table : std::array<Variables*, 2>{&work.params, &work.env}) {
    for (auto& [name, text] : *table) edit(text);
  }
}

bool is_known_crash(const Case& spec) {
  return spec.schedule.gate ? spec.schedule.gate->kind == GateKind::tolerate
                            : spec.counting.expect == Expect::faults;
}

bool receives_param(const Case& spec, const std::string& name) {
  const auto mentions = [&](const std::string& text) { return contains(text, "{" + name + "}"); };
  return !spec.work.source.empty() || std::ranges::any_of(spec.work.command, mentions) ||
         std::ranges::any_of(spec.work.env, mentions, &Variables::value_type::second);
}

std::optional<std::int64_t> planned_trials(const Case& spec) {
  constexpr std::int64_t usual = 30;
  if (spec.schedule.searched || spec.schedule.gate) return std::nullopt;
  return spec.schedule.until_fault ? spec.schedule.trials : spec.schedule.trials.value_or(usual);
}

std::int64_t fresh_seed(const Case& spec) {
  return spec.schedule.seed.value_or(0) + (std::int64_t{1} << 30);
}

Shows what_it_shows(Role role, Outcome outcome, const Case& spec) {
  if (role == Role::fault) return Shows::fault;
  // Without the reached text, the outcome would have been not_run.
  return role == Role::clean || (outcome == Outcome::failed && !spec.counting.reached.empty())
             ? Shows::no_fault
             : Shows::nothing;
}

Role role_of(const Ending& ending, const Words& texts_seen, const Case& spec) {
  const Counting& counting = spec.counting;
  if (ending.outcome == Outcome::not_run) return Role::not_run;
  if (counting.match.empty() ? is_fault(ending.outcome) : selects(counting.match, ending, texts_seen))
    return Role::fault;
  if (ending.outcome == Outcome::passed) return Role::clean;
  const auto allows = [&](const Match& match) { return selects({&match, 1}, ending, texts_seen); };
  return std::ranges::any_of(counting.allow, allows) ? Role::allowed : Role::other;
}

Role role_of(const TrialRecord& trial, const Case& spec) {
  for (const auto& crash : trial.ending.later) {
    if (role_of(crash, trial.texts_seen, spec) == Role::fault) return Role::fault;
  }
  return role_of(trial.ending, trial.texts_seen, spec);
}

bool is_same_case(const Case& a, const Case& b) {
  if (label(a) != label(b)) return false;
  if (a.origin.empty() == b.origin.empty()) return a.origin == b.origin || path_of(a) == path_of(b);
  // Release 0.1 stored only the whole path, which differs between checkouts.
  const auto& [old, origin] = a.origin.empty() ? std::tie(a, b.origin) : std::tie(b, a.origin);
  return path_of(old).ends_with(origin.starts_with('/') ? origin : "/" + origin) ||
         (origin == shipped_origin && contains(path_of(old), "/shipped/"));
}

}  // namespace crashrate
