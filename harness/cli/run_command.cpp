#include <nlohmann/json.hpp>

#include "campaign/diagnose.h"
#include "campaign/run_cases.h"
#include "cases/targets.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "execute/local_slots.h"
#include "model/error.h"
#include "report/text.h"

namespace crashrate {
namespace {

class RunCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("TARGET", "", "A case, case:variant, a .toml, .cpp or .py file, or a folder of cases",
                 targets_);
    case_flags_.declare(flags);
    flags.toggle("--all-variants", "Run every variant of each case, not only the default", all_variants_);
    flags.toggle("--no-skips", "Exit 4 if any case or trial could not run", no_skips_);
  }

  ExitCode execute(const Invocation& invocation) override {
    const std::vector<Case> cases = chosen_cases(invocation);
    Store store = Store::open_or_create(invocation.store);
    Provisioner provisioner(say);
    Progress progress(case_flags_.budget());
    Campaign campaign(new_run("run", invocation.command_line, invocation.confidence()),
                      {[&](const Case& spec) { return provisioner.prepare(spec); },
                       [](int jobs) { return std::make_unique<LocalSlots>(jobs); }},
                      store, progress);
    for (const auto& spec : cases) campaign.add_arm(spec);

    const RunKey key = campaign.stored();
    const auto show = [&] {
      const Run run = store.load_run(key);
      present(invocation, run_text(run, Detail::brief), run_json(run));
      hint_at_details(invocation, run);
      return exit_code_of(run, no_skips_);
    };
    try {
      run_cases(campaign, case_flags_.budget());
      for (int index = 0; const auto& arm : store.load_run(key).arms) {
        if (arm.spec.diagnose) diagnose(campaign, index, arm, say);
        ++index;
      }
    } catch (...) {
      show();
      throw;
    }
    return show();
  }

 private:
  [[nodiscard]] std::vector<Case> chosen_cases(const Invocation& invocation) const {
    if (invocation.command && !targets_.empty()) {
      throw InputError("give targets or a command after --, not both; pass a value to {} with --param",
                       targets_[0]);
    }
    std::vector<Case> cases;
    if (invocation.command && !invocation.command->empty())
      cases.push_back(command_case(*invocation.command));
    for (const auto& target : targets_) {
      std::ranges::move(resolve_target(target, all_variants_ ? Variants::all : Variants::default_only),
                        std::back_inserter(cases));
    }
    if (cases.empty()) {
      throw InputError("nothing to run; name a case from `crashrate list`, a file, or a command after --");
    }
    case_flags_.apply(cases);
    return cases;
  }

  Words targets_;
  CaseFlags case_flags_;
  bool all_variants_ = false;
  bool no_skips_ = false;
};

}  // namespace

std::unique_ptr<Command> run_command() {
  return std::make_unique<RunCommand>();
}

}  // namespace crashrate
