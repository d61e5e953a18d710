#include "cli/commands.h"
#include "cli/execute_search.h"
#include "cli/output.h"
#include "evidence/bundle.h"
#include "fence/fence.h"
#include "searches/replay/replay.h"
#include "workflows/own_build.h"
#include "workflows/replay.h"

namespace crashrate {
namespace {

std::string files_text(const OpenedBundle& bundle, bool builds) {
  std::string text;
  Strings of_project;
  for (int shown_so_far = 0; const auto& [path, content] : bundle.sources) {
    if (builds && contains(bundle.replay.project.code, path)) {
      of_project.push_back(one_line(path, std::string::npos));
      continue;
    }
    const Strings lines = split(content, "\n");
    const bool shown =
        lines.size() <= 30 && content.size() <= 4000 && !is_binary(content) && ++shown_so_far <= 10;
    text += fmt::format("It brings sources/{}{}\n", one_line(path, std::string::npos),
                        shown ? ":" : "; read it with unzip -p");
    for (const auto& line : shown ? lines : Strings{}) text += fmt::format("  | {}\n", line);
  }
  if (!of_project.empty())
    text += fmt::format("It brings its project's sources too: {}\n", first_few(of_project, 40));
  if (!bundle.binaries.empty())
    text += fmt::format("And in {}, {} that its build made.\n", bundle::binaries,
                        counted(std::ssize(bundle.binaries), "file"));
  return text;
}

std::string rights_sentence(const Fencing& fence) {
  if (fence.is_up) return "Its code would run behind the fence, where it can still read your files.";
  return fmt::format("Its code would run with all your rights, because {}.",
                     fence.is_wanted ? obstacle_to_fencing(fence) : "you passed --no-fence");
}

/// Nothing that the bundle can make happen is left out or cut short, but the text of long sources.
std::string plan_text(const OpenedBundle& bundle, const Case& spec) {
  const auto whole = [](const std::string& text) { return one_line(text, std::string::npos); };
  std::string text = fmt::format(
      "this bundle reports: {}\n{}\nIt would run up to {}, {} at a time, of\n  {}\n",
      one_line(bundle.replay.reported.title, 200), rights_sentence(spec.fence),
      counted(planned_trials(spec).value_or(0), "trial"), spec.options.jobs, whole(command_line(spec.work)));
  if (const Serving& serving = spec.work.serving; !serving.client.empty())
    text += fmt::format("  as a server that is ready at {}, with the client\n  {}\n", whole(serving.ready),
                        whole(client_line(serving)));
  if (const auto& build = spec.software.build)
    text += fmt::format("  after a build{}, by\n  {}\n",
                        spec.fence.is_up ? " that is fenced too but may use the network" : "",
                        whole(build->command));
  for (const auto& [name, value] : spec.work.params)
    text += fmt::format("  with the parameter {}\n", whole(fmt::format("{}={}", name, value)));
  for (const auto& [name, value] : spec.work.env)
    text += fmt::format("  with the variable {}\n", whole(fmt::format("{}={}", name, value)));
  if (!spec.options.provoke.empty()) text += fmt::format("  provoked with {}\n", whole(spec.options.provoke));
  for (const auto& library : spec.work.preload) text += fmt::format("  after loading {}\n", whole(library));
  if (!spec.work.input.empty()) text += fmt::format("  with the input {}\n", whole(spec.work.input.string()));
  text += files_text(bundle, spec.software.build.has_value());
  if (const Strings& missing = bundle.replay.reported.left_out; !missing.empty())
    text += fmt::format("It also used these, which it does not bring: {}\n", whole(first_few(missing)));
  if (bundle.replay.reported.repro_was_masked)
    text += "Private parts of it were masked, so it may not run as it did.\n";
  if (!spec.software.needs) return text + "Nothing would be installed.";
  for (const auto& remark : spec.software.needs->remarks) text += whole(remark) + "\n";
  return text +
         fmt::format("It would install, into the cache:\n  {}\n",
                     shell_join(concat({spec.software.needs->conda, spec.software.needs->pip}))) +
         (spec.software.needs->channels.empty()
              ? ""
              : fmt::format("from the channels {}\n", shell_join(spec.software.needs->channels))) +
         "To use your present environment instead, pass --here.";
}

class ReplayCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.value("BUNDLE", "", "A zip from `crashrate report --format bundle`", into(bundle_));
    flags.toggle("--here", "Use the present environment, and your own build of what the bundle has a copy of",
                 into(here_));
    case_flags_.declare(flags);
    case_flags_.declare_fence(flags);
  }

  ExitCode execute(const Invocation& invocation) override {
    if (bundle_.empty()) throw InputError("name the bundle to replay");
    const OpenedBundle bundle = open_bundle(bundle_);
    const Reported& reported = bundle.replay.reported;
    Replay search;
    Plan& plan = search.plan = {{{case_to_replay(bundle.replay)}, case_flags_.cap()}, reported};
    Case& spec = plan.cases.front();
    // With -n, the user wants a rate.
    if (plan.cap) spec.schedule.until_fault = spec.schedule.impatient = false;
    const bool uses_own = here_ || !case_flags_.given().software.environment.empty();
    if (!uses_own) spec.software.needs = requirements_to_replay(reported);
    if (uses_own) spec.counting.suspect_line = reported.line;
    // A gate is then for the reported bug too.
    if (case_flags_.has_gate()) spec.counting.expect = Expect::clean;
    case_flags_.apply(plan.cases);
    fence_if_possible(spec);
    require_consent(invocation, plan_text(bundle, plan.cases.front()));

    Run run = search.new_run(invocation.command_line, invocation.confidence());
    Store store = Store::open_or_create(invocation.store);
    const fs::path place = store.files_folder(run.id);
    Case control = spec;
    unpack_sources(bundle, place, spec);
    if (spec.software.needs) install_or_do_without(spec, say);
    search.plan.bundled = code_brought_by(bundle);
    if (uses_own)
      use_own_code(bundle, place, {say, std::bind_front(require_consent, std::cref(invocation))},
                   search.plan);
    if (!search.plan.own.empty())
      unpack_sources(bundle, place / "control", search.plan.control.emplace(control));
    return execute_search(invocation, search, store, std::move(run), case_flags_.budget());
  }

 private:
  std::string bundle_;
  bool here_ = false;
  CaseFlags case_flags_;
};

const Registered<ReplayCommand> replay_command(
    {70, "replay", "Run someone's bundle, and say whether the same crash appears", takes_slurm});

}  // namespace
}  // namespace crashrate
