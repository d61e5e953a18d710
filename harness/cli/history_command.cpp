#include "cli/commands.h"
#include "cli/output.h"
#include "evidence/outbox.h"
#include "evidence/output_kind.h"

namespace crashrate {
namespace {

class HistoryCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.values("CASE", "", "Only these cases, each NAME or NAME:VARIANT", into(cases_));
    flags.value("-o,--html", "FILE", "Write a page with plots too",
                [this](const std::string& file) { require_replaceable(page_ = file, OutputKind::report); });
    flags.toggle("--all", "Every run, and every difference across a change", into(all_));
  }

  ExitCode execute(const Invocation& invocation) override {
    const History history = gather_history(Store::open(invocation.store), cases_, invocation.confidence());
    if (!page_.empty()) write_page(page_, history);
    present(invocation, to_terminal(history_document(history, all_ ? Detail::full : Detail::brief)),
            history_json(history));
    write_for_ci(invocation, history);
    return ExitCode::as_expected;
  }

 private:
  Strings cases_;
  std::string page_;
  bool all_ = false;
};

const Registered<HistoryCommand> history_command(
    {90, "history", "Show each case's rate over time, and what differs where it changed", takes_summary});

}  // namespace
}  // namespace crashrate
