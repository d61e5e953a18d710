#include "workflows/watch.h"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "model/provocation.h"
#include "os/scratch.h"
#include "os/signals.h"
#include "os/variables.h"
#include "prepare/launch.h"
#include "shipped/shipped.h"
#include "snapshot/launch_reader.h"
#include "watch/relay.h"

namespace crashrate {
namespace {

/// The cache outlasts the job, as its daemons may. But in a container there often is none.
fs::path libraries_folder(const fs::path& scratch) {
  try {
    return shipped_root();
  } catch (const std::exception&) {
    unpack_shipped(scratch / "shipped");
    return scratch / "shipped";
  }
}

Variables variables_for_watching(const WatchPlan& plan, const Board& board, Variables variables) {
  const fs::path folder = board.file().parent_path();
  const fs::path shipped = libraries_folder(folder);
  variables[BOARD_VARIABLE] = board.file();
  if (os::lookup(variables, "CRASHRATE_LAUNCHES") != "off") {
    for (const auto& [name, value] : recording_in(folder)) variables[name] = value;
    os::add_preload(preloadable(shipped / recorder_file), variables);
  }
  os::add_preload(preloadable(shipped / watcher_file), variables);
  if (plan.gpu_dump) variables.merge(dumping_in(folder));
  return variables;
}

}  // namespace

void watch_job(const WatchPlan& plan, const Findings& findings) {
  os::block_all_signals();
  try {
    std::error_code gone;
    const Sighting outline{
        .command = plan.command, .directory = fs::current_path(gone), .variables = os::current_variables()};
    std::optional<os::ScratchFolder> scratch(std::in_place);
    const Board board = Board::create(scratch->path() / "board");
    const Variables variables = variables_for_watching(plan, board, outline.variables);
    board->relay = getpid();
    const pid_t keeper = fork();
    if (keeper < 0) os::throw_errno("start a process");
    if (keeper > 0) run_and_relay(plan.command, variables, board, keeper);
    try {
      // A core of this process would take the place of the job's.
      const rlimit no_core{};
      setrlimit(RLIMIT_CORE, &no_core);
      os::keep_only_standard_error(scratch->lock());
      witness_signals(board);
      keep_watch(board, outline, plan.stall, findings);
    } catch (const std::exception& error) {
      findings.say(fmt::format("no longer watching: {}", error.what()));
    }
    scratch.reset();
    _exit(0);
  } catch (const std::exception& error) {
    findings.say(fmt::format("the job runs unwatched: {}", error.what()));
  }
  // A write that passed the limit on the size of files has left this pending, and ignoring it drops it.
  std::signal(SIGXFSZ, std::signal(SIGXFSZ, SIG_IGN));
  become_job(plan.command, {});
}

}  // namespace crashrate
