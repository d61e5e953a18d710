#include "campaign/campaign.h"
#include "cli/commands.h"
#include "cli/conduct.h"
#include "cli/output.h"
#include "evidence/bundle_reader.h"
#include "evidence/mask.h"
#include "provision/packages.h"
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
      spec.jobs, whole(spec.command.empty() ? spec.source.string() : shell_join(spec.command)));
  for (const auto& [name, value] : spec.params)
    text += fmt::format("  with the parameter {}\n", whole(fmt::format("{}={}", name, value)));
  for (const auto& [name, value] : spec.env)
    text += fmt::format("  with the variable {}\n", whole(fmt::format("{}={}", name, value)));
  for (const auto& library : spec.preload) text += fmt::format("  after loading {}\n", whole(library));
  for (const auto& [path, content] : bundle.sources) {
    const Words lines = split(content, "\n");
    const bool shown = lines.size() <= 30 && content.size() <= 4000;
    text += fmt::format("It brings sources/{}{}\n", whole(path),
                        shown ? ":" : ", which is long; read it with unzip -p");
    for (const auto& line : shown ? lines : Words{}) text += fmt::format("  | {}\n", line);
  }
  if (bundle.replay.reported.repro_was_masked)
    text += "Private parts of it were masked, so it may not run as it did.\n";
  if (!spec.recipe) return text + "Nothing would be installed.";
  return text +
         fmt::format("It would install, into the cache:\n  {}\n",
                     shell_join(concat({spec.recipe->conda, spec.recipe->pip}))) +
         (spec.recipe->channels.empty()
              ? ""
              : fmt::format("from the channels {}\n", shell_join(spec.recipe->channels))) +
         "To use your present environment instead, pass --here.";
}

class ReplayCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.value("BUNDLE", "", "A zip from `crashrate report --format bundle`", bundle_);
    flags.toggle("--here", "Use the present environment, and list how it differs", here_);
    case_flags_.declare(flags);
  }

  ExitCode execute(const Invocation& invocation) override {
    if (bundle_.empty()) throw InputError("name the bundle to replay");
    const OpenedBundle bundle = open_bundle(bundle_);
    const Reported& reported = bundle.replay.reported;
    Plan plan{.cases = {case_for(bundle.replay)}, .reported = reported};
    case_flags_.apply(plan.cases);
    if (!confirm(invocation, plan_text(bundle, plan.cases.front())))
      throw InputError("nothing was run; pass --yes to agree without being asked");

    Run run = new_run("replay", invocation.command_line, invocation.confidence(), plan);
    Store store = Store::open_or_create(invocation.store);
    Case& spec = run.plan.cases.front();
    const auto folder = store.files_folder(run.id) / "sources";
    std::filesystem::create_directories(folder);
    for (const auto& [path, content] : bundle.sources) {
      std::filesystem::create_directories((folder / path).parent_path());
      os::write_file(folder / path, content);
      if (content.starts_with("#!"))
        permissions(folder / path, std::filesystem::perms::owner_exec, std::filesystem::perm_options::add);
    }
    // A command finds its scripts by relative paths. A source gets a fresh folder for each trial.
    if (!spec.command.empty()) spec.directory = folder;
    if (!spec.source.empty()) set_source(spec, folder / spec.source);

    if (spec.recipe) install_or_do_without(spec);
    return conduct(invocation, store, std::move(run), case_flags_.budget());
  }

 private:
  [[nodiscard]] Case case_for(const Replay& replay) const {
    const Reported& reported = replay.reported;
    Case spec = replay.spec;
    spec.trials = trials_for(reported);
    for (auto& word : spec.command) {
      if (word.starts_with("~/")) word.replace(0, 1, own_identity().home);
    }
    spec.expect = reported.faults > 0 ? Expect::faults : Expect::clean;
    for (const auto& id : reported.signatures) spec.match.push_back({MatchKind::signature, id});
    for (const auto& id : reported.other_signatures) spec.allow.push_back({MatchKind::signature, id});

    const auto& packages = reported.conditions.packages;
    if (here_ || packages.empty() || !case_flags_.given().environment.empty()) return spec;
    const Environment present = activate({});
    if (!differences(packages, installed_packages(present, ask_python(present))).empty())
      spec.recipe = recipe_for(packages);
    return spec;
  }

  /// The user has already agreed to this very list.
  static void install_or_do_without(Case& spec) {
    try {
      Provisioner({say, [](const std::string&) {}}).prepare(spec);
    } catch (const Unavailable& obstacle) {
      say(fmt::format("{}\nTrying the present environment instead.", obstacle.what()));
      spec.recipe.reset();
    }
  }

  std::string bundle_;
  bool here_ = false;
  CaseFlags case_flags_;
};

}  // namespace

std::unique_ptr<Command> replay_command() {
  return std::make_unique<ReplayCommand>();
}

}  // namespace crashrate
