#include "supervise/server_trial.h"

#include <set>

#include "explain/ending.h"
#include "explain/frames.h"
#include "explain/output.h"
#include "explain/waits.h"
#include "model/launch.h"

namespace crashrate {

void tell_client_from_server(Snapshot& job) {
  const auto is_clients = [&](const Crash& crash) {
    return contains(joined(job.output),
                    fmt::format("error: the client ended with exit code {}\n", 128 + crash.signal));
  };
  if (job.crashes.size() == 1 && is_clients(job.crashes.front()))
    job.notes.insert("It was the client that crashed, and not the server.");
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
  const auto is_client = [&](const Process& one) { return clients.contains(one.pid); };
  const auto may_wait_for_server = [&](const Process& one) {
    static const Pattern sleeping("nanosleep");
    return is_client(one) && !contains(job.alive, one.pid, &Process::parent) &&
           std::ranges::any_of(one.threads, [](const Thread& thread) {
             return !thread.running && !is_inside(thread, sleeping);
           });
  };
  const bool is_clients_time = !clients.empty() && std::ranges::none_of(job.alive, may_wait_for_server);
  if (is_clients_time)
    job.notes.insert(
        "At the timeout the client was not waiting for the server, so the stacks are the client's.");
  std::erase_if(job.alive,
                [&](const Process& one) { return one.is_root || is_client(one) != is_clients_time; });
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
