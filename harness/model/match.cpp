#include "model/match.h"

#include "base/error.h"
#include "base/signals.h"

namespace crashrate {
Match parse_match(std::string_view text) {
  const auto colon = text.find(':');
  if (colon == std::string_view::npos || colon + 1 == text.size())
    throw InputError("\"{}\" is not KIND:VALUE; write it like signal:SIGSEGV or text:\"double free\"", text);
  Match match{parse_choice<MatchKind>(text.substr(0, colon), "kind of match"),
              std::string(text.substr(colon + 1))};
  if (match.kind == MatchKind::outcome) {
    const auto outcome = parse_choice<Outcome>(match.value, "outcome");
    if (outcome == Outcome::passed || outcome == Outcome::not_run)
      throw InputError("{} cannot be the fault; try crashed, gpu_fault, hung, wrong_result, killed or failed",
                       match.value);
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

}  // namespace crashrate
