#include "cases/targets.h"
#include "cli/commands.h"
#include "cli/execute_search.h"
#include "searches/compare/compare.h"

namespace crashrate {
namespace {

class CompareCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("TARGET", "", "Two or more cases or variants; each is compared with the first",
                 into(targets_));
    flags.value("-a", "COMMAND", "The first command, split as a shell splits words", into(first_));
    flags.values("-b", "COMMAND", "A command to compare with it", into(others_));
    flags.values("--environment", "PATH",
                 "Given twice or more, compares one target across those environments", into(environments_));
    case_flags_.declare_for_search(flags, "The most pairs to run (500)", {"environment"});
  }

  ExitCode execute(const Invocation& invocation) override {
    Compare search;
    Plan& plan = search.plan = {.cases = chosen_cases(invocation, targets_), .cap = case_flags_.cap()};
    if (!first_.empty() || !others_.empty()) {
      if (first_.empty() || others_.empty() || !plan.cases.empty())
        throw InputError("give -a and -b together, and no other target");
      for (const auto& text : concat({{first_}, others_})) {
        plan.cases.push_back(command_case(shell_split(text)));
        plan.cases.back().name = text;
      }
    }
    if (environments_.size() > 1) {
      if (plan.cases.size() != 1) throw InputError("to compare environments, name exactly one target");
      plan.cases.resize(environments_.size(), plan.cases.front());
    }
    if (plan.cases.size() < 2)
      throw InputError(
          "give two or more cases or variants, or -a and -b, or one target with --environment twice");
    for (std::size_t index = 0; !environments_.empty() && index < plan.cases.size(); ++index) {
      const std::string& path = environments_[environments_.size() == 1 ? 0 : index];
      Case& spec = plan.cases[index];
      setting_named("environment").apply(spec, {{path}, fs::current_path()});
      if (environments_.size() > 1)
        spec.variant = spec.variant == default_variant ? path : spec.variant + " in " + path;
    }
    case_flags_.apply(plan.cases);
    return execute_search(invocation, search, case_flags_.budget());
  }

 private:
  Strings targets_;
  std::string first_;
  Strings others_;
  Strings environments_;
  CaseFlags case_flags_;
};

const Registered<CompareCommand> compare_command(
    {20, "compare", "Interleave variants, commands or environments until one is shown to be worse",
     takes_command | takes_slurm});

}  // namespace
}  // namespace crashrate
