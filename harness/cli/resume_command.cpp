#include "cli/commands.h"
#include "cli/execute_search.h"
#include "model/serial.h"
#include "store/upgrade.h"

namespace crashrate {
namespace {

class ResumeCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.value("RUN", "", "A run's id, or its start (the latest run)", into(id_));
    flags.value("--more", "N", "Allow N more trials than it was given; for `compare`, pairs",
                [this](const std::string& text) { more_ = whole_number(text, 1, most_trials); });
    case_flags_.declare(flags);
    case_flags_.declare_fence(flags);
  }

  ExitCode execute(const Invocation& invocation) override {
    Run run = [&] {
      const Store store = Store::open(invocation.store);
      return store.load_run(store.find_run(id_));
    }();
    if (invocation.chosen_confidence.value_or(run.confidence) != run.confidence)
      throw InputError("the run was begun with --confidence {}, which cannot change midway", run.confidence);
    const auto search = load_search(run);
    const auto cases = search->shared().cases;
    auto flagged = cases;
    case_flags_.apply(flagged);
    for (std::size_t index = 0; index < flagged.size(); ++index) {
      flagged[index].work.has_given_jobs = cases[index].work.has_given_jobs;
      if (const Strings changed = differing_fields(cases[index], flagged[index]); !changed.empty()) {
        throw InputError(
            "a run keeps its settings, since rates under different ones are never pooled, and the flags "
            "would change {}; leave them out, {}or start a new run",
            join(changed, ", "), case_flags_.cap() ? "add trials with --more, " : "");
      }
    }
    if (more_ > 0) {
      if (is_stage(run.id)) throw InputError("{} is a stage of another run; resume that one", run.id);
      search->allow_more(run, more_);
      search->finished = false;
    }
    Store store = Store::open_or_create(invocation.store);
    run.search = search->stored();
    if (!search->finished) run = upgraded_for_new_trials(std::move(run), store);
    search->load(run.search);
    return execute_search(invocation, *search, store, std::move(run), case_flags_.budget());
  }

 private:
  std::string id_;
  std::int64_t more_ = 0;
  CaseFlags case_flags_;
};

const Registered<ResumeCommand> resume_command(
    {50, "resume", "Finish an interrupted run or search, or give one more trials",
     takes_slurm | takes_ci_files});

}  // namespace
}  // namespace crashrate
