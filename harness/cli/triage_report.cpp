#include "cli/triage_report.h"

#include "cli/replay_case.h"
#include "evidence/issue.h"
#include "evidence/outbox.h"
#include "os/scratch.h"

namespace crashrate {

Triage::Reporter reporter_for(const Invocation& invocation, const Store& store, const std::string& id,
                              const Triage& triage) {
  const std::filesystem::path& folder = triage.plan.folder;
  // Until the reporter is dropped, no other triage can write into the folder.
  const auto claim = std::make_shared<os::ClaimedFolder>(folder);
  if (!claim->is_ours())
    throw InputError("another triage is writing into {}; choose another folder with -o", folder.string());
  const auto write = [&, id, claim] {
    Outbox outbox(store, store.load_run(store.key_of(id).value()));
    const std::string title = suggested_title(outbox.choose_subject());
    outbox.write_folder(folder);
    return title;
  };
  const auto verify = [&](Seconds budget) {
    const ArmAddress& subject = triage.answer.subject;
    const Arm arm = store.load_run(store.key_of(subject.run).value()).arms.at(subject.arm);
    return verify_bundle(invocation, folder / "bundle.zip", arm.conditions.environment, arm.spec.fence,
                         budget);
  };
  return {write, verify};
}

}  // namespace crashrate
