#include "report/explanation.h"

#include <set>

#include "explain/frames.h"
#include "explain/mechanism.h"

namespace crashrate {
namespace {

std::string describe(const InstalledPackage& package) {
  return package.name + " " + package.version;
}

std::string describe(const Location& place) {
  if (place.line == 0)
    return place.cell > 0 ? fmt::format("code cell {} in {}", place.cell, place.file) : place.file;
  if (place.cell > 0) return fmt::format("line {} of code cell {} in {}", place.line, place.cell, place.file);
  return place.file == "<string>" ? fmt::format("line {} of the text after -c", place.line)
                                  : fmt::format("{}:{}", place.file, place.line);
}

}  // namespace

Explanation explanation_of(const Arm& arm, const Group& group) {
  Explanation found{cause_of(arm, group), package_of(group.ending, arm.conditions),
                    location_of(group.ending, arm.conditions), group.ending.kernel};
  const auto& diagnosis = arm.details.diagnosis;
  if (!diagnosis || diagnosis->bug != group.bug) return found;
  found.diagnosis = &*diagnosis;
  if (found.kernel.empty()) found.kernel = diagnosis->kernel;
  if (diagnosis->culprit) found.diagnosed_package = package_of(diagnosis->culprit->path, arm.conditions);
  return found;
}

bool was_only_noticed(const Explanation& explanation, const Ending& ending) {
  return ending.outcome == Outcome::gpu_fault || (explanation.cause && explanation.cause->stack_is_victim);
}

std::string where_phrase(const Explanation& explanation, const Ending& ending) {
  const auto& place = explanation.location;
  Strings parts;
  if (explanation.package) parts.push_back("in " + describe(*explanation.package));
  if (place && (place->line > 0 || place->test.empty()))
    parts.push_back((explanation.package ? "called from " : "at ") + describe(*place));
  if (place && !place->test.empty()) parts.push_back("during the test " + place->test);
  std::string text =
      (was_only_noticed(explanation, ending) && !parts.empty() ? "noticed " : "") + join(parts, ", ");
  const std::string& kernel = explanation.kernel;
  if (kernel.empty()) return text;
  const std::string name = contains(kernel, ".py:") ? "at " + kernel : one_line(plain_name(kernel), 120);
  return fmt::format("in the kernel {}{}{}", name, text.empty() ? "" : "; ", text);
}

std::string where_sentence(const Explanation& explanation, const Ending& ending) {
  std::string text = where_phrase(explanation, ending);
  if (text.empty()) return "";
  text.front() = static_cast<char>(std::toupper(text.front()));
  return text + ".";
}

std::string advice_for(const Arm& arm, const Group& group, const Explanation& explanation) {
  if (explanation.diagnosis != nullptr && explanation.diagnosis->culprit) {
    const auto& package = explanation.diagnosed_package;
    return package ? fmt::format(
                         "The code that valgrind names is in {}. Unless your code gave it bad sizes or "
                         "pointers, try its newest release, or report it there.",
                         describe(*package))
                   : "Start from the code that valgrind names.";
  }
  if (explanation.cause) {
    const bool was_tried =
        explanation.diagnosis != nullptr && explanation.cause->kind == CauseKind::heap_corruption;
    return was_tried ? "Valgrind runs one thread at a time, so see whether the crash needs several."
                     : explanation.cause->advice;
  }
  if (group.ending.outcome == Outcome::gpu_fault && explanation.kernel.empty() &&
      !arm.conditions.options.gpu_dump && !group.ending.was_dumped)
    return "--gpu-dump has the driver name the kernel the next time that it faults.";
  if (group.ending.outcome == Outcome::crashed && has_second_caller(group.ending))
    return fmt::format(
        "Another thread was in {} at the same moment. See whether it stops with a lock around those calls.",
        entered_code(*culprit_of(group.ending)));
  return "";
}

Strings leading_explanation(const Arm& arm) {
  if (arm.groups.empty() || arm.groups.front().role != Role::fault) return {};
  const Explanation found = explanation_of(arm, arm.groups.front());
  Strings sentences{found.cause ? found.cause->what : "", where_sentence(found, arm.groups.front().ending)};
  std::erase(sentences, "");
  return sentences;
}

Strings missing_python_notes(const Arm& arm) {
  std::set<std::string> notes;
  for (const auto& group : arm.groups) {
    const Thread* culprit = culprit_of(group.ending);
    if (culprit == nullptr || !group.ending.printed_python.empty() ||
        std::ranges::none_of(culprit->frames, runs_python_code))
      continue;
    const Process& process = group.ending.processes.front();
    if (!process.python.empty()) continue;
    if (group.ending.phase == Phase::exit && !process.lacks_py_spy) {
      notes.insert("There are no Python frames, because Python was shutting down.");
    } else {
      notes.insert(fmt::format("There are no Python frames: {}.", process.python_problem));
    }
  }
  return {notes.begin(), notes.end()};
}

}  // namespace crashrate
