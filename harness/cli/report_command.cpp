#include "cli/commands.h"
#include "cli/execute_search.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "evidence/bundle.h"
#include "evidence/issue.h"
#include "evidence/outbox.h"
#include "evidence/output_kind.h"
#include "searches/run/run_cases.h"
#include "workflows/joined_job.h"
#include "workflows/verify.h"

namespace crashrate {
namespace {

std::vector<Source> files_of(const Repro& repro) {
  auto files = repro.sources;
  files.insert(files.end(), repro.files.begin(), repro.files.end());
  files.insert(files.end(), repro.binaries.begin(), repro.binaries.end());
  return files;
}

std::string listing(const Repro& repro) {
  const auto files = files_of(repro);
  std::string text = fmt::format("the bundle gets {} of yours\n", counted(std::ssize(files), "file"));
  for (const auto& [path, bytes] : files)
    text += fmt::format("  {} ({}{})\n", path, counted(std::ssize(bytes), "byte"),
                        is_binary(bytes) ? "; not text, so not masked" : "");
  if (!repro.left_out.empty()) text += "Left out; add any with --include:\n";
  for (const auto& [path, reason] : repro.left_out) text += fmt::format("  {}: {}\n", path, reason);
  return text + join(repro.doubts, "\n");
}

class ReportCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.value("RUN", "", "A run's id, or its start (the latest run)", into(id_));
    flags.value("--format", "md|html|bundle", "By default, that of the output's name, or else md",
                [this](const std::string& word) { format_ = parse_choice<ReportFormat>(word, "format"); });
    flags.value("-o,--output", "FILE", "Where to write it (standard output)",
                [this](const std::string& file) {
                  if (file != "-") require_replaceable(output_ = file, OutputKind::report);
                });
    flags.value("--case", "NAME[:VARIANT]", "The case to report on (the one that shows the fault best)",
                into(case_));
    flags.values("--include", "GLOB", "Add these files to those that the trial was seen to use",
                 into(choice_.include));
    flags.values("--exclude", "GLOB", "Leave these out", into(choice_.exclude));
    declare_mask_flags(flags, mask_choice_.mask, mask_choice_.keep);
    flags.toggle("--verify", "Replay the bundle in an empty folder, and exit 3 if the bug does not show",
                 into(verify_));
    case_flags_.declare_fence(flags);
  }

  ExitCode execute(const Invocation& invocation) override {
    const ReportFormat format = choose_format();
    const Store store = Store::open(invocation.store);
    Run run = join_job(store.load_run(store.find_run(id_)), {invocation.store}).run;
    if (trials_in(run) == 0) throw InputError("the run {} has no trial to report", run.id);
    if (format == ReportFormat::bundle && run.arms.front().stop == Stop::once)
      throw InputError(
          "the run {} is of one occurrence, so there is nothing to replay; write md or html, or make a "
          "bundle with `triage`",
          run.id);
    const auto search = load_search(run);
    if (!search->verdict()) run.confidence = invocation.chosen_confidence.value_or(run.confidence);

    Outbox outbox(store, run, mask_choice_);
    const Evidence& evidence = outbox.choose_subject(
        case_.empty() ? std::nullopt : std::optional(arms_named(run, case_).front()), choice_);
    if (verify_ && evidence.arm().faults() == 0)
      throw InputError("no trial faulted, so there is no bug to verify");
    if (format == ReportFormat::bundle) say(listing(evidence.repro));
    const std::string printed = output_.empty() ? outbox.report(format) : "";
    if (!output_.empty()) outbox.write_report(output_, format);
    say(fmt::format("{}{} Read it before you share it.", output_.empty() ? "" : "wrote " + output_ + ". ",
                    masking_sentence(evidence)));
    const bool is_sound = !verify_ || verify(invocation, store, evidence);
    const auto left_out_json = [](const LeftOut& file) -> Json {
      return {{"path", file.path}, {"reason", file.reason}};
    };
    present(
        invocation, printed,
        {{"run", run.id},
         {"format", name_of(format)},
         {"file", text_or_null(output_)},
         {"title", suggested_title(evidence)},
         {"masked", evidence.masked},
         {"files", array_of(files_of(evidence.repro), [](const Source& file) { return Json(file.path); })},
         {"left_out", array_of(evidence.repro.left_out, left_out_json)},
         {"verified", verify_ ? Json(is_sound) : Json()}});
    return is_sound ? ExitCode::as_expected : ExitCode::inconclusive;
  }

 private:
  [[nodiscard]] ReportFormat choose_format() const {
    ReportFormat usual = extension_of(output_) == ".html" ? ReportFormat::html : ReportFormat::md;
    if (verify_ || extension_of(output_) == ".zip") usual = ReportFormat::bundle;
    const ReportFormat format = format_.value_or(usual);
    if (verify_ && format != ReportFormat::bundle)
      throw InputError("--verify replays a bundle, so it needs --format bundle");
    if (format == ReportFormat::bundle && output_.empty())
      throw InputError("a bundle is a zip, so name its file with -o");
    return format;
  }

  [[nodiscard]] bool verify(const Invocation& invocation, const Store& store,
                            const Evidence& evidence) const {
    // The evidence has masked the environment's path.
    Arm arm = store.load_run(evidence.run.id).arms.at(evidence.stored_arms.at(evidence.subject));
    std::vector cases{arm.spec};
    case_flags_.apply(cases);
    arm.spec.fence = cases.front().fence;
    const RunCases plain;
    Progress progress(plain, std::nullopt);
    const auto ask = [&](const std::string& plan) {
      if (!confirm(invocation, plan)) throw Unavailable("pass --yes to let it install them");
    };
    const auto [showed, checked, instead, used_binaries] =
        verify_bundle(output_, arm, {real_world({say}), progress, {say, ask}, invocation.confidence()});
    say(fmt::format("replayed in an empty folder{}. {}", checked, showed ? "The same bug showed." : instead));
    return showed;
  }

  std::string id_;
  std::optional<ReportFormat> format_;
  CaseFlags case_flags_;
  std::string output_;
  std::string case_;
  FileChoice choice_;
  MaskChoice mask_choice_;
  bool verify_ = false;
};

const Registered<ReportCommand> report_command(
    {60, "report", "Write a run as Markdown, HTML or a bundle, for an upstream issue"});

}  // namespace
}  // namespace crashrate
