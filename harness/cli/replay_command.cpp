#include "cli/commands.h"
#include "cli/execute_search.h"
#include "cli/output.h"
#include "environments/packages.h"
#include "evidence/bundle.h"
#include "evidence/mask.h"
#include "stats/interval.h"

namespace crashrate {
namespace {

/// Enough to see the fault with 99% probability, at the lower bound of its reported rate.
std::int64_t trials_for(const Reported& reported) {
  if (reported.faults == 0) return std::clamp<std::int64_t>(reported.trials, 1, 5000);
  const double lowest = stats::clopper_pearson({reported.faults, reported.trials}, 0.95).lower;
  return std::clamp<std::int64_t>(stats::clean_trials_needed(lowest, 0.99), 10, 5000);
}

/// Nothing that the bundle can make happen is left out or cut short, but the text of long sources.
std::string plan_text(const OpenedBundle& bundle, const Case& spec) {
  const auto whole = [](const std::string& text) { return one_line(text, std::string::npos); };
  std::string text = fmt::format(
      "this bundle reports: {}\nIts code would run as you, with no sandbox: {}, {} at a time, of\n  {}\n",
      one_line(bundle.replay.reported.title, 200), counted(planned_trials(spec).value_or(0), "trial"),
      spec.options.jobs,
      whole(spec.work.command.empty() ? spec.work.source.string() : shell_join(spec.work.command)));
  for (const auto& [name, value] : spec.work.params)
    text += fmt::format("  with the parameter {}\n", whole(fmt::format("{}={}", name, value)));
  for (const auto& [name, value] : spec.work.env)
    text += fmt::format("  with the variable {}\n", whole(fmt::format("{}={}", name, value)));
  if (!spec.options.provoke.empty()) text += fmt::format("  provoked with {}\n", whole(spec.options.provoke));
  for (const auto& library : spec.work.preload) text += fmt::format("  after loading {}\n", whole(library));
  for (const auto& [path, content] : bundle.sources) {
    const Words lines = split(content, "\n");
    const bool shown = lines.size() <= 30 && content.size() <= 4000;
    text += fmt::format("It brings sources/{}{}\n", whole(path),
                        shown ? ":" : ", which is long; read it with unzip -p");
    for (const auto& line : shown ? lines : Words{}) text += fmt::format("  | {}\n", line);
  }
  if (bundle.replay.reported.repro_was_masked)
    text += "Private parts of it were masked, so it may not run as it did.\n";
  if (!spec.software.recipe) return text + "Nothing would be installed.";
  return text +
         fmt::format("It would install, into the cache:\n  {}\n",
                     shell_join(concat({spec.software.recipe->conda, spec.software.recipe->pip}))) +
         (spec.software.recipe->channels.empty()
              ? ""
              : fmt::format("from the channels {}\n", shell_join(spec.software.recipe->channels))) +
         "To use your present environment instead, pass --here.";
}

class ReplayCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.value("BUNDLE", "", "A zip from `crashrate report --format bundle`", into(bundle_));
    flags.toggle("--here", "Use the present environment, and list how it differs", into(here_));
    case_flags_.declare(flags);
  }

  ExitCode execute(const Invocation& invocation) override {
    if (bundle_.empty()) throw InputError("name the bundle to replay");
    const OpenedBundle bundle = open_bundle(bundle_);
    const Reported& reported = bundle.replay.reported;
    Replay search;
    Plan& plan = search.plan = {{{case_for(bundle.replay)}, case_flags_.cap()}, reported};
    case_flags_.apply(plan.cases);
    if (!confirm(invocation, plan_text(bundle, plan.cases.front())))
      throw InputError("nothing was run; pass --yes to agree without being asked");

    Run run = search.new_run(invocation.command_line, invocation.confidence());
    Store store = Store::open_or_create(invocation.store);
    Case& spec = plan.cases.front();
    const auto folder = store.files_folder(run.id) / "sources";
    std::filesystem::create_directories(folder);
    for (const auto& [path, content] : bundle.sources) {
      std::filesystem::create_directories((folder / path).parent_path());
      os::write_file(folder / path, content);
      if (content.starts_with("#!"))
        permissions(folder / path, std::filesystem::perms::owner_exec, std::filesystem::perm_options::add);
    }
    // A command finds its scripts by relative paths. A source gets a fresh folder for each trial.
    if (!spec.work.command.empty()) spec.work.directory = folder;
    if (!spec.work.source.empty()) set_source(spec, folder / spec.work.source);

    if (spec.software.recipe) install_or_do_without(spec);
    return execute_search(invocation, search, store, std::move(run), case_flags_.budget());
  }

 private:
  [[nodiscard]] Case case_for(const BundledCase& replay) const {
    const Reported& reported = replay.reported;
    Case spec = replay.spec;
    spec.schedule.trials = trials_for(reported);
    for (auto& word : spec.work.command) {
      if (word.starts_with("~/")) word.replace(0, 1, own_identity().home);
    }
    spec.counting.expect = reported.faults > 0 ? Expect::faults : Expect::clean;
    const MatchKind kind = reported.bugs.empty() ? MatchKind::signature : MatchKind::bug;
    for (const auto& id : reported.bugs.empty() ? reported.signatures : reported.bugs)
      spec.counting.match.push_back({kind, id});
    for (const auto& id : reported.other_signatures)
      spec.counting.allow.push_back({MatchKind::signature, id});

    const auto& packages = reported.conditions.packages;
    if (here_ || packages.empty() || !case_flags_.given().software.environment.empty()) return spec;
    const Environment present = activate({});
    if (!differences(packages, installed_packages(present, ask_python(present))).empty())
      spec.software.recipe = recipe_for(packages);
    return spec;
  }

  /// The user has already agreed to this very list.
  static void install_or_do_without(Case& spec) {
    try {
      Preparer({say, [](const std::string&) {}}).prepare(spec);
    } catch (const Unavailable& obstacle) {
      say(fmt::format("{}\nTrying the present environment instead.", obstacle.what()));
      spec.software.recipe.reset();
    }
  }

  std::string bundle_;
  bool here_ = false;
  CaseFlags case_flags_;
};

const Registered<ReplayCommand> replay_command(
    {70, "replay", "Run someone's bundle, and say whether the same crash appears", takes_slurm});

}  // namespace
}  // namespace crashrate
