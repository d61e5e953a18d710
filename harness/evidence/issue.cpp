#include "evidence/issue.h"

#include "base/signals.h"
#include "explain/frames.h"
#include "model/provocation.h"
#include "report/explanation.h"
#include "report/phrases.h"
#include "report/rank_text.h"
#include "report/stack_text.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

const Group* reported_group(const Arm& arm) {
  const bool is_clean = arm.faults() == 0 && (arm.spec.schedule.searched || surprising_group(arm) == nullptr);
  return is_clean ? nullptr : leading_group(arm);
}

/// The trials that the title and the first sentence both count.
std::int64_t reported_trials(const Arm& arm, const Group& group) {
  return group.role == Role::fault && !arm.spec.counting.match.empty() ? arm.faults() : group.bug_count;
}

std::string package_text(const Evidence& evidence) {
  return evidence.package ? evidence.package->name + " " + evidence.package->version : "";
}

std::string_view how_it_was_seen(const Evidence& evidence, const Ending& ending) {
  if (ending.observed == Observed::log) return "in its log";
  if (ending.observed == Observed::core) return "in its core";
  return evidence.run.search.kind == "watch" ? "under `crashrate watch`" : "as it ran";
}

std::string first_sentence(const Evidence& evidence) {
  const Arm& arm = evidence.arm();
  const double confidence = evidence.run.confidence;
  const Group* group = reported_group(arm);
  if (group == nullptr)
    return fmt::format("{}: {}", one_line(label(arm.spec), 200), headline(arm, confidence));
  if (arm.stop == Stop::once)
    return fmt::format("{} {}{}. It was seen once, {}, so how often it happens is not known.",
                       evidence.package ? "With " + package_text(evidence) + ", a job" : "A job",
                       group->ending.outcome == Outcome::killed ? "was " : "",
                       describe(group->ending, arm.conditions), how_it_was_seen(evidence, group->ending));
  const bool has_other_signal = std::ranges::any_of(arm.groups, [&](const Group& one) {
    return one.bug == group->bug && one.ending.signal != group->ending.signal;
  });
  const Estimate rate = estimate(arm, reported_trials(arm, *group), confidence);
  const std::string with =
      evidence.project.empty()
          ? package_text(evidence)
          : evidence.project + (evidence.commit ? " at " + describe(*evidence.commit) : "");
  return fmt::format(
      "{}he program below {}{} in {} of {} ({}{} interval {}).{}",
      with.empty() ? "T" : "With " + with + ", t", describe(group->ending, arm.conditions),
      has_other_signal ? ", or in a related way," : "", rate.count.k, counted(rate.count.n, "run"),
      rate.rate ? percent(*rate.rate) + ", " : "", exact_percent(confidence), range_text(rate.interval),
      arm.conditions.options.provoke.empty()
          ? ""
          : fmt::format(" Those runs {}, as a busy machine could, so that is not the natural rate.",
                        acts_on_gpu(arm.conditions.options.provoke) ? "disturbed its work on the GPU"
                                                                    : "delayed its threads"));
}

Strings why_and_where(const Evidence& evidence, const Group& group) {
  Strings why;
  const Explanation found = explanation_of(evidence.arm(), group);
  if (found.cause) why = {found.cause->what, found.cause->evidence};
  if (const std::string ranks = ranks_sentence(group.ending); !ranks.empty()) why.push_back(ranks);
  if (found.diagnosis != nullptr && found.diagnosis->culprit)
    add_to(why, "Valgrind blames {}.", one_line(plain_name(found.diagnosis->culprit->function), 100));
  const bool is_on_device = !found.kernel.empty() || !group.ending.suspects.empty();
  const bool was_noticed = !is_on_device && was_only_noticed(found, group.ending);
  // The package alone is in the first sentence already.
  const bool adds_nothing = !found.location && !found.noticed && !is_on_device &&
                            (!found.package || (!was_noticed && found.package == evidence.package));
  if (!adds_nothing)
    add_to(why, "It {} {}.", was_noticed ? "was" : "happened", where_phrase(found, group.ending));
  if (found.blame.party == Party::user && evidence.project.empty() && evidence.diffstat.empty())
    why.insert(why.begin(), "This is no report for a package. To blame: " + blame_sentence(found));
  if (evidence.package && !evidence.is_blamed)
    why.emplace_back("Nothing here shows whether the mistake is the package's or its caller's.");
  if (!group.ending.last_words.empty())
    why.insert(why.begin(),
               fmt::format("Its last words were \"{}\".", one_line(group.ending.last_words, 400)));
  return why;
}

