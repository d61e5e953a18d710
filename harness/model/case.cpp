#include "model/case.h"

#include <boost/algorithm/string/replace.hpp>

#include "model/notebook.h"

namespace crashrate {
bool calls_cuda(const std::vector<Use>& uses) {
  return std::ranges::any_of(uses, [](Use use) { return use != Use::torch; });
}

std::string label(const Case& spec) {
  return spec.variant == default_variant ? spec.name : spec.name + ":" + spec.variant;
}

fs::path home_folder(const Case& spec) {
  if (is_notebook(spec.work.source)) return spec.work.source_place().parent_path();
  return spec.work.directory.empty() ? spec.file.parent_path() : spec.work.directory;
}

fs::path path_named(const Case& spec, const std::string& word) {
  std::error_code too_long;
  const fs::path beside = spec.file.parent_path() / word;
  return !spec.file.empty() && fs::exists(beside, too_long) ? beside : home_folder(spec) / word;
}

std::string command_line(const Workload& work) {
  return shell_join(work.command.empty() ? concat({{work.source}, work.arguments}) : Strings(work.command));
}

std::string client_line(const Serving& serving) {
  return boost::replace_all_copy(serving.client, items_word, shell_join(serving.items));
}

void edit_texts(Workload& work, const std::function<void(std::string&)>& edit) {
  if (!work.serving.client.empty()) edit(work.serving.client);
  for (auto* words : std::array<Strings*, 3>{&work.command, &work.arguments, &work.preload})
    std::ranges::for_each(*words, edit);
  for (auto* table : std::array<Variables*, 2>{&work.params, &work.env}) {
    for (auto& [name, text] : *table) edit(text);
  }
}

bool is_known_crash(const Case& spec) {
  const auto& gate = spec.schedule.gate;
  return gate ? gate->kind == GateKind::tolerate || gate->other_rate > 0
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

}  // namespace crashrate
