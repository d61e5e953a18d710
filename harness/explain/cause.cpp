#include "explain/cause.h"

#include <set>

#include "explain/cause_rules.h"
#include "explain/frames.h"
#include "explain/gpu_mistake.h"

namespace crashrate {
namespace {

/// Wheels each bring their own copy of one OpenMP runtime, and those work side by side.
bool is_common(const Finding& finding) {
  std::set<std::string> stems;
  for (const auto& library : finding.libraries) stems.insert(parse_library_name(library.path).stem);
  return stems.size() == 1 && finding.kind == Conflict::two_openmp_runtimes;
}

}  // namespace

std::string short_name(const Frame& frame) {
  return frame.function.empty() ? module_of(frame) : one_line(plain_name(frame.function), 80);
}

/// " in duckdb::Query", or nothing.
std::string in_own_code(const Thread& thread) {
  const auto own = own_frames(thread.frames);
  return own.empty() ? "" : " in " + short_name(own.front());
}

std::optional<Cause> cause_of(const Ending& ending, const std::vector<Finding>& findings) {
  auto best = cause_in_job(ending);
  // A rank that is late may be in a deadlock of its own. One that waits for the others is not.
  const bool may_be_own = !best || (best->kind == CauseKind::rank_stalled && ending.outcome == Outcome::hung);
  if (!may_be_own || (ending.is_secondhand && !ending.places.empty())) return best;
  // How the host dies of a device fault says nothing of the kernel.
  if (ending.outcome != Outcome::crashed && ending.outcome != Outcome::hung &&
      ending.outcome != Outcome::failed)
    return std::nullopt;
  const Thread* culprit = culprit_of(ending);
  const Facts facts{ending, culprit == nullptr ? nullptr : &ending.processes.front(), culprit, findings};
  for (const auto& rules : {crash_rules(), python_rules(), hang_rules()}) {
    for (const auto& rule : rules) {
      if (auto cause = rule(facts); cause && (!best || cause->kind < best->kind)) best = std::move(cause);
    }
  }
  return best;
}

std::optional<Cause> cause_of(const Arm& arm, const Group& group) {
  if (const Diagnosis* found = diagnosis_of(arm, group); found != nullptr && found->mistake)
    return cause_of(*found->mistake);
  auto best = cause_of(group.ending, arm.details.findings);
  const bool is_victim = best && best->stack_is_victim;
  for (const auto& other : arm.groups) {
    if (&other == &group || other.bug != group.bug || other.ending.outcome != group.ending.outcome) continue;
    auto theirs = cause_of(other.ending, arm.details.findings);
    if (!theirs || (best && best->kind <= theirs->kind)) continue;
    theirs->evidence += fmt::format(" That was seen in trial {}.", other.first_trial);
    // A stack that only noticed the damage is no more to blame once another trial shows what did it.
    theirs->stack_is_victim = theirs->stack_is_victim || is_victim;
    theirs->quotes_message = theirs->quotes_message && other.ending.message == group.ending.message;
    best = theirs;
  }
  return best;
}

bool touches(const Finding& finding, const Ending& ending) {
  const Thread* culprit = culprit_of(ending);
  return culprit != nullptr && std::ranges::any_of(culprit->frames, [&](const Frame& frame) {
           return contains(finding.libraries, frame.path, &Library::path);
         });
}

SortedFindings sort_findings(const Arm& arm) {
  SortedFindings sorted;
  for (const auto& finding : arm.details.findings) {
    const bool common = is_common(finding);
    const bool on_stack = std::ranges::any_of(arm.groups, [&](const Group& group) {
      return touches(finding, group.ending) && !(common && cause_of(arm, group));
    });
    auto& rest = common ? sorted.unusual : sorted.elsewhere;
    (on_stack ? sorted.on_stack : rest).push_back(finding);
  }
  return sorted;
}

}  // namespace crashrate
