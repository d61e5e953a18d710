// What a bisection's answer says of itself.

#include "environments/checkout.h"
#include "os/files.h"
#include "prepare/build.h"
#include "report/phrases.h"
#include "searches/bisect/bisect.h"

namespace crashrate {
namespace {

/// Empty unless the version is a commit that was set aside because it does not build.
std::string failed_build_log(const VersionRow& row, const Case& spec) {
  if (row.set_aside.empty() || !spec.software.checkout) return "";
  const fs::path log = build_log(where_built(spec).software.build.value());
  return os::is_file(log) ? log.string() : "";
}

/// The versions within the change that were set aside.
std::vector<VersionRow> gap_of(const Bisection& bisection, const Change& change) {
  std::vector<VersionRow> gap;
  std::ranges::remove_copy_if(bisection.versions.begin() + change.before + 1,
                              bisection.versions.begin() + change.after, std::back_inserter(gap),
                              &VersionRow::off_line);
  return gap;
}

std::string long_name(const VersionRow& row) {
  return row.about.empty() ? row.name : fmt::format("{} ({})", row.short_name(), row.about);
}

std::vector<Difference> packages_across(const Run& run, const Bisection& bisection, const Change& change) {
  const int before = bisection.versions.at(change.before).arm;
  const int after = bisection.versions.at(change.after).arm;
  if (before < 0 || after < 0) return {};
  return differences(run.arms.at(before).conditions.packages, run.arms.at(after).conditions.packages);
}

std::string change_sentence(const Bisection& bisection, const Change& change) {
  const Variables verbs{
      {"introduced", "was introduced"}, {"fixed", "was fixed"}, {"fault-changed", "changed into another"}};
  const VersionRow& before = bisection.versions.at(change.before);
  const VersionRow& after = bisection.versions.at(change.after);
  Strings gap;
  std::ranges::transform(gap_of(bisection, change), std::back_inserter(gap), long_name);
  std::string text = fmt::format("The fault {} ", verbs.at(std::string(name_of(change.kind))));
  text += gap.empty() ? fmt::format("in {}, after {}.", long_name(after), before.short_name())
                      : fmt::format("after {} and by {}; {} between them could not be used.",
                                    before.short_name(), long_name(after), first_few(gap));
  if (!bisection.merges.empty() && bisection.merges.front() != change.after)
    text += fmt::format(" The merge {} brought it in.",
                        long_name(bisection.versions.at(bisection.merges.front())));
  const VersionRow& quiet = change.kind == BisectVerdict::introduced ? before : after;
  if (change.kind != BisectVerdict::fault_changed && quiet.faults > 0)
    text += fmt::format(" It is rarer in {}, but not absent.", quiet.short_name());
  if (change.confirmation)
    text +=
        fmt::format(" A comparison of {} confirms it.", counted(change.confirmation->pairs, "fresh pair"));
  return text;
}

std::int64_t trials_at_each_end(const Bisection& bisection) {
  std::vector<std::int64_t> trials;
  for (const auto& row : bisection.versions) {
    if (row.set_aside.empty() && row.trials > 0) trials.push_back(row.trials);
  }
  return trials.empty() ? 0 : std::min(trials.front(), trials.back());
}

doc::Cell change_cell(double probability) {
  if (probability < 0.0005) return {};
  return {fmt::format("{:.1f}%", std::min(99.9, 100 * probability)), {{0, probability}}};
}

doc::Table::Row tried_row(const Run& run, const VersionRow& row) {
  const std::string ending = row.arm < 0 ? "" : other_ending(run.arms.at(row.arm));
  Strings notes;
  if (!row.set_aside.empty())
    notes.push_back("set aside: " + one_line(ending.empty() ? row.set_aside : ending, 110));
  if (row.set_aside.empty() && row.others > 0) add_to(notes, "{} crashed or hung in another way", row.others);
  if (const Tally* tally = row.arm < 0 ? nullptr : &run.arms.at(row.arm).tally;
      tally != nullptr && row.set_aside.empty()) {
    const std::int64_t failed =
        tally->mere_failures() + tally->of(Outcome::not_run) + tally->of(Outcome::killed);
    if (failed > 0) add_to(notes, "{} failed: {}", failed, one_line(ending, 80));
  }
  if (row.confirmed) notes.emplace_back("its own libraries were loaded");
  if (row.earlier > 0) add_to(notes, "{} known before", row.earlier);
  const Estimate rate = estimate({row.faults, row.trials}, Method::confidence_sequence, run.confidence);
  doc::Cell counts{"-"};
  if (row.set_aside.empty()) counts = {fmt::format("{}/{}", row.faults, row.trials), rate.range()};
  return {
      {one_line(row.short_name() + (row.about.empty() ? "" : " " + row.about), row.about.empty() ? 44 : 64)},
      counts,
      change_cell(row.change_here),
      {join(notes, "; ")}};
}

/// Each stretch of versions that were not tried shares one row.
doc::Table versions_table(const Run& run, std::vector<VersionRow> rows) {
  const auto is_tried = [](const VersionRow& row) { return row.arm >= 0 || row.trials > 0; };
  std::erase_if(rows, [&](const VersionRow& row) { return row.off_line && !is_tried(row); });
  doc::Table table{{"version", "faults", "change here", "notes"}};
  for (auto row = rows.begin(); row != rows.end();) {
    if (is_tried(*row)) {
      table.rows.push_back(tried_row(run, *row++));
      continue;
    }
    double change = 0;
    const auto first = row;
    for (; row != rows.end() && !is_tried(*row); ++row) change += row->change_here;
    const auto name =
        row - first == 1 ? one_line(first->short_name(), 44) : fmt::format("({} more)", row - first);
    table.rows.push_back({{name}, {"-"}, change_cell(change), {}});
  }
  return table;
}

void add_what_could_be_missed(const Bisection& answer, std::int64_t tried, std::int64_t set_aside,
                              Strings& sentences) {
  if (tried + set_aside < std::ssize(answer.versions)) {
    add_to(sentences,
           "Only {} of {} versions were tried, so a fault that went and came back among the rest would be "
           "missed.",
           tried, answer.versions.size());
  } else if (answer.versions.size() > 2) {
    sentences.emplace_back(
        "Versions far from the change had few trials, so a fault that went and came back among them could "
        "be missed.");
  }
}

}  // namespace

Strings BisectVersions::summary(const Run& run) const {
  Strings sentences;
  Strings set_aside;
  std::int64_t tried = 0;
  for (const auto& row : answer.versions) {
    const bool told_nothing = row.arm >= 0 && row.trials == 0 && run.arms.at(row.arm).tally.finished() > 0;
    if (!row.set_aside.empty() || told_nothing) set_aside.push_back(row.short_name());
    tried += row.set_aside.empty() && row.trials > 0 ? 1 : 0;
  }
  if (answer.verdict == BisectVerdict::inconclusive) {
    add_to(sentences, "Inconclusive: {}.", answer.reason);
    if (!answer.merges.empty())
      add_to(sentences, "The change came with the merge {}, but its place in that branch is not known.",
             long_name(answer.versions.at(answer.merges.back())));
  } else if (answer.verdict == BisectVerdict::no_fault) {
    add_to(sentences,
           "No fault was seen in the {} of {} versions that were tried. At each end its rate could still be "
           "{} ({} confidence), and between them far higher.",
           tried, answer.versions.size(),
           percent(stats::upper_one_sided({0, trials_at_each_end(answer)}, plan.bisect.gamma)),
           exact_percent(plan.bisect.gamma));
  } else {
    if (answer.changes.empty())
      add_to(sentences,
             "No change was found, with {} of {} versions tried. This can miss a change of less than "
             "fourfold, and a fault that was fixed and came back.",
             tried, answer.versions.size());
    if (const VersionRow& good = answer.versions.at(plan.git ? plan.git->good : 0);
        plan.git && answer.changes.empty())
      add_to(sentences, "The good end, {}, faulted in {} of {} too, so start from an older commit.",
             good.short_name(), good.faults, counted(good.trials, "trial"));
    for (const auto& change : answer.changes) sentences.push_back(change_sentence(answer, change));
    add_to(sentences, "The probability of that is {}, after {}.", percent(std::min(answer.posterior, 0.9999)),
           counted(trials_in(run), "trial"));
    if (!answer.changes.empty()) add_what_could_be_missed(answer, tried, std::ssize(set_aside), sentences);
  }
  if (!set_aside.empty())
    add_to(sentences, "Set aside, so that nothing is known of them: {}.", join(set_aside, ", "));
  return concat({sentences, answer.warnings});
}

Strings BisectVersions::local_notes() const {
  Strings notes;
  for (int version = 0; const auto& row : answer.versions) {
    if (const std::string log = failed_build_log(row, plan.case_at(version++)); !log.empty())
      add_to(notes, "The build log of {} is {}", row.short_name(), log);
  }
  return notes;
}

Document BisectVersions::sections(const Run& run, Detail /*detail*/) const {
  // A harness that was killed has stored its arms, but no answer.
  Document document{answer.versions.empty() ? arms_table(run) : versions_table(run, answer.versions)};
  for (const auto& change : answer.changes)
    document += differences_item(
        fmt::format("Packages, from {} to {}", answer.versions.at(change.before).short_name(),
                    answer.versions.at(change.after).short_name()),
        packages_across(run, answer, change), Detail::full);
  return document;
}

LiveView BisectVersions::live_view(const Run& run, int /*latest_arm*/) const {
  return {.document = {versions_table(run, answer.versions)}};
}

int BisectVersions::subject(const Run& run) const {
  for (const auto& change : answer.changes) {
    const int arm =
        answer.versions.at(change.kind == BisectVerdict::introduced ? change.after : change.before).arm;
    if (arm >= 0 && run.arms.at(arm).faults() > 0) return arm;
  }
  return Search::subject(run);
}

Json arms_as_versions(const Run& run) {
  Json versions = results_json(run);
  for (auto& version : versions) version["name"] = version["variant"];
  return versions;
}

Json BisectVersions::fields(const Run& run) const {
  const auto change_json = [&](const Change& change) -> Json {
    return {{"kind", name_of(change.kind)},
            {"before", answer.versions.at(change.before).name},
            {"after", answer.versions.at(change.after).name},
            {"posterior", answer.posterior},
            {"gap", array_of(gap_of(answer, change), [](const VersionRow& row) { return Json(row.name); })},
            {"merges", array_of(answer.merges, [&](int row) { return Json(answer.versions.at(row).name); })},
            {"packages", differences_json(packages_across(run, answer, change))},
            {"confirmation", change.confirmation ? pairing_json(run, *change.confirmation) : Json()}};
  };
  const auto version_json = [&](const VersionRow& row) {
    Json version{{"name", row.name},           {"set_aside", text_or_null(row.set_aside)},
                 {"mapped", row.confirmed},    {"known_before", row.earlier},
                 {"other_faults", row.others}, {"change_here", row.change_here}};
    const auto place = static_cast<int>(&row - answer.versions.data());
    const Arm untried{plan.case_at(place), {}, Stop::adaptive};
    if (plan.git) {
      const Commit& commit = plan.git->commits.at(place);
      version.update({{"subject", commit.subject},
                      {"author", commit.author},
                      {"build_log", text_or_null(failed_build_log(row, untried.spec))}});
    }
    version.update(result_json(row.arm < 0 ? untried : run.arms.at(row.arm), run.confidence));
    return version;
  };
  return {
      {"trials", trials_in(run)},
      {"changes", array_of(answer.changes, change_json)},
      {"versions", answer.versions.empty() ? arms_as_versions(run) : array_of(answer.versions, version_json)},
      {"posterior", answer.posterior},
      {"warnings", answer.warnings},
      {"reason", text_or_null(answer.reason)}};
}

}  // namespace crashrate
