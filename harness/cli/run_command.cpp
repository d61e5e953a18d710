#include "cli/commands.h"
#include "cli/execute_search.h"
#include "searches/run/run_cases.h"

namespace crashrate {
namespace {

class RunCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("TARGET", "",
                 "A case, case:variant, a .toml, .cpp, .py or .ipynb file, or a folder of cases",
                 into(targets_));
    case_flags_.declare(flags);
    flags.toggle("--all-variants", "Run every variant of each case, not only the default",
                 into(all_variants_));
    flags.toggle("--no-skips", "Exit 4 if any case or trial could not run", into(search_.plan.no_skips));
  }

  ExitCode execute(const Invocation& invocation) override {
    search_.plan.cases = chosen_cases(invocation, targets_, all_variants_);
    if (search_.plan.cases.empty())
      throw InputError("nothing to run; name a case from `crashrate list`, a file, or a command after --");
    case_flags_.apply(search_.plan.cases);
    search_.plan.flags = case_flags_.words_for_search();
    return execute_search(invocation, search_, case_flags_.budget());
  }

 private:
  Strings targets_;
  CaseFlags case_flags_;
  bool all_variants_ = false;
  RunCases search_;
};

const Registered<RunCommand> run_command(
    {10, "run", "Run cases, files or `-- COMMAND...` many times, and give the crash rate with bounds",
     takes_command | takes_slurm | takes_ci_files});

}  // namespace
}  // namespace crashrate
