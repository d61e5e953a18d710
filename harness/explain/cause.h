#pragma once

#include "model/run.h"

// Why a trial ended as it did. A new cause is a name here and a rule in one of the *_rules.cpp.
namespace crashrate {

/// Where several fit, the first wins: one that explains the signs of another comes before it.
enum class CauseKind : std::uint8_t {
  sanitizer_report,
  crash_in_test_report,
  stack_overflow,
  two_openmp_runtimes,
  symbol_clash,
  incompatible_extension,
  fork_after_threads,
  thread_at_python_exit,
  thread_at_exit,
  python_used_after_exit,
  dead_callback,
  reference_count,
  gil_not_held,
  heap_corruption,
  mapped_file_cut_short,
  no_room_for_mapping,
  illegal_instruction,
  deliberate_trap,
  rust_panic,
  uncaught_exception,
  deadlock,
  endless_wait,
  stream_race,
  uninitialized_memory,
  out_of_memory,
  kernel_running,
  rank_mismatch,
  rank_stalled,
};
constexpr auto names(CauseKind /*tag*/) {
  return std::to_array<std::string_view>({"sanitizer-report",
                                          "crash-in-test-report",
                                          "stack-overflow",
                                          "two-openmp-runtimes",
                                          "symbol-clash",
                                          "incompatible-extension",
                                          "fork-after-threads",
                                          "thread-at-python-exit",
                                          "thread-at-exit",
                                          "python-used-after-exit",
                                          "dead-callback",
                                          "reference-count",
                                          "gil-not-held",
                                          "heap-corruption",
                                          "mapped-file-cut-short",
                                          "no-room-for-mapping",
                                          "illegal-instruction",
                                          "deliberate-trap",
                                          "rust-panic",
                                          "uncaught-exception",
                                          "deadlock",
                                          "endless-wait",
                                          "stream-race",
                                          "uninitialized-memory",
                                          "out-of-memory",
                                          "kernel-running",
                                          "rank-mismatch",
                                          "rank-stalled"});
}

struct Cause {
  CauseKind kind{};
  std::string what;      ///< A sentence that can stand alone.
  std::string evidence;  ///< The sentence that follows it.
  std::string advice;
  bool stack_is_victim = false;       ///< The damage was done earlier, by code that need not be on the stack.
  const Finding* conflict = nullptr;  ///< The one that is its evidence, if any.
  bool quotes_message = false;        ///< Its evidence has the ending's message.
};

/// Nothing unless the ending itself, or a conflict on its stack, is evidence of one.
std::optional<Cause> cause_of(const Ending& ending, const std::vector<Finding>& findings);

/// Not every crash of a bug shows its cause, so a group has that of the best evidence among its bug's groups.
std::optional<Cause> cause_of(const Arm& arm, const Group& group);

/// Whether one of the conflict's libraries is on the culprit's stack.
bool touches(const Finding& finding, const Ending& ending);

/// The arm's conflicts, those on the stack of a fault first; and what is merely unusual, as healthy processes
/// have it too.
struct SortedFindings {
  std::vector<Finding> on_stack;
  std::vector<Finding> elsewhere;
  std::vector<Finding> unusual;
};

SortedFindings sort_findings(const Arm& arm);

}  // namespace crashrate
