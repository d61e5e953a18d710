#include "workflows/inspect.h"

#include "base/error.h"
#include "explain/flight_record.h"
#include "logs/reader.h"
#include "os/files.h"
#include "os/proc.h"
#include "snapshot/core_job.h"
#include "snapshot/flight_dump.h"
#include "snapshot/job_parts.h"
#include "snapshot/live_job.h"
#include "store/store.h"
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

/// A folder stands for the dumps in it.
std::vector<fs::path> dumps_at(const fs::path& target) {
  auto files = os::is_folder(target) ? os::glob(target, "*") : std::vector{target};
  std::erase_if(files, std::not_fn(may_be_flight_dump));
  return files;
}

Snapshot read_files(const Strings& targets) {
  std::vector<fs::path> logs;
  std::vector<RankProcess> ranked;
  std::map<std::int64_t, fs::path> by_rank;
  for (const auto& target : targets) {
    const auto dumps = dumps_at(target);
    if (dumps.empty()) logs.emplace_back(target);
    for (const auto& file : dumps) {
      RankProcess& process = ranked.emplace_back(read_flight_dump(file));
      process.pid = static_cast<int>(ranked.size());
      if (const auto [other, is_new] = by_rank.emplace(process.member.rank, file); !is_new)
        throw InputError("{} and {} are both of rank {}; give the dumps of one job", other->second.string(),
                         file.string(), other->first);
    }
  }
  Snapshot job = logs.empty() ? Snapshot{.source = Observed::log} : read_logs(logs);
  job.is_stalled = std::ranges::any_of(
      ranked, [](const RankProcess& one) { return one.flight && open_call_in(*one.flight) != nullptr; });
  job.ranked = std::move(ranked);
  if (job.ranked.empty()) return job;
  // The log's notes say what it cannot show by itself.
  job.notes = {job.is_stalled ? "A dump shows one moment, and not that the ranks would never have gone on."
                              : "No dump has a collective that had not ended."};
  return job;
}

}  // namespace

std::vector<fs::path> stores_among(const Strings& targets) {
  std::vector<fs::path> stores;
  for (const auto& target : targets) {
    auto folders = Store::is_at(target) ? std::vector<fs::path>{target} : os::glob(target, "*");
    std::erase_if(folders, std::not_fn(Store::is_at));
    if (folders.empty() && stores.empty()) break;
    if (folders.empty())
      throw InputError("{} is no store, and stores are inspected only with other stores", target);
    stores.insert(stores.end(), folders.begin(), folders.end());
  }
  return stores;
}

JoinedJob inspect_stores(const std::vector<fs::path>& stores) {
  const Store first = Store::open(stores.front());
  auto runs = first.runs();
  std::erase_if(runs, [](const RunEntry& run) { return run.kind != "watch"; });
  if (runs.empty())
    throw InputError("{} has no run of `watch`; `show --store` reads its others", stores.front().string());
  return join_job(first.load_run(runs.back().key), stores);
}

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
  return {read_files(targets)};
}

}  // namespace crashrate
