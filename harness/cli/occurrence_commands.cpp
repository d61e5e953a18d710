
#include "base/error.h"
#include "cli/commands.h"
#include "cli/execute_search.h"
#include "cli/output.h"
#include "os/scratch.h"
#include "report/stack_text.h"
#include "workflows/inspect.h"
#include "workflows/occurrence.h"
#include "workflows/watch.h"

namespace crashrate {
namespace {

/// A job that fails once cannot be run again for a better store, so its answer goes elsewhere.
std::pair<Store, Run> save_somewhere(Occurrence& occurrence, Invocation& invocation) {
  const auto save = [&] {
    Store store = Store::open_or_create(invocation.store);
    Run run = occurrence.save(store);
    return std::pair(std::move(store), std::move(run));
  };
  try {
    return save();
  } catch (const std::exception& error) {
    invocation.store = os::make_unique_folder(os::tmp_folder(), "crashrate-store-");
    say(fmt::format("{}. The run is kept in {} instead", error.what(), invocation.store.string()));
    return save();
  }
}

/// Where to find more, and then the next step.
void say_what_next(const Invocation& invocation, const Run& run) {
  const auto command = [&](const Strings& words) {
    return shell_join(concat({words, store_flag(invocation)}));
  };
  if (!run.arms.front().groups.empty())
    say(fmt::format("for all of it: {}; for an issue: {}",
                    command({"crashrate", "show", run.id, "--trial", "1"}),
                    command({"crashrate", "report", run.id})));
  for (const auto& line : split(next_step_text(invocation, *load_search(run), run), "\n")) say(line);
}

void present_occurrence(const Invocation& invocation, const std::string& text, const Store& store,
                        const Run& run, const TrialRecord& trial) {
  present(invocation, text, store, run, [&](const Run& shown, Mask* mask) {
    const auto search = load_search(shown);
    Json json = search->json(shown);
    json["next"] = text_or_null(next_step_text(invocation, *search, shown));
    json["trial"] = trial_json(mask == nullptr ? trial : mask->all(trial));
    return json;
  });
}

class WatchCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("JOB", "", "The command and its arguments, after --", [](const Strings& words) {
      throw InputError("put -- before the job, as in `crashrate watch -- {}`", shell_join(words));
    });
    flags.value("--stall", "TIME", "Explain where the job stands once it has shown no progress for this long",
                [this](const std::string& text) { plan_.stall = parse_duration(text); });
    flags.value("--job", "NAME",
                "Join this run with those of other nodes that are given the same name (the launcher's)",
                into(job_name_));
    flags.toggle("--gpu-dump", "Have the driver name a faulting kernel. It then aborts that process itself",
                 into(plan_.gpu_dump));
  }

  ExitCode execute(const Invocation& given) override {
    if (!given.command || given.command->empty())
      throw InputError("name the job after --, as in `crashrate watch -- python3 train.py`");
    if (given.json == "-") throw InputError("standard output is the job's own; give --json a file");
    plan_.command = *given.command;
    Invocation invocation = given;
    Occurrence occurrence(given.command_line, {}, job_name_);
    Strings told;
    const auto keep = [&](const Sighting& seen) {
      occurrence.take(seen);
      const Ending& ending = occurrence.trial().ending;
      const auto [store, run] = save_somewhere(occurrence, invocation);
      Strings gist{seen.job.alive.empty() ? "" : "stalled"};
      for (const Ending* one : endings_in(ending)) gist.push_back(one->signature);
      const bool is_notable =
          is_fault(ending.outcome) || !seen.job.alive.empty() || (ending.ranks && !ending.ranks->empty());
      const bool is_news = std::exchange(told, gist) != gist && is_notable;
      if (is_news) {
        say("what `watch` saw:\n" + to_terminal(load_search(run)->document(run, Detail::brief)));
        say_what_next(invocation, run);
      }
      present_occurrence(invocation, "", store, run, occurrence.trial());
    };
    watch_job(plan_, {keep, say});
  }

 private:
  WatchPlan plan_;
  std::string job_name_;
};

class InspectCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("PID|CORE|LOG", "",
                 "A running process, a core file, or one job's logs, flight recorder dumps or stores",
                 into(targets_));
  }

  ExitCode execute(const Invocation& given) override {
    if (targets_.empty()) throw InputError("name a process id, a core file, or logs");
    Invocation invocation = given;
    Occurrence occurrence(given.command_line, targets_);
    bool is_alive = false;
    if (const auto stores = stores_among(targets_); !stores.empty()) {
      occurrence.take(inspect_stores(stores));
    } else {
      const Sighting seen = inspect_evidence(targets_, std::bind_front(&Occurrence::expect, &occurrence));
      occurrence.take(seen);
      is_alive = !seen.job.alive.empty();
    }
    const auto [store, run] = save_somewhere(occurrence, invocation);
    Document document = load_search(run)->document(run, Detail::brief);
    // The answer comes last, where it stays on the screen.
    if (is_alive) document.insert(document.begin(), doc::Code{stacks_text(occurrence.trial().ending)});
    present_occurrence(invocation, to_terminal(document), store, run, occurrence.trial());
    say_what_next(invocation, run);
    return ExitCode::as_expected;
  }

 private:
  Strings targets_;
};

const Registered<WatchCommand> watch_command(
    {12, "watch", "Run a real job once, as if typed, and explain it if it crashes or stalls", takes_command});
const Registered<InspectCommand> inspect_command({14, "inspect",
                                                  "Explain a running process, a core file or saved logs"});

}  // namespace
}  // namespace crashrate
