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
          shortage == Shortage::host ? "An allocation was refused."
                                     : "The log reports that a process was killed for lack of it.",
          "Give the job more memory, or use less, as with fewer loader workers. See whether its use grows "
          "with time."};
}

/// Such as "collective 12 (ALLREDUCE)".
std::string collective_text(const Collective& call, bool with_sizes) {
  const std::string what = call.operation + (with_sizes && !call.sizes.empty() ? ", " + call.sizes : "");
  return (call.number == 0 ? "a collective" : fmt::format("collective {}", call.number)) +
         (what.empty() ? "" : " (" + what + ")");
}

Cause out_of_step(const RankFault& fault, const Ranks& ranks) {
  const bool is_mismatch = fault.mistake == RankMistake::mismatch;
  const std::string others = fmt::format(
      "The log shows {} in {}{}", ranks_text(fault.others), collective_text(fault.usual, is_mismatch),
      fault.place.line == 0 ? "" : fmt::format(" at {}:{}", fault.place.file, fault.place.line));
  if (is_mismatch)
    return {
        CauseKind::rank_mismatch, "The ranks did not all make the same collective call.",
        fault.others.empty()
            ? "The backend says so. The rank that noticed need not be the one that differs."
            : fmt::format("{}, and {} in {}.", others, ranks.empty() ? "another" : ranks_text(ranks),
                          collective_text(fault.odd, true)),
        "Look for a collective under a condition, or with a size, that depends on the rank or on its data."};
  return {
      CauseKind::rank_stalled, "A rank did not join a collective, and the others timed out.",
      fmt::format("{}, {}.", others,
                  fault.mistake == RankMistake::absent
                      ? fmt::format("which {} never started", ranks_text(ranks))
                      : fmt::format("and no such report from {} alone", ranks_text(ranks))),
      fmt::format("Find out what {} did meanwhile. It may have been stuck, slow, as in saving or loading, or "
                  "on a path that skips the collective.",
                  ranks_text(ranks))};
}

}  // namespace

std::optional<Cause> cause_in_job(const Ending& ending) {
  if (ending.rank_fault) return out_of_step(*ending.rank_fault, ending.ranks.value_or(Ranks{}));
  if (ending.shortage != Shortage::none) return lack_of_memory(ending.shortage);
  return {};
}

}  // namespace crashrate