/// What happens, why, and what the search has found, in three paragraphs.
Document opening(const Evidence& evidence, const Search& search) {
  const Group* group = reported_group(evidence.arm());
  const Strings why = group == nullptr ? Strings{} : why_and_where(evidence, *group);
  Strings paragraphs{first_sentence(evidence), std::string(trim(join(why, " "))),
                     join(evidence.findings.value_or(search.summary(evidence.run)), " ")};
  // Such a search was asked a question of its own.
  if (const std::string& kind = evidence.run.search.kind; kind == "bisect" || kind == "compare")
    std::ranges::rotate(paragraphs, paragraphs.end() - 1);
  std::erase(paragraphs, "");
  Document document = doc::paragraphs(paragraphs);
  if (group != nullptr) document += rank_table(group->ending, 8);
  if (!evidence.diffstat.empty()) document.emplace_back(doc::Code{evidence.diffstat});
  return document;
}

Strings further_notes(const Evidence& evidence) {
  const Arm& arm = evidence.arm();
  if (arm.stop == Stop::once) return caveats(arm);
  Strings sentences{fmt::format("Each run was a fresh process: {}.", describe(arm.conditions))};
  if (evidence.untraced) {
    sentences.push_back("Without tracing, as a plain loop would run it: " +
                        headline(*evidence.untraced, evidence.run.confidence));
  } else if (arm.conditions.options.trace) {
    sentences.emplace_back("Tracing can move the rate of a race, and the rate without it was not measured.");
  }
  return concat({sentences, caveats(arm)});
}

doc::Block saved_file(const Source& file, bool compiled) {
  const Variables languages{{".py", "python"}, {".json", "json"}, {".sh", "sh"}, {".ipynb", "json"}};
  const auto known = languages.find(extension_of(file.path));
  const bool is_cpp = compiled && extension_of(file.path).find_first_of("ch") == 1;
  const doc::Block code =
      doc::Code{file.text, known != languages.end() ? known->second : std::string(is_cpp ? "cpp" : "text")};
  return doc::item("Save this as " + file.path + ":",
                   {std::ranges::count(file.text, '\n') > 40 ? doc::fold("Source", {code}) : code});
}

Strings left_out_sentences(const Repro& repro) {
  std::map<std::string, Strings> by_reason;
  for (const auto& [path, reason] : repro.left_out) by_reason[reason].push_back(path);
  Strings parts;
  for (const auto& [reason, paths] : by_reason) add_to(parts, "{} ({})", first_few(paths), reason);
  return parts.empty() ? Strings{}
                       : Strings{fmt::format("It uses these, which are left out: {}.", first_few(parts))};
}

Document repro_steps(const Evidence& evidence) {
  const Arm& arm = evidence.arm();
  const bool compiled = kind_of(arm.spec.work).is_compiled();
  Document files;
  std::int64_t lines = 0;
  const auto show = [&](const Source& file) {
    files.push_back(saved_file(file, compiled));
    lines += std::ranges::count(file.text, '\n') + 5;
  };
  std::ranges::for_each(evidence.repro.sources, show);
  Strings unshown;
  for (const auto& file : evidence.repro.files) {
    if (contains(evidence.repro.of_project, file.path)) continue;
    if (is_binary(file.text) || file.text.size() > 8000 || files.size() >= 10) {
      unshown.push_back(file.path);
    } else if (!file.text.empty()) {
      show(file);
    }
  }
  Strings notes{fmt::format("The loop counts exit codes{}.",
                            arm.tally.of(Outcome::crashed) > 0 ? ": 139 is SIGSEGV and 134 is SIGABRT" : "")};
  if (!flags_that_show_it(arm).empty()) notes = {"It takes crashrate to show this."};
  if (!arm.spec.work.serving.client.empty())
    notes = {"That starts the server, runs its client, and stops the server."};
  const auto is_unseen = [](const Group& group) {
    return group.ending.observed == Observed::descendant &&
           group.ending.exit_code != 128 + group.ending.signal;
  };
  if (std::ranges::any_of(arm.groups, is_unseen))
    notes.emplace_back("The crash is in a child process, and the command's own exit code does not show it.");
  if (!evidence.repro.of_project.empty())
    add_to(notes,
           "It needs the project, {}. A bundle of this run has, in `sources`, the {} of it that {}used.",
           evidence.commit ? "at " + describe(*evidence.commit) : "as it was then",
           counted(std::ssize(evidence.repro.of_project), "file"),
           evidence.repro.has_sources_of_build ? "the build and the crash " : "the crash ");
  if (!unshown.empty())
    add_to(notes, "It also reads these, which a bundle of this run holds: {}.", first_few(unshown));
  const Document commands{doc::Code{plain_steps(evidence), "sh"},
                          doc::Text{join(concat({notes, left_out_sentences(evidence.repro)}), " ")}};

  // The commands stay on the first screen.
  Document steps = lines <= 21 ? files + commands : commands + files;
  if (const auto& found = arm.details.operator_at_fault; found && !found->cpp.empty() && !compiled)
    steps.push_back(doc::fold("The same with libtorch, as repro.cpp", {doc::Code{found->cpp, "cpp"}}));
  if (const std::string& recipe = arm.conditions.options.provoke; acts_on_gpu(recipe)) {
    steps.emplace_back(
        doc::Text{fmt::format("{} That needs crashrate, with --provoke {}.", meaning_of(recipe), recipe)});
  } else if (!recipe.empty()) {
    steps.push_back(
        doc::item(fmt::format("{} With crashrate, pass --provoke {}. Without it, save this as provoker.c:",
                              meaning_of(recipe), recipe),
                  {doc::fold("Source", {doc::Code{std::string(provoker_source()), "c"}})}));
  }
  return steps;
}

