#include "model/match.h"

#include <map>

#include "base/error.h"
#include "base/signals.h"

namespace crashrate {
namespace {

bool holds(const Match& match, const Ending& ending, const Words& texts_seen) {
  const auto is_named = [&](const std::string& id) { return id.starts_with(match.value); };
  switch (match.kind) {
    case MatchKind::outcome:
      return name_of(ending.outcome) == match.value;
    case MatchKind::signal:
      return ending.signal != 0 && signal_name(ending.signal) == match.value;
    case MatchKind::signature:
      return is_named(ending.signature) || is_named(ending.former_signature);
    case MatchKind::bug:
      return is_named(ending.bug.id) || is_named(ending.bug.place) || is_named(ending.bug.exact) ||
             std::ranges::any_of(ending.bug.also, is_named);
    case MatchKind::frame: {
      const Thread* culprit = culprit_of(ending);
      return culprit != nullptr && std::ranges::any_of(culprit->frames, [&](const Frame& frame) {
               return contains(frame.function, match.value) || contains(module_of(frame), match.value);
             });
    }
    case MatchKind::text:
      return std::ranges::count(texts_seen, match.value) > 0;
  }
  return false;
}

}  // namespace

Match parse_match(std::string_view text) {
  const auto colon = text.find(':');
  if (colon == std::string_view::npos || colon + 1 == text.size()) {
    throw InputError("\"{}\" is not KIND:VALUE; write it like signal:SIGSEGV or text:\"double free\"", text);
  }
  Match match{parse_choice<MatchKind>(text.substr(0, colon), "kind of match"),
              std::string(text.substr(colon + 1))};
  if (match.kind == MatchKind::outcome) {
    const auto outcome = parse_choice<Outcome>(match.value, "outcome");
    if (outcome == Outcome::passed || outcome == Outcome::not_run) {
      throw InputError("{} cannot be the fault; try crashed, gpu_fault, hung, killed or failed", match.value);
    }
  } else if (match.kind == MatchKind::signal) {
    const auto signal = parse_signal(match.value);
    if (!signal) throw InputError("unknown signal \"{}\"; write it like SIGSEGV or 11", match.value);
    match.value = signal_name(*signal);
  } else if ((match.kind == MatchKind::signature || match.kind == MatchKind::bug) &&
             match.value.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw InputError("\"{}\" is not a {} id; `crashrate show` prints them", match.value, name_of(match.kind));
  }
  return match;
}

std::string to_string(const Match& match) {
  return fmt::format("{}:{}", name_of(match.kind), match.value);
}

bool needs_stack(const Match& match) {
  return match.kind == MatchKind::frame || match.kind == MatchKind::signature || match.kind == MatchKind::bug;
}

bool selects(std::span<const Match> matches, const TrialRecord& trial) {
  return std::ranges::any_of(endings_in(trial.ending), [&](const Ending* ending) {
    return selects(matches, *ending, trial.texts_seen);
  });
}

bool selects(std::span<const Match> matches, const Ending& ending, const Words& texts_seen) {
  std::map<MatchKind, bool> held;
  for (const auto& match : matches) held[match.kind] |= holds(match, ending, texts_seen);
  return !held.empty() && std::ranges::all_of(held, [](const auto& kind) { return kind.second; });
}

}  // namespace crashrate
