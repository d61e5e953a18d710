#include "report/text.h"

#include <fmt/ranges.h>

#include "model/signals.h"
#include "report/phrases.h"

namespace crashrate {
namespace {

constexpr std::size_t page_width = 100;

std::string role_note(const Arm& arm, const Group& group) {
  if (group.role == Role::not_run) return ", left out of the rates";
  if (group.role == Role::allowed) return ", which the case allows";
  return group.role == Role::other && !arm.spec.match.empty() ? ", which does not match" : "";
}

std::string group_text(const Arm& arm, const Group& group) {
  std::string text =
      fmt::format("  {:>4}  {}{} (first in trial {})\n", group.count, describe(group.ending, arm.conditions),
                  role_note(arm, group), group.first_trial);
  if (!group.ending.message.empty()) text += fmt::format("        {}\n", one_line(group.ending.message, 200));
  return text;
}

std::string arm_text(const Arm& arm, double confidence) {
  std::string text = one_line(label(arm.spec), page_width) + "\n" + wrap("  " + headline(arm, confidence), 2);
  if (verdict_of(arm) == Verdict::skipped) return text;
  for (const auto& group : arm.groups) text += group_text(arm, group);
  for (const auto& note : caveats(arm)) text += wrap("  " + note, 2);
  return text + wrap(fmt::format("  Conditions: {}.", describe(arm.conditions)), 4);
}

std::string totals_line(const Run& run) {
  std::map<Verdict, Words> labels;
  for (const auto& arm : run.arms) labels[verdict_of(arm)].push_back(label(arm.spec));
  Words parts;
  for (const auto& [verdict, arms] : labels) {
    const std::string_view word = verdict == Verdict::faults ? "with faults" : name_of(verdict);
    parts.push_back(fmt::format("{} {}", arms.size(), word));
    if (verdict != Verdict::clean) parts.back() += fmt::format(" ({})", fmt::join(arms, ", "));
  }
  return wrap(fmt::format("{}: {}.", counted(std::ssize(run.arms), "case"), fmt::join(parts, "; ")), 2);
}

}  // namespace

std::string wrap(std::string_view paragraph, std::size_t indent) {
  std::string text;
  for (std::size_t room = page_width; paragraph.size() > room; room = page_width - indent) {
    auto cut = paragraph.rfind(' ', room);
    if (cut == std::string_view::npos || cut <= indent) cut = paragraph.find(' ', room);
    if (cut == std::string_view::npos) break;
    text += fmt::format("{}\n{:{}}", paragraph.substr(0, cut), "", indent);
    paragraph.remove_prefix(cut + 1);
  }
  return text.append(paragraph).append("\n");
}

std::string run_text(const Run& run) {
  Words blocks;
  for (const auto& arm : run.arms) blocks.push_back(arm_text(arm, run.confidence));
  if (run.arms.size() > 1) blocks.push_back(totals_line(run));
  return fmt::format("{}", fmt::join(blocks, "\n"));
}

std::string conditions_text(const Arm& arm) {
  const Conditions& conditions = arm.conditions;
  std::string text = fmt::format("{}: conditions {}\n", label(arm.spec), id_of(conditions));
  const auto add = [&](std::string_view name, const std::string& value) {
    if (!value.empty()) text += fmt::format("  {:<13} {}\n", name, value);
  };
  add("at a time", std::to_string(conditions.jobs));
  add("timeout", format_duration(conditions.timeout));
  add("base seed", std::to_string(arm.spec.seed.value_or(0)));
  add("GPU", conditions.gpus == 0 ? "none" : fmt::format("{} x {}", conditions.gpus, conditions.gpu));
  add("driver", conditions.driver);
  add("CPU",
      fmt::format("{} x {}, load {:.2f} at the start", conditions.cpus, conditions.cpu, conditions.load));
  add("kernel", conditions.kernel);
  add("environment", conditions.environment);
  add("workload", arm.spec.command.empty() ? arm.spec.source.string() : shell_join(arm.spec.command));
  for (const auto& [name, version] : conditions.built_with) add(name, version);
  for (const auto& [name, value] : conditions.params) add("parameter", fmt::format("{}={}", name, value));
  for (const auto& [name, value] : conditions.variables) add("variable", fmt::format("{}={}", name, value));
  for (const auto& library : conditions.preload) add("preload", library);
  return text;
}

std::string trial_text(const Arm& arm, const TrialRecord& trial) {
  std::string text =
      fmt::format("{}, trial {}: {} after {} (seed {}{})\n", label(arm.spec), trial.request.number,
                  describe(trial.ending, arm.conditions), format_duration(trial.duration), trial.request.seed,
                  trial.gpu.empty() ? "" : ", GPU " + trial.gpu);
  if (!trial.ending.message.empty()) text += fmt::format("  {}\n", trial.ending.message);
  if (trial.output.head.empty()) return text + "\nIt printed nothing.\n";
  text += "\nOutput:\n" + joined(trial.output);
  return text.ends_with('\n') ? text : text + "\n";
}

std::string trial_heading() {
  return "  trial  outcome    signal      time        seed  signature\n";
}

std::string trial_line(const TrialRecord& trial, bool counted) {
  const Ending& ending = trial.ending;
  const std::string line = fmt::format(
      "{:>7}  {:<9}  {:<7}  {:>7}  {:>10}  {:<12}  {}", trial.request.number, name_of(ending.outcome),
      ending.signal == 0 ? "" : signal_name(ending.signal), format_duration(trial.duration),
      trial.request.seed, ending.signature, counted ? "" : "not counted");
  return line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
}

}  // namespace crashrate
