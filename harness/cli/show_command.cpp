#include "base/error.h"
#include "cli/commands.h"
#include "cli/execute_search.h"
#include "cli/output.h"
#include "os/signals.h"
#include "report/phrases.h"
#include "store/store.h"
#include "workflows/joined_job.h"

namespace crashrate {
namespace {

class ShowCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.value("RUN", "", "A run's id, or its start (the latest run)", into(id_));
    flags.value("--case", "NAME[:VARIANT]", "Only this case of the run, by name or by its place from 1",
                into(case_));
    flags.value("--trial", "N", "One trial, with every thread's stack and its output",
                [this](const std::string& n) { trial_ = parse_count(n); });
    flags.toggle("--all", "Every group of faults, with more frames, and every file in each conflict",
                 into(all_));
    flags.toggle("--libraries", "The libraries that were mapped, with their versions and packages",
                 into(libraries_));
    flags.toggle("--trials", "List every trial", into(trials_));
    flags.toggle("--conditions", "All that was recorded of the conditions", into(conditions_));
  }

  ExitCode execute(const Invocation& invocation) override {
    const Store store = Store::open(invocation.store);
    const RunKey key = store.find_run(id_);
    Run run = store.load_run(key);
    if (!trial_ && !trials_) run = join_job(std::move(run), {invocation.store}).run;
    // A search's answer was reached at its own confidence.
    const auto search = load_search(run);
    if (!search->verdict()) run.confidence = invocation.chosen_confidence.value_or(run.confidence);
    const std::vector<int> arms = arms_named(run, case_);

    const Run shown = with_only(arms, run);
    std::optional<TrialRecord> trial;
    const auto fields = [&](const Run& whole, Mask* mask) {
      // A search's answer is about all of its arms, whichever are shown.
      Json json = load_search(whole)->json(whole);
      json["next"] = text_or_null(next_step_text(invocation, *search, run));
      json.update(
          {{"complete", search->is_complete(shown)}, {"results", results_json(with_only(arms, whole))}});
      if (trial) json["trial"] = trial_json(mask == nullptr ? *trial : mask->all(*trial));
      return json;
    };

    if (trial_) {
      if (arms.size() > 1)
        throw InputError("the run has several cases; choose one with --case: {}", labels(shown));
      trial = store.load_trial(key, arms.at(0), *trial_);
      if (!trial)
        throw InputError("{} has no trial {}; --trials lists them", label(shown.arms[0].spec), *trial_);
      present(invocation, to_terminal(trial_document(shown.arms[0], *trial)), store, run, fields);
      return ExitCode::as_expected;
    }

    const Detail detail = all_ ? Detail::full : Detail::brief;
    Document document{doc::Text{heading(run, *search)}};
    if (case_.empty()) document += search->document(run, detail);
    for (const auto& arm : shown.arms) {
      if (!case_.empty()) document.push_back(arm_section(arm, run.confidence, detail));
      if (arm.stop != Stop::skipped) add_lists(arm, document);
    }
    present(invocation, to_terminal(document), store, run, fields);
    for (const int arm : trials_ ? arms : std::vector<int>{}) {
      print(invocation, fmt::format("\n{}\n{}", label(run.arms[arm].spec), trial_heading));
      store.for_each_trial(key, arm, [&](const StoredTrial& one) {
        os::throw_if_interrupted();
        print(invocation, trial_line(one.record, one.counted));
      });
    }
    return ExitCode::as_expected;
  }

 private:
  void add_lists(const Arm& arm, Document& document) const {
    if (conditions_)
      document.push_back(doc::section(
          label(arm.spec), {conditions_table(arm), doc::folded_code("packages", packages_list(arm))}));
    if (libraries_)
      document.push_back(
          doc::item(fmt::format("{}: {} mapped", label(arm.spec), arm.conditions.libraries.size()),
                    {doc::Code{libraries_list(arm)}}));
  }

  static std::string heading(const Run& run, const Search& search) {
    return fmt::format("Run {}, started {}{}", run.id, format_time(run.started),
                       search.commit() ? ", at " + describe(*search.commit()) : "");
  }

  static Run with_only(const std::vector<int>& arms, Run run) {
    const auto all = std::exchange(run.arms, {});
    for (const int arm : arms) run.arms.push_back(all.at(arm));
    return run;
  }

  static std::string labels(const Run& run) {
    Strings all;
    for (const auto& arm : run.arms) all.push_back(label(arm.spec));
    return shell_join(all);
  }

  std::string id_;
  std::string case_;
  std::optional<std::int64_t> trial_;
  bool all_ = false;
  bool libraries_ = false;
  bool trials_ = false;
  bool conditions_ = false;
};

const Registered<ShowCommand> show_command({80, "show", "Show a stored run, or one of its trials"});

}  // namespace
}  // namespace crashrate
