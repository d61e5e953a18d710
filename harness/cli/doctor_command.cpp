#include "cli/commands.h"
#include "cli/output.h"
#include "doctor/checkup.h"
#include "prepare/preparer.h"

namespace crashrate {
namespace {

class DoctorCommand final : public Command {
 public:
  void declare(Flags& flags) override { case_flags_.declare(flags, {"environment", "env"}); }

  ExitCode execute(const Invocation& invocation) override {
    std::vector<Case> given(1);
    case_flags_.apply(given);
    const auto refuse = [](const std::string&) {
      throw InputError("that environment is not built; `crashrate run` builds it");
    };
    const auto [environment, hold] = Preparer({say, refuse}).environment_for(given[0]);

    const Checkup checkup = check_up(environment);
    present(invocation, to_terminal(checkup_document(checkup)), checkup_json(checkup));
    return ExitCode::as_expected;
  }

 private:
  CaseFlags case_flags_;
};

const Registered<DoctorCommand> doctor_command(
    {140, "doctor", "Show this machine's driver, GPUs and CUDA libraries, and their conflicts"});

}  // namespace
}  // namespace crashrate
