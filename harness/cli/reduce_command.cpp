#include "cases/shipped.h"
#include "cli/commands.h"
#include "cli/execute_search.h"
#include "cli/output.h"
#include "os/files.h"

namespace crashrate {
namespace {

class ReduceCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("TARGET", "", "What runs after the imports or preloads; with --imports it may be left out",
                 into(targets_));
    flags.value("-o,--output", "FILE", "Where to write the minimal script (in the store)",
                [this](const std::string& file) {
                  require_writable(file);
                  plan_.output = std::filesystem::absolute(file);
                });
    case_flags_.declare_for_search(flags, "The most trials of the whole list, to learn its rate (300)");
  }

  ExitCode execute(const Invocation& invocation) override {
    const Case& given = case_flags_.given();
    if (targets_.empty() && !invocation.command && !given.work.imports.empty())
      targets_ = {shipped_root() / "cases/scripts/imports.py"};
    plan_.cases = chosen_cases(invocation, targets_);
    if (plan_.cases.size() != 1) throw InputError("name one target to reduce, or give --imports a,b,c");
    case_flags_.apply(plan_.cases);
    plan_.cap = case_flags_.cap();

    const Case& spec = plan_.cases.front();
    plan_.reduce_preloads =
        given.work.imports.empty() && (!given.work.preload.empty() || spec.work.imports.empty());
    if (plan_.reduce_preloads && spec.work.preload.empty()) {
      throw InputError("there is no list to reduce; give --imports a,b,c or --preload LIB...");
    }
    if (os::is_same_file(plan_.output, spec.work.source))
      throw InputError("-o names the target itself; choose another file");
    return execute_search(invocation, search_, case_flags_.budget());
  }

 private:
  Words targets_;
  CaseFlags case_flags_;
  Reduce search_;
  ReducePlan& plan_ = search_.plan;
};

const Registered<ReduceCommand> reduce_command(
    {30, "reduce", "Find the smallest ordered set of imports or preloads that still faults",
     takes_command | takes_slurm});

}  // namespace
}  // namespace crashrate