Document the_job(const Arm& arm) {
  if (arm.spec.work.command.empty()) return {};
  return {doc::Code{shell_join(arm.spec.work.command), "sh"}, doc::Text{"There is no smaller repro yet."}};
}

/// faulthandler prints the innermost frame first, so there it is the start that matters.
Strings last_words(const Strings& lines) {
  constexpr std::ptrdiff_t most = 12;
  const auto fatal = std::ranges::find_if(
      lines, [](const std::string& line) { return contains(line, "Fatal Python error"); });
  const auto first = std::min(fatal, lines.end() - std::min(std::ssize(lines), most));
  return {first, first + std::min(lines.end() - first, most)};
}

/// The short stack, what a checker found, and the end of the crash's own output.
Document the_crash(const Evidence& evidence) {
  const Arm& arm = evidence.arm();
  const Group* group = reported_group(arm);
  if (group == nullptr || !evidence.example) return {};
  const auto clipped = [](Strings lines) {
    for (auto& line : lines) line = one_line(line, 200);
    return doc::Code{join(lines, "\n")};
  };
  Strings output = last_words(split(joined(evidence.example->output), "\r\n"));
  Strings stack = stack_summary(group->ending, 10);
  if (!contains(join(output, "\n"), group->ending.message))
    stack.insert(stack.begin(), group->ending.message);
  const Ending& ending = group->ending;
  if (ending.address && !ending.was_sent)
    stack.insert(stack.begin(),
                 fmt::format("{} at address {:#x}", signal_name(ending.signal), *ending.address));
  Document document{clipped(stack)};
  if (!evidence.faulting_lines.empty()) document.emplace_back(doc::Code{evidence.faulting_lines});
  if (const Diagnosis* found = explanation_of(arm, *group).diagnosis)
    document.push_back(doc::item(describe(*found), {clipped(split(found->report, "\n"))}));
  if (!output.empty()) document.push_back(doc::item("Its output as it ended:", {clipped(output)}));
  return document;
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
  const auto search = load_search(run);
  const bool is_page = detail == Detail::full;
  const bool is_once = arm.stop == Stop::once;
  Document searched = evidence.findings ? Document{} : search->sections(run, Detail::full);
  if (!evidence.findings && search->lists_every_arm() && run.arms.size() > 1)
    searched.insert(searched.begin(), arms_table(run));
  const Document bug{
      doc::section(arm.tally.of(Outcome::wrong_result) > 0 ? "The wrong result" : "The crash",
                   the_crash(evidence)),
      is_once ? doc::section("The job", the_job(arm)) : doc::section("To reproduce", repro_steps(evidence))};
  const Document versions{
      versions_that_matter(evidence),
      doc::folded_code("python -m torch.utils.collect_env, when this report was made", evidence.collect_env)};
  const Document details =
      doc::paragraphs({join(further_notes(evidence), " ")}) +
      Document{doc::fold(is_once ? "The whole explanation" : "Every way in which the runs ended",
                         fault_details(arm, run.confidence, arm.groups.size() > 3 ? detail : Detail::full))} +
      example_trials(evidence, detail) +
      Document{doc::fold("All conditions",
                         is_once && arm.conditions.cpus == 0 ? Document{} : Document{conditions_table(arm)}),
               doc::folded_code("Installed packages", packages_list(arm)),
               doc::folded_code("Mapped libraries", is_page ? libraries_list(arm) : "")};
  // PyTorch's form asks for its own two headings.
  const Document first =
      evidence.is_for_pytorch() && !is_page
          ? Document{doc::section("\xF0\x9F\x90\x9B Describe the bug", opening(evidence, *search) + bug)}
          : opening(evidence, *search) + bug;
  const auto credit = fmt::format("Run {}, measured with crashrate {}. ", run.id, run.version);
  return first + Document{doc::section("Versions", versions), doc::section("The search", searched),
                          doc::section("Runs in order",
                                       is_once ? Document{} : trial_plots(evidence.marks, run.confidence)),
                          doc::section("Details", details),
                          doc::Text{credit + masking_sentence(evidence), doc::Text::Style::minor}};
}

