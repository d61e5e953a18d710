#include "cli/commands.h"
#include "cli/execute_search.h"
#include "searches/provoke/provoke.h"

namespace crashrate {
namespace {

class ProvokeCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("TARGET", "", "A case, a .cpp or .py file; or a command after --", into(targets_));
    case_flags_.declare_for_search(flags, "The most trials in all; --time-budget is 5m unless it is given",
                                   {"provoke"});
  }

  ExitCode execute(const Invocation& invocation) override {
    Provoke search;
    ProvokePlan& plan = search.plan;
    plan.cases = one_case(invocation, targets_, case_flags_, "provoke");
    plan.cases.front().options.provoke.clear();
    plan.keeps_timeout = case_flags_.given().options.timeout != TrialOptions{}.timeout;
    plan.cap = case_flags_.cap();
    plan.budget = case_flags_.budget().value_or(plan.budget);
    return execute_search(invocation, search, plan.budget);
  }

 private:
  Strings targets_;
  CaseFlags case_flags_;
};

const Registered<ProvokeCommand> provoke_command({15, "provoke",
                                                  "Find the delays under which a rare crash shows sooner",
                                                  takes_command | takes_slurm});

}  // namespace

}  // namespace crashrate
