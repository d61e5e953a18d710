#include "supervise/server_trial.h"

#include <set>

#include "explain/ending.h"
#include "explain/output.h"
#include "model/launch.h"

namespace crashrate {

void keep_only_server(Snapshot& job) {
  const auto host = std::ranges::find(job.alive, true, &Process::is_root);
  if (host == job.alive.end()) return;
  const int host_pid = host->pid;
  std::set<int> clients;
  // Parents come first. The client's shell has that name for its $0.
  for (const auto& process : job.alive) {
    const bool is_shell =
        process.parent == host_pid && process.command.size() > 3 && process.command[3] == "crashrate-client";
    if (is_shell || clients.contains(process.parent)) clients.insert(process.pid);
  }
  std::erase_if(job.alive, [&](const Process& one) { return one.is_root || clients.contains(one.pid); });
  if (!job.alive.empty()) job.alive.front().is_root = true;
}

void set_aside_unless_ready(const Snapshot& job, const Strings& texts_seen, Ending& ending) {
  if (contains(texts_seen, server_is_ready) || ending.outcome == Outcome::crashed ||
      ending.outcome == Outcome::gpu_fault)
    return;
  const std::string said = failure_message(job.output);
  ending = {
      .outcome = Outcome::not_run,
      .exit_code = job.exit.code,
      .message = fmt::format("the server {}{}{}",
                             job.is_stalled ? "was not ready by the timeout" : "ended before it was ready",
                             said.empty() ? "" : ": ", said)};
  identify(ending);
}

}  // namespace crashrate
