#include "cli/commands.h"
#include "cli/conduct.h"

namespace crashrate {
namespace {

class RunCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("TARGET", "", "A case, case:variant, a .toml, .cpp or .py file, or a folder of cases",
                 targets_);
    case_flags_.declare(flags);
    flags.toggle("--all-variants", "Run every variant of each case, not only the default", all_variants_);
    flags.toggle("--no-skips", "Exit 4 if any case or trial could not run", plan_.no_skips);
  }

  ExitCode execute(const Invocation& invocation) override {
    plan_.cases = chosen_cases(invocation, targets_, all_variants_);
    if (plan_.cases.empty()) {
      throw InputError("nothing to run; name a case from `crashrate list`, a file, or a command after --");
    }
    case_flags_.apply(plan_.cases);
    return conduct(invocation, "run", plan_, case_flags_.budget());
  }

 private:
  Words targets_;
  CaseFlags case_flags_;
  bool all_variants_ = false;
  Plan plan_;
};

}  // namespace

std::unique_ptr<Command> run_command() {
  return std::make_unique<RunCommand>();
}

}  // namespace crashrate
