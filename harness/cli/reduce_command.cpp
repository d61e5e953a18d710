#include "cases/shipped.h"
#include "cases/targets.h"
#include "cli/commands.h"
#include "cli/conduct.h"
#include "cli/output.h"

namespace crashrate {
namespace {

class ReduceCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("TARGET", "", "What runs after the imports or preloads; with --imports it may be left out",
                 targets_);
    flags.value("-o,--output", "FILE", "Where to write the minimal script (in the store)",
                [this](const std::string& file) {
                  require_writable(file);
                  plan_.output = std::filesystem::absolute(file);
                });
    case_flags_.declare_for_search(flags, "The most trials of the whole list, to learn its rate (300)");
  }

  ExitCode execute(const Invocation& invocation) override {
    const Case& given = case_flags_.given();
    if (targets_.empty() && !invocation.command && !given.imports.empty())
      targets_ = {shipped_root() / "cases/scripts/imports.py"};
    plan_.cases = chosen_cases(invocation, targets_);
    if (plan_.cases.size() != 1) throw InputError("name one target to reduce, or give --imports a,b,c");
    case_flags_.apply(plan_.cases);
    plan_.cap = case_flags_.cap();

    const Case& spec = plan_.cases.front();
    plan_.reduce_preloads = given.imports.empty() && (!given.preload.empty() || spec.imports.empty());
    if (plan_.reduce_preloads && spec.preload.empty()) {
      throw InputError("there is no list to reduce; give --imports a,b,c or --preload LIB...");
    }
    std::error_code ignored;
    if (equivalent(plan_.output, spec.source, ignored))
      throw InputError("-o names the target itself; choose another file");
    return conduct(invocation, "reduce", plan_, case_flags_.budget());
  }

 private:
  Words targets_;
  CaseFlags case_flags_;
  Plan plan_;
};

}  // namespace

std::unique_ptr<Command> reduce_command() {
  return std::make_unique<ReduceCommand>();
}

}  // namespace crashrate
