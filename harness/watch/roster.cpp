#include "watch/roster.h"

#include "os/proc.h"
#include "os/tree.h"
#include "snapshot/rank_reader.h"

namespace crashrate {

std::vector<Variables> Roster::update(pid_t job) {
  constexpr std::size_t most_known = 4096;
  std::vector<Variables> of_new;
  std::map<pid_t, Membership> alive;
  auto pids = os::descendants({}, job);
  pids.insert(pids.begin(), job);
  for (const pid_t pid : pids) {
    const auto process = read_rank(pid);
    if (!process) continue;
    alive[pid] = process->member;
    const bool is_helper = alive.contains(process->parent) && alive[process->parent] == process->member;
    if (const auto known = std::ranges::find(known_, pid, &RankProcess::pid); known != known_.end()) {
      // torch forgets the rank as the process leaves its group.
      if (known->member.source <= process->member.source) known->member = process->member;
    } else if (!is_helper && known_.size() < most_known) {
      known_.push_back(*process);
      of_new.push_back(os::proc::variables(pid));
    }
  }
  return of_new;
}

std::optional<Seconds> Roster::idle() const {
  std::optional<Seconds> least;
  for (const auto& process : known_) {
    const auto flight = read_flight_of(process.pid);
    if (flight && flight->idle && (!least || flight->idle < least)) least = flight->idle;
  }
  return least;
}

void Roster::complete(pid_t root, Snapshot& job) const {
  auto seen = std::exchange(job.ranked, known_);
  for (auto& process : job.ranked) {
    if (const auto own = std::ranges::find(seen, process.pid, &RankProcess::pid); own != seen.end()) {
      process = std::move(*own);
      seen.erase(own);
    } else if (os::proc::status(process.pid).has_ended()) {
      process.exit.emplace();
    }
    if (process.pid != root || (!job.exit.code && job.exit.signal == 0)) continue;
    process.exit = job.exit;
    process.ended = std::chrono::steady_clock::now().time_since_epoch();
  }
  std::ranges::move(seen, std::back_inserter(job.ranked));
}

}  // namespace crashrate
