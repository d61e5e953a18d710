#include "report/sections.h"

#include "base/signals.h"
#include "report/explanation.h"
#include "report/phrases.h"
#include "report/rank_text.h"
#include "report/stack_text.h"

namespace crashrate {
namespace {

doc::Code clipped_lines(Strings lines) {
  for (auto& line : lines) line = one_line(line, 200);
  return {join(lines, "\n")};
}

std::string role_note(const Arm& arm, const Group& group) {
  if (group.role == Role::not_run) return ", left out of the rates";
  if (group.role == Role::allowed) return ", which the case allows";
  return group.role == Role::other && !arm.spec.counting.match.empty() ? ", which does not match" : "";
}

/// The message is left out where the explanation has quoted it.
doc::Code group_lines(const Group& group, std::size_t most_frames, bool is_quoted = false) {
  Strings lines = stack_summary(group.ending, most_frames);
  if (!is_quoted && !group.ending.message.empty()) lines.insert(lines.begin(), group.ending.message);
  return clipped_lines(lines);
}

/// Why, where, and what to try. In brief there is room for all of that only under the first bug.
Document explained(const Arm& arm, const Group& group, Detail detail, std::size_t most_frames) {
  const Explanation found = explanation_of(arm, group);
  const std::string where = where_sentence(found, group.ending);
  const std::string why = found.cause ? found.cause->what : "";
  if (detail == Detail::brief && &group != &arm.groups.front()) {
    const std::string both(trim(why + " " + where));
    return (both.empty() ? Document{} : Document{doc::Text{both}}) +
           Document{group_lines(group, both.empty() ? most_frames : 1)};
  }
  Document body;
  if (const std::string& words = group.ending.last_words; !words.empty())
    body.push_back(doc::item("Its last words:", {doc::Code{words}}));
  if (found.cause) body.emplace_back(doc::Text{"Why: " + why + " " + found.cause->evidence});
  if (const std::string ranks = ranks_sentence(group.ending); !ranks.empty())
    body.emplace_back(doc::Text{"Rank: " + ranks});
  body += rank_table(group.ending, detail == Detail::full ? 256 : 6);
  if (!where.empty()) body.emplace_back(doc::Text{"Where: " + where});
  if (const std::string blame = blame_sentence(found); !blame.empty())
    body.emplace_back(doc::Text{"Blame: " + blame});
  body.emplace_back(group_lines(group, most_frames, found.cause && found.cause->quotes_message));
  if (const auto* diagnosis = found.diagnosis;
      diagnosis != nullptr && diagnosis->kernel.empty() && !diagnosis->mistake)
    body.push_back(doc::item(describe(*diagnosis), {clipped_lines(split(diagnosis->report, "\n"))}));
  if (const std::string advice = advice_for(arm, group, found); !advice.empty())
    body.emplace_back(doc::Text{"Next: " + advice});
  return body;
}

/// The groups of one bug, under the commonest of them.
doc::Block bug_item(const Arm& arm, std::span<const Group> bug, double confidence, Detail detail,
                    std::size_t most_frames) {
  const Group& first = bug.front();
  std::string title = describe(first.ending, arm.conditions) + role_note(arm, first);
  if (first.role != Role::not_run && arm.stop != Stop::once && arm.groups.size() > bug.size()) {
    const Estimate rate = estimate(arm, first.bug_count, confidence);
    title += fmt::format(": {}({})", rate.rate ? percent(*rate.rate) + " " : "", range_text(rate.interval));
  }
  const auto tag = [](const Group& group) {
    return fmt::format("{}, trial {}", group.ending.signature, group.first_trial);
  };
  Document body = explained(arm, first, detail, most_frames);
  if (bug.size() > 1 && (detail == Detail::full || &first == &arm.groups.front()))
    body.emplace_back(
        doc::Text{fmt::format("That stack is of {}. The bug has {}{}", counted(first.count, "trial"),
                              counted(std::ssize(bug) - 1, "other signature"),
                              detail == Detail::full ? ":" : ", which `show --all` lists.")});
  for (const auto& group : detail == Detail::full ? bug.subspan(1) : std::span<const Group>{})
    body.push_back(doc::item(fmt::format("{}  [{}]", describe(group.ending, arm.conditions), tag(group)),
                             {group_lines(group, most_frames)}, std::to_string(group.count)));
  // A bug may have a second id for one build, and the headline then names that one.
  const std::string& exact = first.ending.bug.exact;
  const bool is_named = contains(arm.spec.counting.match, exact, &Match::value);
  const std::string id =
      is_fault(first.ending.outcome) ? fmt::format("bug {}  ", is_named ? exact : first.bug) : "";
  return doc::item(fmt::format("{}  {}[{}]", title, id, tag(first)), body, std::to_string(first.bug_count));
}

std::vector<std::span<const Group>> bugs_of(const Arm& arm) {
  std::vector<std::span<const Group>> bugs;
  for (auto first = arm.groups.begin(); first != arm.groups.end();) {
    const auto end = std::find_if(first, arm.groups.end(), [&](const Group& group) {
      return group.bug != first->bug || group.role != first->role;
    });
    bugs.emplace_back(std::exchange(first, end), end);
  }
  return bugs;
}

std::string describe(const Difference& difference) {
  if (difference.before.empty()) return fmt::format("+ {}: {}", difference.name, difference.after);
  if (difference.after.empty()) return fmt::format("- {}: {}", difference.name, difference.before);
  return fmt::format("  {}: {} -> {}", difference.name, difference.before, difference.after);
}

}  // namespace

Document group_items(const Arm& arm, double confidence, Detail detail) {
  const auto bugs = bugs_of(arm);
  const std::size_t shown = detail == Detail::full ? bugs.size() : std::min<std::size_t>(3, bugs.size());
  Document items;
  std::int64_t hidden = 0;
  for (const auto& bug : std::span(bugs).first(shown))
    items.push_back(bug_item(arm, bug, confidence, detail, detail == Detail::full ? 10 : 5 - shown));
  for (const auto& bug : std::span(bugs).subspan(shown)) hidden += bug.front().bug_count;
  if (hidden > 0) {
    const std::string groups = counted(std::ssize(bugs) - shown, "more group");
    items.push_back(doc::item("in " + groups + ", which `show --all` lists", {}, std::to_string(hidden)));
  }
  return items;
}

Document fault_details(const Arm& arm, double confidence, Detail detail) {
  Document details = group_items(arm, confidence, detail) +
                     places_table(arm, confidence, detail == Detail::full ? arm.places.size() : 8);
  // One that names no kernel stands with its bug, if that is known.
  if (const auto& diagnosis = arm.details.diagnosis;
      diagnosis && (!diagnosis->kernel.empty() || diagnosis->bug.empty())) {
    const bool says_enough = detail == Detail::brief && !diagnosis->kernel.empty();
    details.push_back(
        doc::item(describe(*diagnosis), {clipped_lines(split(says_enough ? "" : diagnosis->report, "\n"))}));
  }
  const auto [on_stack, elsewhere, unusual] = sort_findings(arm);
  const auto cause = arm.groups.empty() ? std::nullopt : cause_of(arm, arm.groups.front());
  const bool is_explained = cause && detail == Detail::brief;
  for (const auto& finding : on_stack) {
    if (!is_explained || cause->conflict == nullptr || cause->conflict->libraries != finding.libraries)
      details.push_back(conflict_item(finding, detail));
  }
  for (const auto& finding : elsewhere)
    details.push_back(is_explained ? doc::Text{"Also, though not on the stack: " + finding.problem}
                                   : conflict_item(finding, detail));
  for (const auto& finding : detail == Detail::full ? unusual : std::vector<Finding>{})
    details.push_back(conflict_item(finding, detail, "Unusual, but also seen in healthy programs"));
  return details;
}

Document onset_command(const Arm& arm) {
  if (!arm.details.onset) return {};
  return {doc::item("To take it from here:", {doc::Code{shell_join(arm.details.onset->command), "sh"}})};
}

doc::Block arm_section(const Arm& arm, double confidence, Detail detail) {
  Document body{doc::Text{headline(arm, confidence)}};
  if (verdict_of(arm) != Verdict::skipped)
    body += fault_details(arm, confidence, detail) + doc::paragraphs(caveats(arm));
  if (verdict_of(arm) != Verdict::skipped && arm.stop != Stop::once)
    body.emplace_back(doc::Text{"Conditions: " + describe(arm.conditions) + "."});
  return doc::section(one_line(label(arm.spec), 100), body + onset_command(arm));
}

doc::Cell count_cell(const Arm& arm, double confidence) {
  if (verdict_of(arm) == Verdict::skipped) return {"could not run: " + one_line(skip_reason(arm), 100)};
  Estimate rate = estimate(usable_count(arm), method_for(arm), confidence);
  if (!has_fair_rate(arm)) rate.rate.reset();
  doc::Cell cell{"no usable trial"};
  if (rate.count.n > 0)
    cell = {fmt::format("{} of {} faulted ({})", rate.count.k, rate.count.n, range_text(rate.interval)),
            rate.range()};
  if (const std::int64_t set_aside = arm.tally.finished() - rate.count.n; set_aside > 0) {
    const std::string why = one_line(other_ending(arm), 80);
    cell.text += fmt::format("; {} set aside{}{}", set_aside, why.empty() ? "" : ": ", why);
  }
  return cell;
}

doc::Table arms_table(const Run& run) {
  const bool one_case = std::ranges::all_of(
      run.arms, [&](const Arm& arm) { return arm.spec.name == run.arms.front().spec.name; });
  doc::Table table{{"what was run", fmt::format("faults ({} interval)", exact_percent(run.confidence))}};
  for (const auto& arm : run.arms) {
    const std::string name = one_case && run.arms.size() > 1 ? arm.spec.variant : label(arm.spec);
    table.rows.push_back({{one_line(name, 80)}, count_cell(arm, run.confidence)});
  }
  return table;
}

Document differences_item(const std::string& heading, const std::vector<Difference>& all, Detail detail) {
  const std::size_t shown = detail == Detail::full ? all.size() : std::min<std::size_t>(all.size(), 8);
  Strings lines;
  for (const auto& difference : std::span(all).first(shown)) lines.push_back(describe(difference));
  if (shown < all.size()) add_to(lines, "and {} more, which --all lists", all.size() - shown);
  return all.empty() ? Document{} : Document{doc::item(heading + ":", {doc::Code{join(lines, "\n")}})};
}

doc::Block conflict_item(const Finding& finding, Detail detail, const std::string& label) {
  // In brief, only the first file of each folder and version is named.
  std::map<std::pair<std::string, std::string>, int> alike;
  const auto kind_of = [](const Library& one) {
    return std::pair(one.path.substr(0, one.path.rfind('/')), one.version + owner_text(one));
  };
  for (const auto& library : finding.libraries) ++alike[kind_of(library)];
  const bool folded = detail == Detail::brief && finding.libraries.size() > 2;
  Strings files;
  for (const auto& library : finding.libraries) {
    const int count = folded ? std::exchange(alike[kind_of(library)], 0) : 1;
    if (count > 0)
      files.push_back(describe(library) +
                      (count > 1 ? fmt::format(", and {} more beside it", count - 1) : ""));
  }
  return doc::item(label + ": " + finding.problem, {doc::Code{join(files, "\n")}, doc::Text{finding.advice}});
}

doc::Table conditions_table(const Arm& arm) {
  doc::Table table{{"conditions", id_of(arm.conditions)}};
  for (const auto& row : condition_rows(arm)) table.rows.push_back({{row.at(0)}, {row.at(1)}});
  return table;
}

std::string packages_list(const Arm& arm) {
  std::string list;
  for (const auto& package : arm.conditions.packages) list += pin_of(package) + "\n";
  return list;
}

std::string libraries_list(const Arm& arm) {
  std::string list;
  for (const auto& library : arm.conditions.libraries) list += describe(library) + "\n";
  return list;
}

Document trial_document(const Arm& arm, const TrialRecord& trial) {
  const std::string title =
      arm.stop == Stop::once
          ? label(arm.spec) + ": " + describe(trial.ending, arm.conditions)
          : fmt::format("{}, trial {}: {} after {} (seed {}{}{})", label(arm.spec), trial.request.number,
                        describe(trial.ending, arm.conditions), format_duration(trial.duration),
                        trial.request.seed, trial.node.empty() && trial.gpu.empty() ? "" : ", on ",
                        name_of(Place{trial.node, trial.gpu}));
  Strings facts = split(trial.ending.message, "\n");
  if (trial.ending.address) add_to(facts, "at address {:#x}", *trial.ending.address);
  for (const auto& file : trial.files) facts.push_back("kept " + file);
  Document document{doc::item(title, {doc::Code{join(facts, "\n")}}), doc::Code{stacks_text(trial.ending)}};
  for (const auto& crash : trial.ending.later) {
    document.push_back(
        doc::item("Then another process " + describe(crash, arm.conditions), {doc::Code{crash.message}}));
    document.emplace_back(doc::Code{stacks_text(crash)});
  }
  if (trial.output.head.empty() && arm.stop == Stop::once) return document;
  document.emplace_back(
      doc::Code{trial.output.head.empty() ? "It printed nothing." : "Output:\n" + joined(trial.output)});
  return document;
}

std::string trial_line(const TrialRecord& trial, bool counted) {
  const Ending& ending = trial.ending;
  const std::string line = fmt::format(
      "{:>7}  {:<9}  {:<7}  {:>7}  {:>10}  {:<12}  {}", trial.request.number, name_of(ending.outcome),
      ending.signal == 0 ? "" : signal_name(ending.signal), format_duration(trial.duration),
      trial.request.seed, ending.signature, counted ? "" : "not counted");
  return line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
}

}  // namespace crashrate
