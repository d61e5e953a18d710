#include "explain/role.h"

#include <algorithm>

#include "base/signals.h"
#include "explain/bug.h"

namespace crashrate {
namespace {

bool holds(const Match& match, const Ending& ending, const Strings& texts_seen) {
  switch (match.kind) {
    case MatchKind::outcome:
      return name_of(ending.outcome) == match.value;
    case MatchKind::signal:
      return ending.signal != 0 && signal_name(ending.signal) == match.value;
    case MatchKind::signature:
      return ending.signature.starts_with(match.value);
    case MatchKind::bug:
      return is_bug(ending.bug, match);
    case MatchKind::frame: {
      const Thread* culprit = culprit_of(ending);
      return culprit != nullptr && std::ranges::any_of(culprit->frames, [&](const Frame& frame) {
               return contains(frame.function, match.value) || contains(module_of(frame), match.value);
             });
    }
    case MatchKind::exception:
      return ending.exception == match.value || ending.exception.ends_with("." + match.value) ||
             ending.exception.ends_with("::" + match.value);
    case MatchKind::text:
      return contains(texts_seen, match.value);
  }
  return false;
}

/// One that says that something is missing shows only that the call was never made, and a SystemError is a
/// bug itself.
bool is_refused_at(const SourceLine& line, const Ending& ending) {
  const auto frame = std::ranges::find_if(ending.printed_python, [&](const CodePlace& one) {
    return fs::path(one.file).filename() == line.file;
  });
  return ending.outcome == Outcome::failed && frame != ending.printed_python.end() &&
         frame->line == line.line && !ending.exception.empty() &&
         !contains(Strings{"AttributeError", "FileNotFoundError", "ImportError", "KeyError",
                           "ModuleNotFoundError", "NameError", "OSError", "SyntaxError", "SystemError"},
                   ending.exception);
}

Role role_of(const Ending& ending, const Strings& texts_seen, const Case& spec) {
  const Counting& counting = spec.counting;
  if (ending.outcome == Outcome::not_run) return Role::not_run;
  if (counting.match.empty() ? is_fault(ending.outcome) : selects(counting.match, ending, texts_seen))
    return Role::fault;
  if (ending.outcome == Outcome::passed || is_refused_at(counting.suspect_line, ending)) return Role::clean;
  const auto allows = [&](const Match& match) { return selects({&match, 1}, ending, texts_seen); };
  return std::ranges::any_of(counting.allow, allows) ? Role::allowed : Role::other;
}

}  // namespace

bool selects(std::span<const Match> matches, const TrialRecord& trial) {
  return std::ranges::any_of(endings_in(trial.ending), [&](const Ending* ending) {
    return selects(matches, *ending, trial.texts_seen);
  });
}

bool selects(std::span<const Match> matches, const Ending& ending, const Strings& texts_seen) {
  std::map<MatchKind, bool> held;
  for (const auto& match : matches) held[match.kind] |= holds(match, ending, texts_seen);
  return !held.empty() && std::ranges::all_of(held, [](const auto& kind) { return kind.second; });
}

Role role_of(const TrialRecord& trial, const Case& spec) {
  for (const auto& crash : trial.ending.later) {
    if (role_of(crash, trial.texts_seen, spec) == Role::fault) return Role::fault;
  }
  return role_of(trial.ending, trial.texts_seen, spec);
}

std::vector<Group> groups_in(const TrialRecord& trial, Role role, const Case& spec) {
  std::vector<Group> groups;
  for (const Ending* ending : role == Role::clean ? std::vector<const Ending*>{} : endings_in(trial.ending)) {
    const Role own = trial.ending.later.empty() ? role : role_of(*ending, trial.texts_seen, spec);
    groups.push_back({own, 1, trial.request.number, *ending});
    groups.back().ending.later.clear();
    groups.back().ending.used.reset();
  }
  return groups;
}

}  // namespace crashrate
