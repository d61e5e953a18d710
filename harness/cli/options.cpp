#include "cli/options.h"

#include "model/error.h"

namespace crashrate {

void CaseFlags::declare(Flags& flags, const Words& only) {
  for (const Setting& setting : settings()) {
    if (setting.flag.empty() || (!only.empty() && std::ranges::count(only, setting.key) == 0)) continue;
    const auto take = [this, &setting](const Words& values) {
      const Given given{values, std::filesystem::current_path()};
      setting.apply(given_, given);
      if (setting.key != "time_budget") overrides_.emplace_back(&setting, given);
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

void CaseFlags::declare_for_search(Flags& flags, const std::string& cap_help, const Words& except) {
  searching_ = true;
  flags.value("-n,--trials", "N", cap_help,
              [this](const std::string& text) { setting_named("trials").apply(given_, {{text}}); });
  const Words unwanted = concat({{"trials", "until_fault", "diagnose"}, except});
  Words keys;
  for (const Setting& setting : settings()) {
    if (std::ranges::count(unwanted, setting.key) == 0) keys.emplace_back(setting.key);
  }
  declare(flags, keys);
}

void CaseFlags::apply(std::vector<Case>& cases) const {
  for (auto& spec : cases) {
    if (searching_) {
      spec.searched = true;
      spec.until_fault = false;
      spec.expect = Expect::clean;
    }
    for (const auto& [setting, given] : overrides_) setting->apply(spec, given);
  }
  for (const auto& param : given_.params) {
    if (std::ranges::none_of(cases, [&](const Case& spec) { return receives_param(spec, param.first); })) {
      throw InputError("--param {0} would change nothing: the command has no {{{0}}} in it", param.first);
    }
  }
}

double parse_share(const std::string& text) {
  const bool in_percent = text.ends_with('%');
  const double share =
      to_number(text.substr(0, text.size() - (in_percent ? 1 : 0))).value_or(0) / (in_percent ? 100 : 1);
  if (share <= 0 || share >= 1)
    throw InputError("\"{}\" is not between 0 and 1; write it like 0.95 or 95%", text);
  return share;
}

std::int64_t parse_count(const std::string& text) {
  constexpr std::int64_t most = 1'000'000'000'000;
  const auto count = to_integer(text);
  if (!count || *count < 0 || *count > most)
    throw InputError("\"{}\" is not a whole number from 0 to {}", text, most);
  return *count;
}

}  // namespace crashrate
