#include "explain/rank_processes.h"

#include "explain/frames.h"

namespace crashrate {
namespace {

using Ranked = std::vector<RankProcess>;

/// torch.multiprocessing.spawn tells its children nothing until they have joined a group, but starts them in
/// order.
Ranked spawned_in(const std::vector<Process>& alive) {
  const auto is_spawned = [](const PythonThread& thread) {
    return std::ranges::any_of(thread.frames, [](const CodePlace& frame) {
      return frame.function == "_wrap" && frame.file.ends_with("/torch/multiprocessing/spawn.py");
    });
  };
  Ranked spawned;
  for (const auto& process : alive) {
    if (std::ranges::any_of(process.python, is_spawned) &&
        (spawned.empty() || process.parent == spawned.front().parent))
      spawned.push_back({process.pid, process.parent, {std::ssize(spawned), 0, RankSource::local}});
  }
  return spawned;
}

/// Ranks are started in order. If that fits each sibling whose rank is known, it gives the others theirs.
void recall_forgotten_ranks(Ranked& ranked) {
  const auto is_forgotten = [](const RankProcess& one) { return one.member.rank == Membership::forgotten; };
  std::map<int, std::vector<RankProcess*>> families;
  for (auto& process : ranked) families[process.parent].push_back(&process);
  for (const auto& [parent, siblings] : families) {
    std::set<std::int64_t> first_ranks;
    for (std::int64_t index = 0; const auto* sibling : siblings) {
      if (!is_forgotten(*sibling)) first_ranks.insert(sibling->member.rank - index);
      ++index;
    }
    if (first_ranks.size() != 1 || *first_ranks.begin() < 0) continue;
    for (std::int64_t rank = *first_ranks.begin(); auto* sibling : siblings) sibling->member.rank = rank++;
  }
  std::erase_if(ranked, is_forgotten);
}

/// A launcher may have been given a rank itself, and then passes that on to its helpers.
void drop_launchers(Ranked& ranked) {
  std::map<int, Membership> by_pid;
  RankSource best{};
  for (const auto& process : ranked) {
    by_pid[process.pid] = process.member;
    best = std::max(best, process.member.source);
  }
  std::vector<Membership> of_launchers;
  for (const auto& process : ranked) {
    const auto parent = by_pid.find(process.parent);
    if (parent != by_pid.end() && parent->second.rank != process.member.rank)
      of_launchers.push_back(parent->second);
  }
  std::erase_if(ranked, [&](const RankProcess& process) {
    const Membership& member = process.member;
    // Under Lightning, rank 0 starts the others.
    return member.source != RankSource::torch &&
           (contains(of_launchers, member) ||
            (member.source == RankSource::slurm && best != RankSource::slurm && best != RankSource::torch));
  });
}

/// Nothing is left if two jobs run side by side, since their ranks cannot be told apart. Returns whether
/// an earlier job has failed.
bool drop_earlier_jobs(Ranked& ranked) {
  std::map<int, std::int64_t> by_pid;
  for (const auto& process : ranked) by_pid[process.pid] = process.member.rank;
  std::set<std::int64_t> started;
  auto last_start = ranked.begin();
  for (auto process = ranked.begin(); process != ranked.end(); ++process) {
    const auto parent = by_pid.find(process->parent);
    const bool is_outermost = parent == by_pid.end() || parent->second != process->member.rank;
    if (!is_outermost || started.insert(process->member.rank).second) continue;
    started = {process->member.rank};
    last_start = process;
  }
  const bool all_ended =
      std::all_of(ranked.begin(), last_start, [](const RankProcess& one) { return one.exit.has_value(); });
  const bool has_failed = std::any_of(ranked.begin(), last_start,
                                      [](const RankProcess& one) { return one.exit && one.exit->code != 0; });
  ranked.erase(ranked.begin(), all_ended ? last_start : ranked.end());
  return has_failed;
}

/// A loader's worker catches its launcher's SIGTERM, and raises it again.
Process before_handler(Process process) {
  for (auto& thread : process.threads) {
    const auto handler = std::ranges::find(thread.frames, "handler_SIGTERM",
                                           [](const Frame& frame) { return plain_name(frame.function); });
    if (handler != thread.frames.end()) thread.frames.erase(thread.frames.begin(), handler + 1);
  }
  return process;
}

}  // namespace

std::optional<std::int64_t> JobRanks::rank_of(const Process& process) const {
  if (by_pid.contains(process.pid)) return by_pid.at(process.pid);
  // What has a rank of its own, and is not among them, is of another job.
  return by_pid.contains(process.parent) && !process.rank ? std::optional(by_pid.at(process.parent))
                                                          : std::nullopt;
}

JobRanks ranks_in(const Snapshot& job) {
  Ranked ranked = job.ranked.empty() ? spawned_in(job.alive) : job.ranked;
  recall_forgotten_ranks(ranked);
  drop_launchers(ranked);
  JobRanks ranks{.was_restarted = drop_earlier_jobs(ranked)};
  for (const auto& process : ranked) {
    const auto& [rank, size, source] = process.member;
    ranks.size = std::max({ranks.size, size, rank + 1});
    ranks.source = std::max(ranks.source, source);
    ranks.by_pid[process.pid] = rank;
    // A shell may stand around the rank itself, and a worker that is forked has a copy of its recorder.
    const auto [members, is_new] = ranks.members.try_emplace(rank);
    if (is_new || (process.flight && !members->second.main.flight)) members->second.main = process;
    if (process.last) members->second.stacks.push_back(before_handler(*process.last));
  }
  // A trial inherits the rank of whatever has started the harness.
  if (ranks.size < 2 || (job.is_traced && ranks.members.size() < 2)) return {};
  for (const auto& crash : job.crashes) {
    const auto rank = ranks.rank_of(crash.process);
    if (rank && ranks.members.at(*rank).main.pid == crash.process.pid)
      ranks.members.at(*rank).stacks = {crash.process};
  }
  for (const auto& process : job.alive) {
    const auto rank = ranks.rank_of(process);
    if (!rank) continue;
    ranks.by_pid[process.pid] = *rank;
    auto& stacks = ranks.members.at(*rank).stacks;
    std::erase_if(stacks, [&](const Process& earlier) { return earlier.pid == process.pid; });
    stacks.push_back(process);
  }
  for (auto& [rank, members] : ranks.members) {
    std::erase_if(members.stacks, [](const Process& one) { return one.threads.empty(); });
    for (auto& process : members.stacks) process.rank = rank;
  }
  return ranks;
}

}  // namespace crashrate