std::string what_happened(const Ending& ending) {
  std::string what = ending.signal == 0 ? std::string(name_of(ending.outcome)) : signal_name(ending.signal);
  // One look at a job does not show that it hangs.
  if (ending.outcome == Outcome::hung) what = ending.observed ? "Standstill" : "Hang";
  if (ending.outcome == Outcome::wrong_result) what = ending.nan ? "NaN" : "Wrong result";
  if (ending.outcome == Outcome::failed && !ending.exception.empty()) what = ending.exception;
  if (!ending.sanitizer.empty()) what = ending.sanitizer;
  if (ending.outcome == Outcome::gpu_fault) what = ending.cuda_error;
  if (ending.phase && ending.phase != Phase::run)
    what += ending.phase == Phase::exit ? " at exit" : " while loading";
  return what;
}

Document where_to_post(const Evidence& evidence) {
  if (!evidence.package || evidence.tracker.empty()) return {};
  return {doc::Text{fmt::format("{}he issue tracker of {} is {}",
                                evidence.is_blamed ? "T" : "Check your own use of it first. T",
                                evidence.package->name, evidence.tracker),
                    doc::Text::Style::minor}};
}

}  // namespace

std::string suggested_title(const Evidence& evidence) {
  const Arm& arm = evidence.arm();
  const Group* group = reported_group(arm);
  if (group == nullptr)
    return fmt::format("No fault seen in {} ({})", one_line(label(arm.spec), 80),
                       counted(arm.tally.trials(), "run"));

  const Ending& ending = group->ending;
  std::string what = what_happened(ending);
  std::string where = "in " + label(arm.spec);
  const Explanation found = explanation_of(arm, *group);
  if (found.operator_at_fault != nullptr) {
    where = "in " + operator_title(*found.operator_at_fault);
  } else if (found.call != nullptr) {
    where = "from " + operator_title({.call = *found.call});
  } else if (found.diagnosis != nullptr && found.diagnosis->culprit) {
    where = fmt::format("after {} in {}",
                        contains(found.diagnosis->error, "read") ? "an invalid read" : "heap corruption",
                        plain_name(found.diagnosis->culprit->function));
  } else if (!found.kernel.empty()) {
    where = "in " + plain_name(found.kernel);
  } else if (const Thread* culprit = ending.outcome == Outcome::gpu_fault ? nullptr : culprit_of(ending)) {
    const auto own = own_frames(culprit->frames);
    const Frame top = own.empty() ? relevant_frames(culprit->frames).front() : own.front();
    if (!top.path.empty()) where = "in " + (top.function.empty() ? module_of(top) : plain_name(top.function));
  }
  // A title that starts with a package says that the bug is that package's.
  where = one_line(where, found.operator_at_fault == nullptr ? 100 : 180) +
          (evidence.package && !evidence.is_blamed ? ", with " + package_text(evidence) : "");
  std::string owner = evidence.is_blamed ? package_text(evidence) : "";
  if (found.blame.party == Party::user) owner = "Own code";
  if (!evidence.project.empty()) owner = evidence.project;
  if (!owner.empty()) what = owner + ": " + what;
  if (arm.stop == Stop::once) return fmt::format("{} {} (seen once)", what, where);
  return fmt::format(
      "{} {} ({} of {})", what, where, reported_trials(arm, *group),
      counted(arm.tally.trials(), arm.conditions.options.provoke.empty() ? "run" : "provoked run"));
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
          where_to_post(evidence) + issue_document(evidence, Detail::brief),
      65000);
}

std::string html_report(const Evidence& evidence) {
  return to_html(suggested_title(evidence), where_to_post(evidence) + issue_document(evidence, Detail::full));
}

}  // namespace crashrate
