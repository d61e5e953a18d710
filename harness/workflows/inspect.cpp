#include "workflows/inspect.h"

#include "base/error.h"
#include "logs/reader.h"
#include "os/files.h"
#include "os/proc.h"
#include "snapshot/core_job.h"
#include "snapshot/job_parts.h"
#include "snapshot/live_job.h"
#include "watch/visitor.h"

namespace crashrate {
namespace {

Sighting inspect_process(pid_t given, const LibraryHint& hint) {
  const pid_t process = os::proc::status(given).process;
  if (os::proc::status(process).has_ended())
    throw InputError("there is no running process or file {}", given);
  const pid_t pid = job_watched_by(process).value_or(process);
  Snapshot first;
  add_libraries(os::proc::mapped_code(pid), first);
  hint(first.mapped);
  Symbols symbols;
  Sighting seen = look_at_job(pid, quick_look, symbols);
  if (contains(seen.job.alive, pid, &Process::pid)) return seen;
  if (auto told = ask_keeper_of(pid); told && !told->job.alive.empty()) return std::move(*told);
  if (seen.job.alive.empty()) throw InputError("{}", why_unreadable(pid));
  return seen;
}

}  // namespace

Sighting inspect_evidence(const Strings& targets, const LibraryHint& hint) {
  for (const auto& target : targets) {
    std::error_code ignored;
    const auto number = fs::exists(target, ignored) ? std::nullopt : to_integer(target);
    const bool is_pid = number > 0 && number <= std::numeric_limits<pid_t>::max();
    if (!is_pid && !may_be_core(target)) continue;
    if (targets.size() > 1)
      throw InputError("{} is {}, which is inspected alone; only logs can be read together", target,
                       is_pid ? "a process id" : "a core");
    return is_pid ? inspect_process(static_cast<pid_t>(*number), hint) : read_core(target, hint);
  }
  return {read_logs({targets.begin(), targets.end()})};
}

}  // namespace crashrate
