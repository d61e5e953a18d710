#include "report/explanation.h"

#include <set>

#include "explain/frames.h"
#include "explain/gpu_mistake.h"
#include "explain/launches.h"
#include "explain/mechanism.h"
#include "report/rank_text.h"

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

std::string describe_call(const CodePlace& place) {
  if (place.file.empty()) return "at a place that is not known";
  if (place.line == 0 && !contains(place.file, ".ipynb")) return fmt::format("in {}", place.function);
  return "at " + describe(location_at(place));
}

std::string launch_phrase(const LaunchPlace& launch) {
  std::string text = describe_call(launch.place);
  if (!launch.backward_step.empty())
    text = fmt::format("by {} in the backward pass, whose forward is {}", launch.backward_step, text);
  if (!launch.is_captured) return text;
  return fmt::format(
      "in a graph that captured it {}{}", text,
      launch.graph_launch.file.empty() ? "" : " and was launched " + describe_call(launch.graph_launch));
}

/// Where on the GPU it happened; empty if nothing is known of that.
std::string device_phrase(const std::string& kernel, const Ending& ending) {
  const auto& suspects = ending.suspects;
  std::string text = "in work on the GPU";
  if (!kernel.empty())
    text = "in the kernel " + (contains(kernel, ".py:") ? "at " + kernel : one_line(plain_name(kernel), 120));
  if (ending.kernel_line.line > 0) text += " at " + to_string(ending.kernel_line);
  if (suspects.empty()) return kernel.empty() ? "" : text;
  if (suspects.size() == 1) return text + ", launched " + launch_phrase(suspects.front());
  constexpr std::size_t most_shown = 6;
  Strings places;
  for (const auto& launch : suspects) places.push_back(launch_phrase(launch));
  return fmt::format("{}, launched at one of {} places: {}", text, places.size(),
                     first_few(places, most_shown));
}

}  // namespace

Explanation explanation_of(const Arm& arm, const Group& group) {
  Explanation found{cause_of(arm, group), package_of(group.ending, arm.conditions),
                    location_of(group.ending, arm.conditions), kernel_of(group.ending)};
  if (is_on_gpu(group.ending)) found.noticed = where_noticed(group.ending, arm.conditions);
  if (const auto& known = arm.details.operator_at_fault; known && known->bug == group.ending.bug.id) {
    found.operator_at_fault = &*known;
    found.call = &known->call;
    if (is_users_python(known->call.file, {})) found.location = Location{known->call.file, known->call.line};
  }
  if (const auto& nan = group.ending.nan; nan && nan->call) found.call = &*nan->call;
  found.blame = blame_of(arm, group);
  found.diagnosis = diagnosis_of(arm, group);
  if (found.diagnosis != nullptr && found.kernel.empty()) found.kernel = found.diagnosis->kernel;
  if (found.diagnosis != nullptr && found.diagnosis->mistake)
    found.location = location_of(*found.diagnosis->mistake);
  return found;
}

bool was_only_noticed(const Explanation& explanation, const Ending& ending) {
  return ending.outcome == Outcome::gpu_fault || ending.is_secondhand ||
         (explanation.cause && explanation.cause->stack_is_victim);
}

std::string where_phrase(const Explanation& explanation, const Ending& ending) {
  const auto& place = is_on_gpu(ending) ? explanation.noticed : explanation.location;
  Strings parts;
  if (explanation.package) parts.push_back("in " + describe(*explanation.package));
  if (place && (place->line > 0 || place->test.empty()))
    parts.push_back((explanation.package ? "called from " : "at ") + describe(*place));
  if (place && !place->test.empty()) parts.push_back("during the test " + place->test);
  std::string text =
      (was_only_noticed(explanation, ending) && !parts.empty() ? "noticed " : "") + join(parts, ", ");
  const std::string device = device_phrase(explanation.kernel, ending);
  return device + (device.empty() || text.empty() ? "" : "; ") + text;
}

std::string where_sentence(const Explanation& explanation, const Ending& ending) {
  std::string text = where_phrase(explanation, ending);
  if (text.empty()) return "";
  text.front() = static_cast<char>(std::toupper(text.front()));
  return text + ".";
}

std::string operator_title(const OperatorAtFault& found) {
  const bool is_forwards_name = found.call.is_backward && !contains(found.call.name, "backward");
  return fmt::format("{}{}{}{}", found.call.name, is_forwards_name ? " in the backward pass" : "",
                     found.only_with.empty() ? "" : ", only with ", join(found.only_with, " and "));
}

std::string blame_sentence(const Explanation& explanation) {
  const auto& [party, evidence, package, line] = explanation.blame;
  if (package) return fmt::format("{}. {}", describe(*package), evidence);
  if (party == Party::user)
    return fmt::format("Your own code{}. {}", line ? ", at " + describe(*line) : "", evidence);
  if (evidence.empty())
    return explanation.package ? "Not known. Where it stopped does not show whose mistake it is." : "";
  return "Not known. " + evidence;
}

std::string advice_for(const Arm& arm, const Group& group, const Explanation& explanation) {
  if (explanation.diagnosis != nullptr && explanation.diagnosis->mistake) return explanation.cause->advice;
  if (const Diagnosis* rerun = explanation.diagnosis;
      rerun != nullptr && (rerun->culprit || rerun->line.line > 0)) {
    return explanation.blame.package ? fmt::format("Try the newest release of {}, or report it there.",
                                                   explanation.blame.package->name)
                                     : "Start from the code that the rerun names.";
  }
  if (const Diagnosis* rerun = explanation.diagnosis; rerun != nullptr && !rerun->obstacle.empty())
    return contains(rerun->obstacle, "debuginfo") ? "Use a newer valgrind, or compile with -gdwarf-4." : "";
  if (explanation.cause) {
    const bool was_tried =
        explanation.diagnosis != nullptr && explanation.cause->kind == CauseKind::heap_corruption;
    return was_tried ? "Valgrind runs one thread at a time, so see whether the crash needs several."
                     : explanation.cause->advice;
  }
  if (group.ending.outcome == Outcome::gpu_fault && explanation.kernel.empty() &&
      !arm.conditions.options.gpu_dump && !group.ending.was_dumped)
    return "--gpu-dump has the driver name the kernel the next time that it faults.";
  if (group.ending.suspects.size() > 1)
    return "With --env CUDA_LAUNCH_BLOCKING=1 only one launch is left, but that can hide a race.";
  if (group.ending.outcome == Outcome::crashed && has_second_caller(group.ending))
    return fmt::format(
        "Another thread was in {} at the same moment. See whether it stops with a lock around those calls.",
        entered_code(*culprit_of(group.ending)));
  return "";
}

Strings leading_explanation(const Arm& arm) {
  if (arm.groups.empty() || arm.groups.front().role != Role::fault) return {};
  const Explanation found = explanation_of(arm, arm.groups.front());
  Strings sentences{found.cause ? found.cause->what : "", ranks_sentence(arm.groups.front().ending),
                    where_sentence(found, arm.groups.front().ending),
                    found.blame.party == Party::unknown ? "" : "To blame: " + blame_sentence(found)};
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
    if (group.ending.phase == Phase::exit) {
      notes.insert("There are no Python frames, because Python was shutting down.");
    } else {
      notes.insert(fmt::format("There are no Python frames: {}.", process.python_problem));
    }
  }
  return {notes.begin(), notes.end()};
}

}  // namespace crashrate
