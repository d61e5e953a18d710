#include "report/phrases.h"

#include <cmath>
#include <csignal>
#include <set>

#include "base/signals.h"
#include "explain/frames.h"
#include "report/explanation.h"
#include "report/stack_text.h"

namespace crashrate {
namespace {

std::string signal_phrase(const Ending& ending) {
  if (!ending.sanitizer.empty()) return "a sanitizer's report";
  const std::string name = signal_name(ending.signal);
  if (ending.observed == Observed::exit_code && ending.final_signal == 0)
    return fmt::format("exit code {} ({})", 128 + ending.signal, name);
  return ending.final_signal == 0
             ? name
             : fmt::format("{}, which a handler turned into {},", name, signal_name(ending.final_signal));
}

std::string phase_phrase(const Ending& ending) {
  constexpr std::array phrases{" while loading", " while running", " at exit"};
  return ending.phase ? phrases.at(static_cast<std::size_t>(*ending.phase)) : "";
}

std::string standstill_phrase(const Ending& ending) {
  const Thread* culprit = culprit_of(ending);
  // A wait for the GPU, or for other ranks, spins.
  if (culprit == nullptr || !ending.places.empty() || has_running_kernel(ending)) return "made no progress";
  return culprit->running ? "was busy in one place, so it is slow there or loops without end"
                          : "was blocked at every look";
}

std::string matched_by(const Case& spec) {
  Strings matches;
  for (const auto& match : spec.counting.match) matches.push_back(to_string(match));
  return join(matches, " ");
}

/// The outcomes of the arm's faults, each with its signal if it is a crash.
std::set<std::pair<Outcome, int>> ways_of(const Arm& arm) {
  std::set<std::pair<Outcome, int>> ways;
  for (const auto& group : arm.groups) {
    const Outcome outcome = group.ending.outcome;
    if (group.role == Role::fault)
      ways.emplace(outcome, outcome == Outcome::crashed ? group.ending.signal : 0);
  }
  if (arm.groups.empty() && arm.tally.exit_139() == arm.faults()) ways = {{Outcome::crashed, SIGSEGV}};
  return ways;
}

/// "Crashed with SIGABRT", where all of its faults are alike.
std::string how_it_faults(const std::set<std::pair<Outcome, int>>& ways) {
  if (ways.empty() || ways.begin()->first != ways.rbegin()->first) return "Faulted";
  const auto [outcome, signal] = *ways.begin();
  if (outcome == Outcome::hung) return "Hung";
  if (outcome == Outcome::wrong_result) return "Gave a wrong result";
  if (outcome != Outcome::crashed) return outcome == Outcome::gpu_fault ? "Faulted on the GPU" : "Faulted";
  if (ways.size() > 1) return "Crashed";
  if (signal == 0) return "Crashed with a sanitizer's report";
  return fmt::format("Crashed with {}{}", signal_name(signal), signal == SIGSEGV ? " (exit 139)" : "");
}

std::string faults_sentence(const Arm& arm, double confidence) {
  const Tally& tally = arm.tally;
  const std::int64_t faults = tally.of(Role::fault);
  const std::string rate = describe(estimate(arm, faults, confidence), confidence);
  const auto ways = ways_of(arm);
  std::string first =
      fmt::format("{} in {}{}.", how_it_faults(ways), rate,
                  arm.spec.counting.match.empty() ? "" : ", counting only " + matched_by(arm.spec));
  if (ways == std::set{std::pair(Outcome::crashed, SIGSEGV)} && tally.exit_139() == faults) return first;
  if (tally.exit_139() == 0) return first + " No segfaults (exit 139).";
  return fmt::format("{} Segfaults (exit 139): {} ({}).", first, tally.exit_139(),
                     range_text(estimate(arm, tally.exit_139(), confidence).interval));
}

std::string clean_sentence(const Arm& arm, double confidence) {
  const std::int64_t passed = arm.tally.of(Role::clean);
  const std::string bound = percent(clean_bound(arm, confidence));
  const std::string fault =
      arm.spec.counting.match.empty() ? "fault" : fmt::format("fault ({})", matched_by(arm.spec));
  const std::int64_t trials = arm.tally.trials();
  if (passed == trials)
    return fmt::format("No {} in {}. The rate could still be as high as {} ({} confidence).", fault,
                       counted(trials, "trial"), bound, exact_percent(confidence));
  if (passed == 0)
    return fmt::format("None of {} passed, so this says nothing of the {}.", counted(trials, "trial"), fault);
  return fmt::format(
      "{} of {} ended badly, though not with the {}. The {} that passed still allow a rate as high as {} ({} "
      "confidence).",
      trials - passed, counted(trials, "trial"), fault, passed, bound, exact_percent(confidence));
}

std::string result_sentence(const Arm& arm, double confidence) {
  const Verdict verdict = verdict_of(arm);
  if (arm.stop == Stop::once)
    return arm.groups.empty() ? "No fault was seen."
                              : fmt::format("It {}{}. That is one occurrence, and gives no rate.",
                                            arm.tally.of(Outcome::killed) > 0 ? "was " : "",
                                            describe(arm.groups.front().ending, arm.conditions));
  if (is_unchecked(arm) && verdict == Verdict::inconclusive)
    return fmt::format("Inconclusive: {}.", arm.details.usual_output->problem);
  if (arm.tally.trials() == 0) return "Inconclusive: there is no trial to count.";
  if (verdict == Verdict::faults) return faults_sentence(arm, confidence);
  if (faulted_untraced(arm)) return "While traced: " + clean_sentence(arm, confidence);
  return (verdict == Verdict::inconclusive ? "Inconclusive. " : "") + clean_sentence(arm, confidence);
}

std::string gate_sentence(const Arm& arm) {
  const auto& [verdict, signature] = arm.details.ruling;
  const auto& [kind, rate, other_rate] = arm.spec.schedule.gate.value();
  const bool has_both = kind == GateKind::tolerate && other_rate > 0;
  const std::string gate = fmt::format("The gate (--{} {}{})", name_of(kind), exact_percent(rate),
                                       has_both ? ", --max-rate " + exact_percent(other_rate) : "");
  const std::string limit = exact_percent(rate);
  const std::string usual = exact_percent(rate / 5);
  if (verdict == Status::passed && kind == GateKind::max_rate)
    return gate + (other_rate > 0 ? " passed: the known bug is set aside, and any other is rarer than that."
                                  : " passed: the rate is below that.");
  if (verdict == Status::passed)
    return fmt::format("{} passed: the rate looks more like {} than {}{}.", gate, usual, limit,
                       has_both ? ", and no other bug showed" : "");
  if (verdict == Status::inconclusive)
    return gate + " is inconclusive: it needs more trials that pass or are the fault.";
  if (!signature.empty())
    return fmt::format("{} failed: the signature {} is new, and is no known bug.", gate, signature);
  if (const auto& bare = arm.details.untraced; bare) return gate + " failed on the trials without tracing.";
  if (kind == GateKind::max_rate) return gate + " failed: it allows no fault.";
  return fmt::format("{} failed: the rate looks more like {} than {}.", gate, limit, usual);
}

std::string untraced_sentence(const Arm& arm, const UntracedCheck& bare) {
  std::string text = fmt::format("Without tracing, {} of {} faulted; those are counted apart.", bare.faults,
                                 counted(bare.trials, "extra trial"));
  if (bare.differs) text += " The two rates differ, so tracing changes this crash.";
  if (bare.faults > 0 && (bare.differs || arm.faults() == 0))
    text += fmt::format(" `show {}` has them, and --trace off measures that rate.", bare.run);
  return text;
}

/// How much a wrong result must be off to be seen.
Strings usual_output_sentences(const Arm& arm) {
  const auto& usual = arm.details.usual_output;
  if (is_unchecked(arm) && verdict_of(arm) != Verdict::inconclusive)
    return {fmt::format("Its output was not checked: {}.", usual->problem)};
  if (!usual || is_unchecked(arm)) return {};
  double widest = 0;
  std::int64_t unchecked = 0;
  for (const auto& [text, values, allowed] : usual->lines) {
    for (std::size_t slot = 0; slot < std::min(values.size(), allowed.size()); ++slot) {
      unchecked += allowed[slot] < 0 ? 1 : 0;
      if (values[slot] != 0) widest = std::max(widest, allowed[slot] / std::abs(values[slot]));
    }
  }
  Strings sentences{fmt::format(
      "The usual output, {}, is from {}; {}.", counted(std::ssize(usual->lines), "line"),
      counted(usual->trials, "plain trial"),
      widest == 0 ? "any change in it counts"
                  : fmt::format("its numbers may be off by up to {:.{}f}%", 100 * widest,
                                std::max(0, 1 - static_cast<int>(std::floor(std::log10(100 * widest))))))};
  if (unchecked > 0)
    add_to(sentences, "Plain trials drift too far apart to check {}.", counted(unchecked, "later number"));
  if (std::ranges::any_of(usual->lines,
                          [](const UsualLine& line) { return line.text.starts_with(unchecked_lines_mark); }))
    sentences.emplace_back("So many lines match that those in the middle are only counted.");
  return sentences;
}

/// Test suites crash children on purpose, to see how they die.
bool only_descendants_crashed(const Arm& arm) {
  return verdict_of(arm) == Verdict::faults && std::ranges::all_of(arm.groups, [](const Group& group) {
           return group.role != Role::fault ||
                  (group.ending.observed == Observed::descendant && group.ending.exit_code == 0);
         });
}

/// What the case expected of these trials, if that is anything but passing.
Strings expectation_sentences(const Arm& arm) {
  if (verdict_of(arm) == Verdict::skipped) return {};
  if (arm.spec.schedule.gate) {
    const auto set_aside = arm.tally.finished() - arm.faults() - arm.tally.of(Role::clean);
    if (set_aside == 0) return {gate_sentence(arm)};
    // This comes first, since it may be why a case whose gate passed has failed.
    return {fmt::format("The gate set aside {} that neither passed nor showed the fault{}.",
                        counted(set_aside, "trial"),
                        arm.tally.of(Role::other) > 0 ? ", which the case does not expect" : ""),
            gate_sentence(arm)};
  }

  if (const auto& signature = arm.details.ruling.signature; !signature.empty())
    return {fmt::format(
        "This is a known crash, but the signature {} is not among those that are known; a `match` "
        "can accept it.",
        signature)};
  if (!is_known_crash(arm.spec) || arm.tally.trials() == 0) return {};
  return {fmt::format("This is a known crash, which {}{}.",
                      arm.faults() > 0 ? "showed as expected" : "did not show",
                      has_surprise(arm) ? ", but some trials ended in a way that is not expected" : "")};
}

}  // namespace

std::string describe(const Ending& ending, const Conditions& conditions) {
  switch (ending.outcome) {
    case Outcome::not_run:
      return "did not reach the workload";
    case Outcome::gpu_fault:
      return "faulted on the GPU" + (ending.cuda_error.empty() ? "" : " with " + ending.cuda_error);
    case Outcome::crashed:
      return fmt::format("crashed with {}{}{}{}", signal_phrase(ending),
                         ending.stack_overflow ? " from a stack overflow" : "", phase_phrase(ending),
                         ending.observed == Observed::tracer ? ", though another thread's exit won" : "");
    case Outcome::hung:
      if (ending.observed == Observed::log) return "hung";
      if (ending.observed == Observed::core) return "stood here when its core was taken";
      if (ending.observed == Observed::live) return standstill_phrase(ending);
      return fmt::format("hung{} until {}the timeout of {}", phase_phrase(ending),
                         conditions.options.provoke.empty() ? "" : "twice ",
                         format_duration(conditions.options.timeout));
    case Outcome::wrong_result:
      return ending.nan ? "made a NaN" : "printed a wrong result";
    case Outcome::killed:
      return "killed by " + signal_phrase(ending);
    case Outcome::failed:
      if (ending.observed == Observed::log && !ending.exit_code) return "failed";
      return fmt::format("failed with exit code {}", ending.exit_code.value_or(1));
    case Outcome::passed:
      break;
  }
  if (ending.observed == Observed::live) return "was still moving";
  return ending.observed == Observed::log && !ending.exit_code ? "shows no failure" : "passed";
}

std::string describe(const Estimate& estimate, double confidence) {
  return fmt::format("{} of {} ({}{} interval {})", estimate.count.k, counted(estimate.count.n, "trial"),
                     estimate.rate ? percent(*estimate.rate) + ", " : "", exact_percent(confidence),
                     range_text(estimate.interval));
}

std::string describe(const Library& library) {
  const std::string owner = library.package ? "from " + owner_text(library) : "in no package";
  const bool version_is_plain = library.version.empty() || library.path.ends_with(library.version) ||
                                (library.package && contains(library.package->version, library.version));
  return fmt::format("{}, {}{}", library.path, version_is_plain ? "" : library.version + ", ", owner);
}

std::string describe(const Revision& revision) {
  return fmt::format("commit {:.10}{}", revision.hash, revision.dirty ? " with uncommitted changes" : "");
}

Strings onset_sentences(const Arm& arm) {
  const auto& onset = arm.details.onset;
  if (!onset) return {};
  const auto place = [](const std::optional<Revision>& revision, const std::string& run) {
    return revision ? fmt::format("at {} (run {})", describe(*revision), run) : "in the run " + run;
  };
  Strings sentences{fmt::format("It last passed {}, and first failed {}.",
                                place(onset->green, onset->green_run), place(onset->red, onset->red_run))};
  if (!onset->differing.empty())
    add_to(sentences, "These also differ between the two: {}.", first_few(onset->differing, 6));
  return sentences;
}

Strings cut_sentences(const Arm& arm) {
  const auto& cut = arm.details.cut;
  if (!cut) return {};
  const Explanation found = explanation_of(arm, {.ending = cut->ending});
  const Strings stack = stack_summary(cut->ending, 1);
  std::string where = where_phrase(found, cut->ending);
  if (where.empty() && !stack.empty()) where = "in " + stack.front();
  return {fmt::format(
      "Trial {} was cut short after {} for want of time, and may have hung.{}{} A --timeout shorter than the "
      "budget would count it.",
      cut->number, format_duration(cut->duration), where.empty() ? "" : " It stood " + where + ".",
      found.cause ? " " + found.cause->what : "")};
}

std::string describe(const Diagnosis& diagnosis) {
  if (!diagnosis.obstacle.empty())
    return fmt::format("A rerun with {} did not get as far as the fault, so it says nothing: {}",
                       diagnosis.method, diagnosis.obstacle);
  if (diagnosis.method == "valgrind")
    return diagnosis.error.empty() ? "A rerun under valgrind found no misuse of the heap."
                                   : "A rerun under valgrind found:";
  if (diagnosis.line.line > 0)
    return fmt::format("A rerun with {} stopped at {}:", diagnosis.method, to_string(diagnosis.line));
  if (diagnosis.kernel.empty() && diagnosis.method != "blocking launches" &&
      diagnosis.method != "compute-sanitizer")
    return fmt::format("A rerun with {} {}", diagnosis.method,
                       diagnosis.error.empty() ? "found nothing." : "found:");
  if (!diagnosis.kernel.empty())
    return fmt::format("A rerun with {} names the kernel {}: {}", diagnosis.method,
                       plain_name(diagnosis.kernel), diagnosis.error);
  return fmt::format("A rerun with {} {}", diagnosis.method,
                     diagnosis.faulted_again ? "faulted again, at the call that launched the kernel:"
                                             : "did not fault on the GPU.");
}

std::string other_ending(const Arm& arm) {
  const auto other =
      std::ranges::find_if(arm.groups, [](const Group& group) { return group.role != Role::fault; });
  if (other == arm.groups.end()) return "";
  return other->ending.message.empty() ? describe(other->ending, arm.conditions) : other->ending.message;
}

std::string skip_reason(const Arm& arm) {
  if (!arm.reason.empty() || arm.groups.empty()) return arm.reason;
  const Ending& ending = arm.groups.front().ending;
  constexpr std::string_view prefix = "skipped: ";
  if (ending.message.starts_with(prefix)) return ending.message.substr(prefix.size());
  return ending.message.empty() ? "it exited with code 77, which means skipped" : ending.message;
}

std::string headline(const Arm& arm, double confidence) {
  if (verdict_of(arm) == Verdict::skipped) return fmt::format("Skipped: {}", skip_reason(arm));
  const std::string& recipe = arm.conditions.options.provoke;
  return result_sentence(arm, confidence) +
         (recipe.empty() ? ""
                         : fmt::format(" That is with --provoke {}, and is not the natural rate.", recipe));
}

Strings caveats(const Arm& arm) {
  Strings notes = concat({cut_sentences(arm), arm.details.mixtures, arm.details.notes,
                          missing_python_notes(arm), usual_output_sentences(arm)});
  if (only_descendants_crashed(arm) && arm.stop != Stop::once)
    notes.emplace_back(
        "Only child processes crashed, and the command itself exited 0. If that is meant, as in a death "
        "test, pass --root-only.");
  if (arm.details.untraced) {
    notes.push_back(untraced_sentence(arm, *arm.details.untraced));
  } else if (arm.details.ruling.verdict == Status::passed && arm.conditions.options.trace) {
    notes.emplace_back(
        "No trial was run without tracing, which can hide a race; that needs room within -n and the time "
        "budget.");
  }
  if (arm.stop != Stop::once && std::ranges::any_of(arm.groups, [](const Group& group) {
        return group.role == Role::fault &&
               (group.bug == group.ending.bug.id || group.bug == group.ending.bug.exact) &&
               !group.ending.bug.exact.empty();
      }))
    notes.emplace_back(
        "Its stack names no library function at the fault, so its bug's id can also fit another crash. Only "
        "the signature tells them apart, and only within one build.");
  const auto planned = planned_trials(arm.spec);
  const std::string progress = planned
                                   ? fmt::format("{} of {}", arm.tally.finished(), counted(*planned, "trial"))
                                   : counted(arm.tally.finished(), "trial");
  const std::string_view widened = arm.tally.trials() > 0 ? " The bounds allow for the early stop." : "";
  if (arm.stop == Stop::unfinished) {
    add_to(notes, "Unfinished after {}.{}", progress, widened);
  } else if (arm.stop == Stop::time_budget || arm.stop == Stop::stalled) {
    add_to(notes, "The time budget ran out after {}; any under way were cancelled.{}", progress, widened);
  } else if (arm.stop == Stop::no_progress) {
    notes.emplace_back("Gave up, because trial after trial neither passed nor showed the fault.");
  } else if (arm.stop == Stop::first_fault) {
    notes.emplace_back(
        "Stopped at the first fault, which gives bounds but no fair rate; -n alone measures one.");
  }
  if (arm.uncounted.finished() > 0)
    add_to(notes,
           "Stored but not counted, since that would favour quick outcomes: {} ({} with the fault) "
           "that started after {}.",
           counted(arm.uncounted.finished(), "trial"), arm.uncounted.of(Role::fault),
           arm.stop == Stop::first_fault ? "the first fault" : "the last one that counts");
  if (!arm.details.built.failure.empty())
    add_to(notes, "Its build failed here ({}), so the bundle's own binaries were used.",
           arm.details.built.failure);
  return concat({notes, expectation_sentences(arm), onset_sentences(arm)});
}

std::string status_sentence(const Arm& arm, double confidence) {
  return join(concat({expectation_sentences(arm),
                      {headline(arm, confidence)},
                      leading_explanation(arm),
                      cut_sentences(arm),
                      arm.details.mixtures,
                      onset_sentences(arm)}),
              " ");
}

}  // namespace crashrate
