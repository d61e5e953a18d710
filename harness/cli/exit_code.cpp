#include "cli/exit_code.h"

#include "report/answer_text.h"

namespace crashrate {

ExitCode exit_code_of(const Run& run) {
  const auto with = [&](Verdict verdict) { return std::ranges::count(run.arms, verdict, verdict_of); };
  const auto skipped = with(Verdict::skipped);
  // A runner that loses its GPU part of the way through a case has skipped the rest of it.
  const bool any_not_run =
      std::ranges::any_of(run.arms, [](const Arm& arm) { return arm.tally.of(Role::not_run) > 0; });
  if ((skipped > 0 && skipped == std::ssize(run.arms)) || (run.plan.no_skips && (skipped > 0 || any_not_run)))
    return ExitCode::could_not_run;
  if (is_search(run))
    return answer_verdict(run) == "inconclusive" ? ExitCode::inconclusive : ExitCode::as_expected;
  if (std::ranges::any_of(run.arms, has_surprise)) return ExitCode::unexpected;
  return with(Verdict::inconclusive) > 0 ? ExitCode::inconclusive : ExitCode::as_expected;
}

}  // namespace crashrate
