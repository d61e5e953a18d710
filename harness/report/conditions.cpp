#include "report/conditions.h"

#include "explain/owner.h"
#include "model/machine.h"

namespace crashrate {
namespace {

/// A text for each of a condition's values; none if it is off or empty.
template <typename T>
Strings values_of(const T& value) {
  if (value == T{}) return {};
  if constexpr (std::is_base_of_v<Strings, T>) {
    return value;
  } else if constexpr (std::is_base_of_v<Variables, T>) {
    Strings pairs;
    for (const auto& [name, text] : value) add_to(pairs, "{}={}", name, text);
    return pairs;
  } else if constexpr (std::is_same_v<T, Seconds>) {
    return {format_duration(value)};
  } else {
    return {std::is_same_v<T, bool>
                ? "yes"
                : fmt::format(fmt::runtime(std::is_same_v<T, double> ? "{:.2f}" : "{}"), value)};
  }
}

Strings phrases_for(const Conditions& conditions, bool Shown::* wanted) {
  Strings phrases;
  for_each_condition(conditions, [&](const char*, const auto& value, const Shown& shown) {
    if (!(shown.*wanted) || shown.phrase.empty()) return;
    const Strings values = values_of(value);
    if (values.empty() && !shown.otherwise.empty()) phrases.emplace_back(shown.otherwise);
    for (const auto& text : values) add_to(phrases, fmt::runtime(shown.phrase), text);
  });
  return phrases;
}

Variables values_by_label(const Conditions& conditions) {
  Variables all{{"driver's CUDA", conditions.driver_cuda == 0 ? "" : cuda_release(conditions.driver_cuda)}};
  for_each_condition(conditions, [&]<typename T>(const char*, const T& value, const Shown& shown) {
    if constexpr (std::is_base_of_v<Variables, T>) {
      for (const auto& [name, text] : value) all[fmt::format("{} {}", shown.label, name)] = text;
    } else if (!shown.label.empty()) {
      const bool is_off = std::is_same_v<T, bool> && value == T{};
      all[std::string(shown.label)] = is_off ? "no" : join(values_of(value), ", ");
    }
  });
  all["CPU"] = all.extract("CPUs").mapped() + " x " + conditions.cpu;
  return all;
}

}  // namespace

std::string describe(const Conditions& conditions) {
  Strings phrases = phrases_for(conditions, &Shown::in_summary);
  for (const auto& [name, version] : conditions.built_with) {
    if (name != "compiler") add_to(phrases, "{} {}", name, version);
  }
  return join(phrases, ", ");
}

std::string settings_of(const Arm& arm) {
  // Programs tell series apart by this text, so its order is fixed. Paths are as the user wrote them.
  Strings parts = phrases_for(arm.conditions, &Shown::splits_history);
  parts.insert(parts.begin() + 2, arm.conditions.gpu.empty() ? "no GPU" : arm.conditions.gpu);
  if (!arm.spec.software.environment.empty()) parts.push_back("in " + arm.spec.software.environment.string());
  parts = concat({parts, values_of(arm.conditions.params), values_of(variables_to_set(arm))});
  for (const auto& library : arm.spec.work.preload) parts.push_back("preload " + library);
  for (const auto& module : arm.conditions.imports) parts.push_back("import " + module);
  if (!arm.conditions.arguments.empty()) parts.push_back("arguments " + shell_join(arm.conditions.arguments));
  if (!arm.spec.work.input.empty()) parts.push_back("input " + arm.spec.work.input.filename().string());
  return join(concat({parts, arm.conditions.counting}), ", ");
}

Variables variables_to_set(const Arm& arm) {
  Variables variables = arm.spec.work.env;
  for (const auto& [name, value] : arm.conditions.variables) {
    const bool of_the_machine = contains(value, "/") || name.ends_with("_VISIBLE_DEVICES") ||
                                name.ends_with("_VERSION") || name.ends_with("_ARCH_LIST");
    if (!of_the_machine) variables.emplace(name, value);
  }
  return variables;
}

std::vector<Strings> condition_rows(const Arm& arm) {
  const Workload& work = arm.spec.work;
  std::vector<Strings> rows{
      {"workload", work.command.empty() ? work.source.string() : shell_join(work.command)},
      {"base seed", std::to_string(arm.spec.schedule.seed.value_or(0))}};
  if (arm.stop == Stop::once) rows.pop_back();
  if (!work.serving.client.empty())
    rows.insert(rows.begin() + 1, {"client", one_line(client_line(work.serving), 1000)});
  // Of a job that was only inspected, the machine is not known.
  if (arm.stop == Stop::once && arm.conditions.cpus == 0) return rows;
  for_each_condition(arm.conditions, [&](const char*, const auto& value, const Shown& shown) {
    Strings values = shown.label.empty() ? Strings{} : values_of(value);
    if (values.empty() && !shown.otherwise.empty()) values = {std::string(shown.otherwise)};
    for (const auto& text : values) rows.push_back({std::string(shown.label), text});
  });
  return rows;
}

std::vector<Difference> differences(Conditions before, const Conditions& after) {
  // These nearly always differ. The packages say what differs between two environments.
  before.load = after.load;
  before.environment = after.environment;
  auto all = differences(values_by_label(before), values_by_label(after));
  std::ranges::stable_partition(all, [](const Difference& one) { return one.name.starts_with("driver"); });
  std::ranges::move(differences(before.packages, after.packages), std::back_inserter(all));
  return all;
}

std::vector<Difference> code_differences(const Arm& before, const Arm& after) {
  auto all = differences(before.details.code, after.details.code);
  std::erase_if(all, [&](const Difference& one) {
    return one.before.empty() || one.after.empty() ||
           package_of(one.name, after.conditions) != package_of(one.name, before.conditions);
  });
  std::ranges::stable_partition(all, [](const Difference& one) { return is_shared_library(one.name); });
  return all;
}

std::vector<Difference> library_differences(const Conditions& before, const Conditions& after) {
  if (before.libraries.empty() || after.libraries.empty()) return {};
  const auto by_name = [](const Conditions& own, const Conditions& other) {
    Variables names;
    for (const auto& library : own.libraries) {
      const std::string stem = parse_library_name(library.path).stem;
      // The same release in another environment is no difference. A file in no package goes by its path.
      const bool shared = contains(other.libraries, library);
      if (shared) continue;
      std::string& copies = names[stem.substr(0, stem.find(".cpython-"))];
      copies += (copies.empty() ? "" : ", ") + (library.package ? owner_text(library) : library.path);
      if (!library.package && !library.path.ends_with(library.version)) copies += " " + library.version;
    }
    return names;
  };
  auto all = differences(by_name(before, after), by_name(after, before));
  std::ranges::sort(all, {}, [](const Difference& one) {
    return std::tuple(!is_nvidia_library(one.name + ".so"), one.before.empty() || one.after.empty(),
                      !one.name.starts_with("lib"), one.name);
  });
  return all;
}

}  // namespace crashrate
