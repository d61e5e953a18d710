#include "base/pattern.h"
#include "cli/output.h"
#include "evidence/outbox.h"
#include "evidence/output_kind.h"
#include "os/signals.h"
#include "os/variables.h"
#include "report/ci.h"

namespace crashrate {
namespace {

std::set<std::string> summary_files(const Invocation& invocation) {
  std::set files{invocation.ci.summary, os::variable("GITHUB_STEP_SUMMARY")};
  files.erase("");
  return files;
}

void write_bundles(const fs::path& folder, const Store& store, const Run& run) {
  static const Pattern unsafe("[^A-Za-z0-9_-]+");
  for (int index = 0; index < std::ssize(run.arms); ++index) {
    if (status_of(run.arms[index]) != Status::failed) continue;
    Outbox outbox(store, run);
    const std::string name = unsafe.replace(label(outbox.choose_subject(index).arm().spec), "-");
    const auto file = folder / fmt::format("{}-{}.zip", index + 1, name.substr(0, 80));
    outbox.write_report(file, ReportFormat::bundle);
    say("wrote " + file.string());
  }
}

}  // namespace

void declare_summary_flag(Flags& flags, CiFiles& files) {
  flags.value("--summary", "FILE", "Add a summary in Markdown to this file", [&](const std::string& file) {
    require_replaceable(files.summary = file, OutputKind::summary);
  });
}

void declare_ci_flags(Flags& flags, CiFiles& files) {
  flags.value("--junit", "FILE", "Write JUnit XML, with a test for each case and variant",
              [&](const std::string& file) { require_replaceable(files.junit = file, OutputKind::junit); });
  declare_summary_flag(flags, files);
  flags.value("--bundles", "DIR", "Write a bundle there for each case that fails",
              [&](const std::string& folder) {
                std::error_code ignored;
                fs::create_directories(folder, ignored);
                if (folder.empty() || !os::can_write(folder + "/0.zip"))
                  throw InputError("cannot write in the folder \"{}\"", folder);
                files.bundles = folder;
              });
}

void write_for_ci(const Invocation& invocation, const Store& store, const Run& run, bool no_skips) {
  if (const auto summaries = summary_files(invocation);
      !invocation.ci.junit.empty() || !summaries.empty() || under_github_actions()) {
    Outbox outbox(store, run);
    if (!invocation.ci.junit.empty()) outbox.write_junit(invocation.ci.junit, no_skips);
    for (const auto& file : summaries) outbox.add_summary(file, no_skips);
    annotate(invocation, outbox.github_annotations(no_skips, os::variable("GITHUB_WORKSPACE")));
  }
  if (!invocation.ci.bundles.empty() && os::pending_interrupt() == 0)
    write_bundles(invocation.ci.bundles, store, run);
}

void write_for_ci(const Invocation& invocation, const History& history) {
  for (const auto& file : summary_files(invocation)) add_summary(file, history);
  annotate(invocation, annotations(history));
}

}  // namespace crashrate
