#include "evidence/issue.h"

#include "base/signals.h"
#include "explain/frames.h"
#include "model/provocation.h"
#include "report/explanation.h"
#include "report/phrases.h"
#include "report/stack_text.h"

namespace crashrate {
namespace {

/// What a reader needs first.
Words opening_sentences(const Evidence& evidence, const Search& search) {
  const Run& run = evidence.run;
  const Arm& arm = evidence.arm();
  Words sentences{fmt::format("{}: {}", one_line(label(arm.spec), 200),
                              join(concat({{headline(arm, run.confidence)}, leading_explanation(arm)}), " ")),
                  fmt::format("Each trial was a fresh process. Conditions: {}.", describe(arm.conditions))};
  if (evidence.untraced) {
    sentences.push_back("Without tracing, as a plain loop would run it: " +
                        headline(*evidence.untraced, run.confidence));
  } else if (arm.conditions.options.trace) {
    sentences.emplace_back("Tracing can move the rate of a race, and the rate without it was not measured.");
  }
  const auto is_unseen = [](const Group& group) {
    return group.ending.observed == Observed::descendant &&
           group.ending.exit_code != 128 + group.ending.signal;
  };
  if (std::ranges::any_of(arm.groups, is_unseen)) {
    sentences.emplace_back(
        "The crash is in a child process, and the command's own exit code does not show it.");
  }
  return concat({sentences, search.answer_in_words(run), caveats(arm)});
}

/// The rate after each trial, within bounds that hold at every one.
Document running_estimate(const std::vector<Mark>& marks, double confidence) {
  const auto trials = std::ssize(marks) - std::ranges::count(marks, Outcome::not_run, &Mark::outcome);
  if (trials < 2) return {};
  doc::Plot plot{.left_label = "trial 1", .right_label = fmt::format("trial {}", trials)};
  plot.caption = "The fault rate after each trial. The band holds at every trial at once, with " +
                 exact_percent(confidence) + " confidence.";
  for (stats::Count count; const auto& mark : marks) {
    if (mark.outcome == Outcome::not_run) continue;
    count = {count.k + (mark.is_fault ? 1 : 0), count.n + 1};
    if ((count.n - 1) % (1 + (trials / 200)) != 0 && count.n != trials) continue;
    plot.points.push_back(estimate(count, Method::confidence_sequence, confidence).range());
  }
  plot.top = std::min(1.0, 3 * plot.points.back().upper);
  plot.top_label = percent(plot.top);
  return {plot};
}

/// A square for each trial, or for the worst of each stretch if there are very many.
doc::Strip outcome_strip(const std::vector<Mark>& marks) {
  using enum doc::Strip::Mark;
  const auto kind_of = [](const Mark& mark) {
    return mark.is_fault ? fault : std::array{other, pass}.at(mark.outcome == Outcome::passed ? 1 : 0);
  };
  const std::size_t each = 1 + (marks.size() / 1001);
  doc::Strip strip;
  for (std::size_t first = 0; first < marks.size(); first += each) {
    const Mark worst =
        std::ranges::max(std::span(marks).subspan(first, std::min(each, marks.size() - first)), {}, kind_of);
    strip.squares.emplace_back(kind_of(worst),
                               fmt::format("{}: {}{}", first + 1, name_of(worst.outcome),
                                           each == 1 ? "" : fmt::format(", the worst of {}", each)));
  }
  return strip;
}

Document repro_steps(const Evidence& evidence) {
  const bool compiled = evidence.arm().conditions.built_with.contains("compiler");
  Document steps;
  const auto show = [&](const Source& file) {
    const Variables languages{{".py", "python"}, {".sh", "sh"}, {".ipynb", "json"}};
    const auto known = languages.find(extension_of(file.path));
    const doc::Block code =
        doc::Code{file.text, known != languages.end()
                                 ? known->second
                                 : std::array{"text", "cpp"}.at(
                                       compiled && extension_of(file.path).find_first_of("ch") == 1 ? 1 : 0)};
    steps.push_back(
        doc::item("Save this as " + file.path + ":",
                  {std::ranges::count(file.text, '\n') > 40 ? doc::fold("Source", {code}) : code}));
  };
  std::ranges::for_each(evidence.repro.sources, show);
  Words unshown;
  for (const auto& file : evidence.repro.files) {
    if (is_binary(file.text) || file.text.size() > 8000 || steps.size() >= 10) {
      unshown.push_back(file.path);
    } else if (!file.text.empty()) {
      show(file);
    }
  }
  Words notes;
  if (!unshown.empty())
    add_to(notes, "It also reads these, which a bundle of this run holds: {}.", first_few(unshown));
  steps += doc::paragraphs(concat({notes, left_out_sentences(evidence.repro)}));
  if (const std::string& recipe = evidence.arm().conditions.options.provoke; !recipe.empty()) {
    steps.push_back(
        doc::item(fmt::format("The crash is rare, so these runs delay threads as a busy machine could. {} "
                              "With crashrate, pass --provoke {}. Without it, save this as provoker.c:",
                              meaning_of(recipe), recipe),
                  {doc::fold("Source", {doc::Code{std::string(provoker_source()), "c"}})}));
  }
  return steps + Document{doc::Text{"This counts its exit codes; 139 is SIGSEGV and 134 is SIGABRT:"},
                          doc::Code{plain_steps(evidence), "sh"}};
}

/// The example's stacks and output. In full, the stacks of the other large groups too.
Document example_trials(const Evidence& evidence, Detail detail) {
  if (!evidence.example) return {};
  const TrialRecord& example = *evidence.example;
  const auto stacks = [](std::int64_t trial, const Ending& ending) {
    return doc::folded_code(fmt::format("Stacks of trial {}", trial), stacks_text(ending));
  };
  Document folds{stacks(example.request.number, example.ending),
                 doc::folded_code("Its output", joined(example.output))};
  for (const auto& group : evidence.arm().groups) {
    if (detail == Detail::full && group.first_trial != example.request.number && folds.size() < 40)
      folds.push_back(stacks(group.first_trial, group.ending));
  }
  return folds;
}

Document issue_document(const Evidence& evidence, Detail detail) {
  const Run& run = evidence.run;
  const Arm& arm = evidence.arm();
  const AnySearch search(run);
  Document bug = doc::paragraphs(opening_sentences(evidence, *search)) +
                 fault_details(arm, run.confidence, arm.groups.size() > 3 ? detail : Detail::full);
  if (search->lists_every_arm() && (run.arms.size() > 1 || detail == Detail::full))
    bug.emplace_back(arms_table(run));
  bug += search->sections(run, Detail::full);
  bug += {doc::section("Trials in order", running_estimate(evidence.marks, run.confidence) +
                                              Document{outcome_strip(evidence.marks)}),
          doc::section("To reproduce", repro_steps(evidence)),
          doc::section("Details", example_trials(evidence, detail))};
  const Document versions{
      conditions_table(arm), doc::folded_code("Installed packages", packages_list(arm)),
      doc::folded_code("python -m torch.utils.collect_env, when this report was made", evidence.collect_env),
      doc::folded_code("Mapped libraries", detail == Detail::full ? libraries_list(arm) : "")};
  const auto credit = fmt::format("Run {}, measured with crashrate {}. ", run.id, run.version);
  return {doc::section(detail == Detail::full ? "The bug" : "\xF0\x9F\x90\x9B Describe the bug", bug),
          doc::section("Versions", versions),
          doc::Text{credit + masking_sentence(evidence), doc::Text::Style::minor}};
}

}  // namespace

std::string suggested_title(const Evidence& evidence) {
  const Arm& arm = evidence.arm();
  const std::int64_t faults = arm.tally.of(Role::fault);
  if (faults == 0 && (arm.spec.schedule.searched || surprising_group(arm) == nullptr))
    return fmt::format("No fault seen in {} ({})", one_line(label(arm.spec), 80),
                       counted(arm.tally.trials(), "run"));
  const Group& group = *leading_group(arm);
  const Ending& ending = group.ending;
  std::string what = ending.signal == 0 ? std::string(name_of(ending.outcome)) : signal_name(ending.signal);
  if (ending.outcome == Outcome::hung) what = "Hang";
  if (ending.outcome == Outcome::gpu_fault) what = ending.cuda_error;
  if (ending.phase && ending.phase != Phase::run)
    what += ending.phase == Phase::exit ? " at exit" : " while loading";
  std::string where = label(arm.spec);
  if (const Thread* culprit = culprit_of(ending)) {
    const Frame top = relevant_frames(culprit->frames).front();
    if (!top.path.empty()) where = top.function.empty() ? module_of(top) : plain_name(top.function);
  }
  return fmt::format(
      "{} in {} ({} of {})", what, one_line(where, 100), group.count,
      counted(arm.tally.trials(), arm.conditions.options.provoke.empty() ? "run" : "provoked run"));
}

Words left_out_sentences(const Repro& repro) {
  std::map<std::string, Words> by_reason;
  for (const auto& [path, reason] : repro.left_out) by_reason[reason].push_back(path);
  Words parts;
  for (const auto& [reason, paths] : by_reason) add_to(parts, "{} ({})", first_few(paths), reason);
  return parts.empty() ? Words{}
                       : Words{fmt::format("It uses these, which are left out: {}.", first_few(parts))};
}

std::string masking_sentence(const Evidence& evidence) {
  if (evidence.masked.empty()) return "Nothing was masked.";
  return fmt::format(
      "Masked: {}.{}", join(evidence.masked, ", "),
      evidence.repro.was_masked ? " That changed the repro, which may not run as it stands." : "");
}

std::string markdown_report(const Evidence& evidence) {
  return to_markdown(
      Document{doc::Text{"Suggested title: " + suggested_title(evidence), doc::Text::Style::warning}} +
          issue_document(evidence, Detail::brief),
      65000);
}

std::string html_report(const Evidence& evidence) {
  return to_html(suggested_title(evidence), issue_document(evidence, Detail::full));
}

}  // namespace crashrate
