#include "cli/triage_report.h"

#include "cli/replay_case.h"
#include "evidence/bundle.h"
#include "evidence/gather.h"
#include "evidence/issue.h"
#include "os/files.h"

namespace crashrate {

Triage::Reporter reporter_for(const Invocation& invocation, const Store& store, const std::string& id,
                              const Triage& triage) {
  const std::filesystem::path& folder = triage.plan.folder;
  const auto write = [&, id] {
    const Run run = store.load_run(store.key_of(id).value());
    Mask mask = mask_for(run);
    Evidence evidence = gather(store, run, std::nullopt, mask);
    create_directories(folder);
    os::publish_file(folder / "bundle.zip", make_bundle(evidence, store, mask));
    os::publish_file(folder / "issue.md", markdown_report(evidence));
    os::publish_file(folder / "issue.html", html_report(evidence));
    // All that is in the folder may be posted.
    if (const auto& script = triage.answer.script_file; !script.empty())
      os::publish_file(script, mask.code(triage.answer.script));
    return suggested_title(evidence);
  };
  const auto verify = [&](Seconds budget) {
    const ArmAddress& subject = triage.answer.subject;
    const Arm arm = store.load_run(store.key_of(subject.run).value()).arms.at(subject.arm);
    return verify_bundle(invocation, folder / "bundle.zip", arm.conditions.environment, budget);
  };
  return {write, verify};
}

}  // namespace crashrate
