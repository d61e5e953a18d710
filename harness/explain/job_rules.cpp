#include "explain/cause_rules.h"
#include "explain/ranks.h"

namespace crashrate {
namespace {

Cause lack_of_memory(Shortage shortage) {
  if (shortage == Shortage::gpu)
    return {CauseKind::out_of_memory, "The GPU ran out of memory.",
            "An allocation was refused. The line that asked last need not be the one that holds the most.",
            "Use smaller batches or shorter inputs, and see with nvidia-smi whether another process shares "
            "the GPU."};
  return {CauseKind::out_of_memory, "The host ran out of memory.",
          shortage == Shortage::host ? "An allocation was refused." : "A process was killed for lack of it.",
          "Give the job more memory, or use less, as with fewer loader workers. See whether its use grows "
          "with time."};
}

/// Such as "collective 12 (all_reduce) at train.py:88".
std::string call_text(const Collective& call, const CodePlace& place, bool with_sizes) {
  std::string text = call.operation + (with_sizes && !call.sizes.empty() ? ", " + call.sizes : "");
  if (call.number != 0)
    text = fmt::format("collective {}{}", call.number, text.empty() ? "" : " (" + text + ")");
  return (text.empty() ? "a collective" : text) +
         (place.line == 0 ? ""
                          : fmt::format(" at {}:{}", fs::path(place.file).filename().string(), place.line));
}

/// Such as "The log shows ranks 0 and 2 in collective 12".
std::string others_text(const RankFault& fault) {
  constexpr std::array sources{"The log shows", "torch's flight recorder shows", "The stacks show"};
  const bool has_call = fault.usual.number != 0 || fault.mistake != RankMistake::extra;
  return fmt::format(
      "{} {} {}", sources.at(static_cast<std::size_t>(fault.evidence)), ranks_text(fault.others),
      has_call ? "in " + call_text(fault.usual, fault.place, !fault.odd.operation.empty()) : "at their end");
}

Cause waited_for(const RankFault& fault, const std::string& odd) {
  std::string evidence = fmt::format("which {} never started", odd);
  if (fault.evidence == RankEvidence::stacks) evidence = fmt::format("and {} in no call to other ranks", odd);
  if (fault.mistake == RankMistake::silent) evidence = fmt::format("and no such report from {} alone", odd);
  const bool is_logged = fault.evidence == RankEvidence::log;
  return {
      CauseKind::rank_stalled,
      fmt::format("A rank did not join a collective, and the others {}.",
                  is_logged ? "timed out" : "waited for it"),
      fmt::format("{}, {}.", others_text(fault), evidence),
      is_logged
          ? fmt::format(
                "Find out what {} did meanwhile. It may have been stuck, slow, as in saving or loading, or "
                "on a path that skips the collective.",
                odd)
          : fmt::format("Find out what keeps {} there. If it is only slow, as in saving or loading, give the "
                        "job more time.",
                        odd)};
}

Cause wrong_call(const RankFault& fault, const std::string& odd) {
  Cause cause{
      CauseKind::rank_mismatch, "The ranks did not all make the same collective call.",
      fmt::format("{}, and {} in {}.", others_text(fault), odd, call_text(fault.odd, fault.odd_place, true)),
      "Look for a collective under a condition, or with a size, that depends on the rank or on its data."};
  if (fault.others.empty()) {
    cause.evidence = "The backend says so. The rank that noticed need not be the one that differs.";
  } else if (fault.mistake == RankMistake::left) {
    cause.what = "A rank left its group without joining a collective.";
    cause.evidence = fmt::format("{}, which {} never started.", others_text(fault), odd);
    cause.advice = "Look for an early return, or a loop that is shorter on one rank, as with fewer batches.";
  } else if (fault.mistake == RankMistake::skipped) {
    cause.what = "A rank skipped a collective, and went on to the next.";
  } else if (fault.mistake == RankMistake::extra) {
    cause.what = "A rank made a collective call that the others did not make.";
  } else if (fault.odd_place.line > 0 && fault.odd_place == fault.place &&
             fault.odd.operation == fault.usual.operation) {
    cause.what = "The ranks passed different sizes or types to one collective.";
  }
  return cause;
}

}  // namespace

std::optional<Cause> cause_in_job(const Ending& ending) {
  if (has_running_kernel(ending))
    return Cause{CauseKind::kernel_running, "Work on the GPU has not ended, and the host waits for it.",
                 "The GPU was not seen to get any further. The work may be endless, or only long.",
                 "Look in that kernel for a loop or a wait that its inputs keep from ending. If it is only "
                 "slow, give the job more time.",
                 true};
  if (const auto& fault = ending.rank_fault) {
    const std::string odd = ending.ranks.value_or(Ranks{}).empty() ? "another" : ranks_text(*ending.ranks);
    return is_stall(*fault) ? waited_for(*fault, odd) : wrong_call(*fault, odd);
  }
  if (ending.shortage != Shortage::none) return lack_of_memory(ending.shortage);
  return {};
}

}  // namespace crashrate
