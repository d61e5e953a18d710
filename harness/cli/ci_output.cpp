#include "base/pattern.h"
#include "cli/output.h"
#include "evidence/bundle.h"
#include "evidence/gather.h"
#include "os/signals.h"
#include "os/variables.h"
#include "report/ci.h"

namespace crashrate {
namespace {

void add_to_summaries(const Invocation& invocation, const Document& summary) {
  // GitHub drops a step's summary of over 1 MiB.
  const std::string markdown = to_markdown(summary, 900'000, 2);
  for (const auto& file :
       std::set{invocation.ci.summary, os::lookup(os::current_variables(), "GITHUB_STEP_SUMMARY")}) {
    if (!file.empty()) os::append_file(file, markdown);
  }
}

std::map<int, TrialRecord> surprising_trials(const Store& store, RunKey key, const Run& run) {
  std::map<int, TrialRecord> trials;
  for (int index = 0; const auto& arm : run.arms) {
    if (const Group* group = surprising_group(arm))
      trials[index] = store.load_trial(key, index, group->first_trial).value();
    ++index;
  }
  return trials;
}

void write_bundles(const std::filesystem::path& folder, const Store& store, const Run& run) {
  static const Pattern unsafe("[^A-Za-z0-9_-]+");
  for (int index = 0; index < std::ssize(run.arms); ++index) {
    if (status_of(run.arms[index]) != Status::failed) continue;
    Mask mask = mask_for(run);
    Evidence evidence = gather(store, run, index, mask);
    const std::string name = unsafe.replace(label(evidence.arm().spec), [](const Words&) { return "-"; });
    const auto file = folder / fmt::format("{}-{}.zip", index + 1, name.substr(0, 80));
    os::write_file(file, make_bundle(evidence, store, mask));
    say("wrote " + file.string());
  }
}

}  // namespace

void declare_summary_flag(Flags& flags, CiFiles& files) {
  flags.value("--summary", "FILE", "Add a summary in Markdown to this file",
              [&](const std::string& file) { require_writable(files.summary = file); });
}

void declare_ci_flags(Flags& flags, CiFiles& files) {
  flags.value("--junit", "FILE", "Write JUnit XML, with a test for each case and variant",
              [&](const std::string& file) { require_writable(files.junit = file); });
  declare_summary_flag(flags, files);
  flags.value("--bundles", "DIR", "Write a bundle there for each case that fails",
              [&](const std::string& folder) {
                std::error_code ignored;
                std::filesystem::create_directories(folder, ignored);
                if (folder.empty() || !os::can_write(folder + "/0.zip"))
                  throw InputError("cannot write in the folder \"{}\"", folder);
                files.bundles = folder;
              });
}

void write_for_ci(const Invocation& invocation, const Store& store, const Run& run, bool no_skips) {
  const RunKey key = store.key_of(run.id).value();
  if (!invocation.ci.junit.empty())
    os::write_file(invocation.ci.junit, junit_xml(run, no_skips, surprising_trials(store, key, run)));
  add_to_summaries(invocation, ci_summary(run, no_skips));
  annotate(invocation, annotations(run, no_skips, os::lookup(os::current_variables(), "GITHUB_WORKSPACE")));
  if (!invocation.ci.bundles.empty() && os::pending_interrupt() == 0)
    write_bundles(invocation.ci.bundles, store, run);
}

void write_for_ci(const Invocation& invocation, const History& history) {
  add_to_summaries(invocation, ci_summary(history));
  annotate(invocation, annotations(history));
}

}  // namespace crashrate
