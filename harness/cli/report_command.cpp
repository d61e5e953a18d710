#include "cli/commands.h"
#include "cli/execute_search.h"
#include "cli/output.h"
#include "evidence/bundle.h"
#include "evidence/issue.h"

namespace crashrate {
namespace {

class ReportCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.value("RUN", "", "A run's id, or its start (the latest run)", into(id_));
    flags.value("--format", "md|html|bundle", "By default, that of the output's name, or else md",
                [this](const std::string& format) {
                  const Words formats{"md", "html", "bundle"};
                  if (std::ranges::count(formats, format) == 0)
                    throw InputError("unknown format \"{}\"; {}", format, suggest(format, formats));
                  format_ = format;
                });
    flags.value("-o,--output", "FILE", "Where to write it (standard output)",
                [this](const std::string& file) {
                  if (file != "-") require_writable(output_ = file);
                });
    flags.value("--case", "NAME[:VARIANT]", "The case to report on (the one that shows the fault best)",
                into(case_));
  }

  ExitCode execute(const Invocation& invocation) override {
    if (format_.empty() && extension_of(output_) == ".zip") format_ = "bundle";
    if (format_.empty()) format_ = extension_of(output_) == ".html" ? "html" : "md";
    if (format_ == "bundle" && output_.empty())
      throw InputError("a bundle is a zip, so name its file with -o");

    const Store store = Store::open(invocation.store);
    const RunKey key = store.find_run(id_);
    Run run = store.load_run(key);
    if (trials_in(run) == 0) throw InputError("the run {} has no trial to report", run.id);
    const AnySearch search(run);
    if (!search->verdict()) run.confidence = invocation.chosen_confidence.value_or(run.confidence);

    Mask mask = mask_for(run);
    Evidence evidence =
        gather(store, key, run, case_.empty() ? search->subject(run) : arms_named(run, case_).front(), mask);
    std::string bytes;
    if (format_ == "bundle") {
      bytes = make_bundle(evidence, store, key, mask);
    } else {
      bytes = format_ == "html" ? html_report(evidence) : markdown_report(evidence);
    }
    if (!output_.empty()) os::write_file(output_, bytes);
    present(invocation, output_.empty() ? bytes : "",
            {{"run", run.id},
             {"format", format_},
             {"file", text_or_null(output_)},
             {"title", suggested_title(evidence)},
             {"masked", evidence.masked}});
    say(fmt::format("{}{} Read it before you share it.", output_.empty() ? "" : "wrote " + output_ + ". ",
                    masking_sentence(evidence)));
    return ExitCode::as_expected;
  }

 private:
  std::string id_;
  std::string format_;
  std::string output_;
  std::string case_;
};

const Registered<ReportCommand> report_command(
    {60, "report", "Write a run as Markdown, HTML or a bundle, for an upstream issue"});

}  // namespace
}  // namespace crashrate
