#include "searches/run/onset.h"

#include "explain/bug.h"
#include "os/files.h"
#include "report/conditions.h"
#include "store/upgrade.h"

namespace crashrate {
namespace {

bool is_same_series(const Arm& a, const Arm& b) {
  return is_same_case(a.spec, b.spec) && settings_of(a) == settings_of(b);
}

/// The words that name the case, and those that go after all flags.
std::pair<Strings, Strings> target_of(const Case& spec) {
  const auto from_here = [](const fs::path& file) {
    return os::is_within(file, fs::current_path()) ? file.lexically_relative(fs::current_path()).string()
                                                   : file.string();
  };
  if (spec.origin == shipped_origin) return {{label(spec)}, {}};
  if (!spec.file.empty())
    return {{from_here(spec.file) + (spec.variant == default_variant ? "" : ":" + spec.variant)}, {}};
  if (spec.work.source.empty()) return {{}, concat({{"--"}, spec.work.command})};
  return {{from_here(spec.work.source)},
          spec.work.arguments.empty() ? Strings{} : concat({{"--"}, spec.work.arguments})};
}

/// What a search must be told to follow, where that is not simply the commonest fault.
Strings match_for(const Arm& arm) {
  const Group* group = surprising_group(arm);
  if (group == nullptr || (group->role == Role::fault && !is_known_crash(arm.spec))) return {};
  const Ending& ending = group->ending;
  if (is_fault(ending.outcome)) return {"--match", "bug:" + ending.bug.id};
  return {"--match", ending.exception.empty() ? fmt::format("outcome:{}", name_of(ending.outcome))
                                              : "exception:" + ending.exception};
}

Strings command_for(const Arm& arm, const Onset& onset, Strings flags) {
  const auto [target, last] = target_of(arm.spec);
  const Strings match = match_for(arm);
  for (auto own = flags.end(); !match.empty() && (own = std::ranges::find(flags, "--match")) != flags.end();)
    flags.erase(own, own + 2);
  const bool has_range = onset.green && onset.red && onset.green->hash != onset.red->hash;
  const Strings range =
      has_range ? Strings{"--git", fmt::format("{:.12}..{:.12}", onset.green->hash, onset.red->hash)}
                : Strings{};
  return concat({{"crashrate", "triage"}, target, range, match, flags, last});
}

std::optional<Onset> onset_of(const Campaign& campaign, const Arm& arm, const RunPlan& plan) {
  const Store& store = campaign.store();
  const Group* bug = surprising_group(arm);
  Onset onset{.red_run = campaign.run().id, .red = plan.commit};
  Conditions red = arm.conditions;
  for (const auto& [key, index] : store.earlier_arms_named(campaign.key().value(), arm.spec)) {
    const Run run = store.load_run(key);
    const Arm& then = run.arms.at(index);
    if (!is_same_series(then, arm)) continue;
    const auto is_it = [&](const Group& group) {
      return bug == nullptr || may_be_same_bug(group.ending.bug, bug->ending.bug);
    };
    if (status_of(then) == Status::failed && std::ranges::any_of(then.groups, is_it)) {
      std::tie(onset.red_run, onset.red, red) =
          std::tuple(run.id, load_search(run)->commit(), then.conditions);
    } else if (status_of(then) == Status::passed) {
      std::tie(onset.green_run, onset.green) = std::tuple(run.id, load_search(run)->commit());
      // Their values could be secrets that only the other run knows of.
      for (const auto& difference : differences(then.conditions, red))
        onset.differing.push_back(difference.name);
      onset.command = command_for(arm, onset, plan.flags);
      return onset;
    }
  }
  return std::nullopt;
}

}  // namespace

void add_onsets(Campaign& campaign, const RunPlan& plan) {
  if (!contains(campaign.run().arms, Status::failed, status_of)) return;
  const Run run = campaign.stored_run();
  for (int index = 0; index < std::ssize(run.arms); ++index) {
    ArmDetails details = run.arms[index].details;
    if (status_of(run.arms[index]) == Status::failed)
      details.onset = onset_of(campaign, run.arms[index], plan);
    if (details.onset) campaign.set_details(index, std::move(details));
  }
}

}  // namespace crashrate
