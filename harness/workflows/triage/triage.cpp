#include "workflows/triage/triage.h"

#include <algorithm>

#include "model/notebook.h"
#include "os/scratch.h"
#include "report/phrases.h"
#include "workflows/triage/stages.h"

namespace crashrate {
namespace {

const KnownSearch<Triage> known_triage;

#define MEANING(name, status, sentence) \
  std::pair<StageStatus, std::string_view>(StageStatus::status, sentence),
constexpr std::array meanings_of_ends{EACH_STAGE_END(MEANING)};
#undef MEANING

}  // namespace

StageStatus Stage::status() const {
  return meanings_of_ends.at(static_cast<std::size_t>(end)).first;
}

std::string Stage::summary() const {
  return fmt::format(fmt::runtime(meanings_of_ends.at(static_cast<std::size_t>(end)).second), detail);
}

bool Triage::search(Campaign& campaign) {
  // `resume` gives it as long again, unless it names a budget.
  if (campaign.time_left() == Seconds::max()) campaign.limit_time(plan.budget);
  const os::ClaimedFolder claim(plan.folder);
  if (!claim.is_ours())
    throw InputError("another triage is writing into {}; choose another folder with -o",
                     plan.folder.string());
  TriageStages stages(*this, campaign);
  bool has_moved = false;
  for (int index = 0; index < std::ssize(answer.stages); ++index) {
    const auto name = static_cast<StageName>(index);
    const Stage& old = answer[name];
    const bool is_open = old.can_go_on() || (has_moved && old.status() == StageStatus::skipped);
    if (!is_open && (name != StageName::report || !has_moved)) continue;
    at_work_ = name;
    try {
      answer.stages[index] = stages.carry_out(name);
    } catch (const StoppedAtDeviceFault& stop) {
      answer.stages[index] = {StageEnd::stopped, stop.what()};
      answer.has_device_fault = true;
    } catch (const Stopped&) {
      throw;
    } catch (const Error& error) {
      // What is known so far is still worth a report.
      if (name == StageName::measure || name == StageName::report) throw;
      answer.stages[index] = {StageEnd::failed, error.what()};
    }
    at_work_.reset();
    has_moved = true;
    campaign.save_search(stored());
    if (answer[StageName::measure].status() == StageStatus::done)
      campaign.world().notify(fmt::format("{} {}: {}", name_of(name), name_of(old.status()), old.summary()));
    if (name != StageName::report && old.status() != StageStatus::skipped) stages.write_report();
  }
  const Arm first = campaign.stored_run().arms.at(0);
  answer.has_no_fault = answer.best.run.empty() && !answer.has_device_fault && !faulted_untraced(first) &&
                        !first.details.cut && answer[StageName::provoke].end != StageEnd::may_hang &&
                        answer[StageName::measure].status() == StageStatus::done &&
                        first.tally.of(Role::clean) > first.tally.of(Role::other);
  return std::ranges::none_of(answer.stages, &Stage::can_go_on);
}

std::optional<std::string_view> Triage::verdict() const {
  if (answer[StageName::report].status() == StageStatus::done) return "reported";
  return answer.has_no_fault ? "no-fault" : "inconclusive";
}

std::optional<Lead> Triage::lead() const {
  Strings sentences;
  for (const StageName name : {StageName::bisect, StageName::reduce, StageName::provoke}) {
    if (!answer[name].finding.empty()) sentences.push_back(answer[name].finding);
  }
  return Lead{
      answer.subject,
      answer.diagnosis,
      sentences,
      answer.release_matters_in,
      answer.diffstat,
      answer.raised_before,
      answer.pins.values.empty() ? stats::Count{} : stats::Count{answer.plain_faults, answer.plain_trials}};
}

Strings Triage::summary(const Run& run) const {
  const Stage& provoked = answer[StageName::provoke];
  if (answer.has_no_fault)
    return {answer[StageName::measure].summary(),
            provoked.status() == StageStatus::done ? "With delays between threads: " + provoked.summary()
                                                   : "It was not fully tried with delays between threads."};
  if (answer.title.empty() && !run.arms.empty() && faulted_untraced(run.arms.front()))
    return {"Inconclusive. It faulted only without tracing, so pass --trace off."};
  if (answer.title.empty() && !run.arms.empty() && run.arms.front().details.cut)
    return concat({{"Inconclusive. No trial faulted."}, cut_sentences(run.arms.front())});
  Strings sentences =
      concat({{answer.title.empty() ? "" : answer.title + ".", answer[StageName::bisect].finding},
              pin_sentences(answer.pins)});
  std::erase(sentences, "");
  if (verdict() == "reported") return sentences;
  const auto open = std::ranges::find(answer.stages.rbegin(), answer.stages.rend(), StageStatus::unfinished,
                                      &Stage::status);
  const bool has_reason = open != answer.stages.rend() && open->end != StageEnd::not_begun;
  return concat({{"Inconclusive. " +
                  (has_reason ? open->summary() : std::string("It has not reached a verified report."))},
                 sentences});
}

Document Triage::sections(const Run& run, Detail detail) const {
  // Then the summary says all that there is.
  if (answer[StageName::measure].status() != StageStatus::done) return {};
  Document checklist;
  for (int index = 0; const auto& stage : answer.stages) {
    const auto name = static_cast<StageName>(index++);
    // These stand in full above and below.
    const bool is_said = stage.status() == StageStatus::done &&
                         ((name == StageName::measure && stage.run == run.id) || name == StageName::bisect ||
                          answer.has_no_fault || (name == StageName::provoke && !answer.pins.values.empty()));
    checklist.emplace_back(doc::Text{fmt::format("{} {}{}{}", mark_of(stage.status()), name_of(name),
                                                 is_said ? "" : ": ", is_said ? "" : stage.summary())});
  }
  Document document{doc::section("Stages", checklist)};
  if (const std::string code = is_notebook(answer.script_file) ? "" : answer.script;
      detail == Detail::brief && std::ranges::count(code, '\n') <= 30)
    document.push_back(doc::section("What is left", {doc::Code{code}}));
  return document;
}

Strings Triage::local_notes() const {
  if (answer.title.empty()) return {};
  if (answer.is_own_mistake)
    return {fmt::format("There is nothing to report to a package. The evidence is in {}.",
                        (plan.folder / "issue.md").string())};
  return {fmt::format("{} is {}. Read it before you post it, with bundle.zip attached.",
                      verdict() == "reported" ? "The report" : "The best report so far",
                      (plan.folder / "issue.md").string())};
}

Strings Triage::progress() const {
  Strings marks;
  for (int index = 0; const auto& stage : answer.stages) {
    const auto name = static_cast<StageName>(index++);
    add_to(marks, "{} {}", name == at_work_ ? "[>]" : mark_of(stage.status()), name_of(name));
  }
  return concat({{join(marks, "  ")}, inner_ == nullptr ? Strings{} : inner_->progress()});
}

NextStep Triage::next_step(const Run& run) const {
  return answer.has_no_fault ? NextStep{"to look for a rarer fault", 10 * trials_in(run)} : NextStep{};
}

void Triage::allow_more(const Run& run, std::int64_t trials) {
  if (!answer.best.run.empty())
    throw InputError(
        "it has its fault, so more trials of the target would add nothing; `resume` alone goes on with "
        "unfinished stages");
  plan.cap = trials_in(run) + trials;
  answer = {};
}

Json Triage::fields(const Run& /*run*/) const {
  Json stages = Json::array();
  for (const auto& stage : answer.stages)
    stages.push_back({{"name", name_of(static_cast<StageName>(stages.size()))},
                      {"status", name_of(stage.status())},
                      {"summary", stage.summary()},
                      {"run", text_or_null(stage.run)}});
  return {{"stages", stages},
          {"script", text_or_null(answer.script_file)},
          {"script_text", answer.script_file.empty() ? Json() : Json(answer.script)},
          {"folder", text_or_null(answer.title.empty() ? "" : plan.folder.string())},
          {"title", text_or_null(answer.title)},
          {"pinned", answer.pins.values},
          {"introduced_in", text_or_null(answer.commit)},
          {"fixed_in", text_or_null(answer.fixed_in)}};
}

}  // namespace crashrate
