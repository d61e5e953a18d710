#include "cli/commands.h"
#include "cli/execute_search.h"
#include "cli/output.h"
#include "environments/environment_cache.h"
#include "evidence/outbox.h"
#include "evidence/output_kind.h"
#include "fence/fence.h"
#include "model/provocation.h"
#include "os/files.h"
#include "prepare/preparer.h"
#include "searches/bisect/versions.h"
#include "searches/reduce/reduce.h"
#include "workflows/triage/triage.h"
#include "workload/kind.h"

namespace crashrate {
namespace {

std::string triage_question(const TriagePlan& plan) {
  const Case& spec = plan.cases.at(0);
  std::string text = fmt::format(
      "this runs {} many times, for up to {}, and writes a report into {}. It asks nothing more.\n",
      one_line(label(spec), 100), format_duration(plan.budget), plan.folder.string());
  if (plan.git) text += "It runs in checkouts of its own, in the cache, and leaves yours as it is.\n";
  if (const auto needs = requirements_of(spec); needs && !is_built(*needs))
    text += fmt::format("It first installs, into the cache:\n{}\n", trim(requirements_summary(*needs)));
  if (const std::string obstacle = obstacle_to_fencing(spec.fence); !obstacle.empty()) {
    text +=
        fmt::format("It cannot reduce, and replays its report with all your rights, because {}.\n", obstacle);
  } else if (!spec.fence.is_wanted) {
    text += fmt::format("{}\n", unfenced_warning);
  }
  return text + (plan.installs ? "It may install, into the cache, other releases of the package that "
                                 "crashes, and the packages that its report lists; --no-install forbids that."
                               : "");
}

class TriageCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("TARGET", "", "A script, notebook, .cpp file or case; or a command after --",
                 into(targets_));
    flags.value("-o,--output", "DIR", "Where to write the report (triage-DATE-TIME-ID)", into(folder_));
    flags.value("--git", "GOOD..BAD",
                "Work on the commit BAD, and find the one since GOOD that brought the bug", into(commits_));
    flags.toggle("--no-install{false}",
                 "Do not install other releases of the package that crashes, or the bundle's packages",
                 into(plan_.installs));
    declare_device_fault_cap(flags, plan_.most_device_faults);
    declare_mask_flags(flags, plan_.mask, plan_.keep);
    case_flags_.declare_for_search(
        flags, "The most trials of the first stage (300); --time-budget is 1h unless it is given");
    case_flags_.declare_fence(flags);
  }

  ExitCode execute(const Invocation& invocation) override {
    plan_.cases = one_case(invocation, targets_, case_flags_, "triage");
    Case& spec = plan_.cases.front();
    take_source_from_command(spec);
    if (spec.options.provoke == automatic_recipe) spec.options.provoke.clear();
    spec.after_fault.diagnose = false;
    plan_.cap = case_flags_.cap();
    plan_.budget = case_flags_.budget().value_or(plan_.budget);
    plan_.folder = fs::absolute(folder_).lexically_normal();
    require_folder(invocation, spec);
    if (!commits_.empty()) {
      const std::string variant = spec.variant;
      spec = cases_for_commits(spec, plan_.git.emplace(read_git_range(fs::current_path(), commits_)), say)
                 .back();
      spec.variant = variant;
      spec.software.checkout->runs_at_top = false;
    }
    require_consent(invocation, triage_question(plan_));
    return execute_search(invocation, search_, plan_.budget);
  }

 private:
  void require_folder(const Invocation& invocation, const Case& spec) const {
    require_writable_folder(plan_.folder);
    if (spec.work.source.stem() == "minimal" &&
        os::is_same_file(spec.work.source.parent_path(), plan_.folder))
      throw InputError("the minimal script would overwrite the target; choose another folder with -o");
    // An earlier report may be replaced, with the script that came with it.
    for (const auto& file : os::glob(plan_.folder, "{issue.{md,html},bundle.zip}"))
      require_replaceable(file, OutputKind::report);
    for (const auto& script : os::glob(plan_.folder, "minimal.{py,ipynb,sh}")) {
      if (!is_earlier_result(invocation.store, Triage::command, script))
        throw InputError(
            "the report would overwrite {}, which no triage left as it is; choose another folder with -o",
            script.string());
    }
  }

  Strings targets_;
  std::string commits_;
  std::string folder_ = "triage-" + new_run_id(unix_now());
  CaseFlags case_flags_;
  Triage search_;
  TriagePlan& plan_ = search_.plan;
};

const Registered<TriageCommand> triage_command(
    {5, "triage", "Take a crash all the way to its cause, a minimal script and an issue to post",
     takes_command});

}  // namespace

}  // namespace crashrate
