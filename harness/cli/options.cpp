#include "cli/options.h"

#include "base/error.h"

namespace crashrate {

namespace {

Strings fence_keys() {
  return {"allow_write", "allow_network", "fence"};
}

}  // namespace

void CaseFlags::declare_fence(Flags& flags) {
  declare(flags, fence_keys());
}

void CaseFlags::declare(Flags& flags, const Strings& only) {
  for (const Setting& setting : settings()) {
    const bool is_wanted = only.empty() ? !contains(fence_keys(), setting.key) : contains(only, setting.key);
    if (setting.flag.empty() || !is_wanted) continue;
    const auto take = [this, &setting](const Strings& values) {
      const Given given{values, fs::current_path()};
      setting.apply(given_, given);
      if (const auto gate = std::exchange(given_.schedule.gate, std::nullopt)) {
        gates_[gate->kind] = *gate;
      } else if (setting.key != "time_budget") {
        overrides_.emplace_back(&setting, given);
      }
    };
    const std::string flag(setting.flag);
    const std::string value_name(setting.value_name);
    const std::string help(setting.help);
    if (setting.shape == Setting::Shape::toggle) {
      flags.toggle(flag, help, [take](bool on) { take({on ? "on" : "off"}); });
    } else if (setting.shape == Setting::Shape::single) {
      flags.value(flag, value_name, help, [take](const std::string& value) { take({value}); });
    } else {
      flags.values(flag, value_name, help, take);
    }
  }
}

void CaseFlags::declare_for_search(Flags& flags, const std::string& cap_help, const Strings& except) {
  searching_ = true;
  flags.value("-n,--trials", "N", cap_help,
              [this](const std::string& text) { setting_named("trials").apply(given_, {{text}}); });
  const Strings unwanted =
      concat({{"trials", "until_fault", "max_rate", "tolerate", "diagnose"}, fence_keys(), except});
  Strings keys;
  for (const Setting& setting : settings()) {
    if (!contains(unwanted, setting.key)) keys.emplace_back(setting.key);
  }
  declare(flags, keys);
}

void CaseFlags::apply(std::vector<Case>& cases) const {
  for (auto& spec : cases) {
    if (searching_) {
      spec.schedule.searched = true;
      spec.schedule.until_fault = false;
      spec.schedule.gate.reset();
      spec.counting.expect = Expect::clean;
    }
    for (const auto& [setting, given] : overrides_) setting->apply(spec, given);
  }
  apply_gates(cases);
  for (const auto& param : given_.work.params) {
    if (std::ranges::none_of(cases, [&](const Case& spec) { return receives_param(spec, param.first); })) {
      throw InputError("--param {0} would change nothing: the command has no {{{0}}} in it", param.first);
    }
  }
}

/// A known bug is judged by `tolerate` and every other by `max_rate`, so that one command can gate a folder.
void CaseFlags::apply_gates(std::vector<Case>& cases) const {
  if (gates_.empty()) return;
  if (contains(overrides_, &setting_named("until_fault"), [](const auto& one) { return one.first; }))
    throw InputError("a gate decides when to stop, so it does not go with --until-fault");
  const bool has_known = std::ranges::any_of(cases, is_known_crash);
  const auto max_rate = gates_.find(GateKind::max_rate);
  const auto tolerate = gates_.find(GateKind::tolerate);
  for (auto& spec : cases) {
    auto& gate = spec.schedule.gate;
    const bool is_known = has_known ? is_known_crash(spec) : tolerate != gates_.end();
    if (!is_known && max_rate == gates_.end()) continue;
    const double other_rate = gate ? gate->other_rate : 0;
    if (is_known && tolerate != gates_.end())
      gate = tolerate->second;
    else if (!is_known || !gate || gate->kind != GateKind::tolerate)
      gate = max_rate->second;
    if (is_known) gate->other_rate = max_rate == gates_.end() ? other_rate : max_rate->second.rate;
    spec.schedule.until_fault = false;
    // The case's own number was chosen for another test. Only -n caps this one.
    spec.schedule.trials = given_.schedule.trials;
  }
}

Strings CaseFlags::words_for_search() const {
  Strings words;
  for (const auto& [setting, given] : overrides_) {
    if (contains(Strings{"trials", "until_fault", "diagnose", "seed"}, setting->key)) continue;
    const std::string flag = split(setting->flag, ",{").at(contains(setting->flag, ",") ? 1 : 0);
    if (setting->shape == Setting::Shape::toggle) words.push_back(flag);
    for (const auto& value : setting->shape == Setting::Shape::toggle ? Strings{} : given.values)
      words.insert(words.end(), {flag, value});
  }
  return words;
}

void declare_slurm_flags(Flags& flags, Invocation& invocation) {
  auto& edits = invocation.slurm;
  const auto size = [&](int SlurmPlan::* field) {
    return [&edits, field](const std::string& text) {
      edits.emplace_back([field, value = static_cast<int>(whole_number(text, 1, 1000))](SlurmPlan& plan) {
        plan.*field = value;
      });
    };
  };
  flags.toggle("--slurm", "Run the trials as Slurm job arrays",
               [&](bool) { edits.emplace_back([](SlurmPlan&) {}); });
  flags.values("--sbatch", "OPTIONS", "Options for sbatch, such as '-p gpu --gpus=1'; it implies --slurm",
               [&](const Strings& texts) {
                 const Strings options = shell_split(join(texts, " "));
                 edits.emplace_back([options](SlurmPlan& plan) { plan.options = options; });
               });
  flags.value("--slurm-batch", "N", "The most trials in one Slurm task (10)", size(&SlurmPlan::batch));
  flags.value("--slurm-tasks", "N", "The most Slurm tasks at once (8)", size(&SlurmPlan::tasks));
}

std::int64_t parse_count(const std::string& text) {
  return whole_number(text, 0, 1'000'000'000'000);
}

void declare_device_fault_cap(Flags& flags, std::int64_t& most) {
  flags.value("--max-device-faults", "N", "How often a search for the operator may fault the GPU, in all (5)",
              [&most](const std::string& text) { most = whole_number(text, 1, most_trials); });
}

void declare_mask_flags(Flags& flags, Strings& mask, Strings& keep) {
  flags.values("--mask", "TEXT", "Also mask this text, or the values that have this name", into(mask));
  flags.values("--keep", "TEXT", "Do not mask this text, or the values that have this name", into(keep));
}

}  // namespace crashrate
