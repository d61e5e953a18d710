#include "explain/log_ranks.h"

#include <numeric>
#include <set>

namespace crashrate {
namespace {

using Id = std::optional<std::int64_t>;

/// Pids and local ranks repeat from node to node, so a key that is seen with two ranks gives none.
template <typename Key>
class RankTable {
 public:
  void add(const Key& key, std::int64_t rank) {
    if (const auto [known, is_new] = ranks_.emplace(key, rank); !is_new && known->second != rank)
      known->second.reset();
  }
  void fill(const Key& key, Id& rank) const {
    if (const auto known = ranks_.find(key); !rank && known != ranks_.end()) rank = known->second;
  }

 private:
  std::map<Key, Id> ranks_;
};

/// A rank in NCCL is one in the job only for a communicator of all ranks. That is the largest, unless two
/// processes have the same place in ones of that size.
void add_members(const LogRecord& log, RankTable<Id>& by_pid) {
  std::int64_t largest = 0;
  for (const auto& event : log.events) largest = std::max(largest, event.group_size);
  std::map<std::int64_t, Id> pids;
  for (const auto& event : log.events) {
    if (event.kind == EventKind::member && event.group_size == largest &&
        pids.emplace(event.state->rank, event.origin.pid).first->second != event.origin.pid)
      return;
  }
  if (largest < 2) return;
  for (const auto& [rank, pid] : pids) by_pid.add(pid, rank);
}

bool tasks_are_ranks(const LogRecord& log) {
  const auto differs = [](const LogEvent& event) {
    const auto& [rank, local_rank, task, pid] = event.origin;
    return local_rank || (rank && task && rank != task) || (event.kind == EventKind::clean_up && pid) ||
           contains(event.message, "ChildFailedError");
  };
  const auto is_second = [](const LogEvent& event) { return event.origin.task > 0; };
  const auto agrees = [](const LogEvent& event) {
    return event.origin.rank > 0 && event.origin.rank == event.origin.task;
  };
  return (log.has_srun || std::ranges::any_of(log.events, agrees)) &&
         std::ranges::any_of(log.events, is_second) && std::ranges::none_of(log.events, differs);
}

/// A file such as rank1.log may also be a node's.
bool names_give_ranks(const LogRecord& log) {
  return log.files.size() > 1 && std::ranges::none_of(log.events, [&](const LogEvent& event) {
           const Id& named = log.files[event.file].named_rank;
           return named &&
                  (event.origin.rank ? event.origin.rank != named : event.origin.local_rank.has_value());
         });
}

/// The lowest and the highest rank in one file, if it has a launcher's run from before the failure to its
/// end.
std::optional<std::pair<std::int64_t, std::int64_t>> ranks_launched_in(
    const std::vector<const LogEvent*>& events) {
  std::set<std::int64_t> known;
  std::set<Id> pids;
  std::set<std::int64_t> first_ranks;
  bool has_start = false;
  bool has_end = false;
  for (const auto* event : events) {
    const auto& [rank, local_rank, task, pid] = event->origin;
    // A log that was pasted from the first error on has lost whatever came just before that.
    if (known.empty()) has_start = event->progress > 0;
    if (rank) known.insert(*rank);
    const bool is_exit = rank && event->kind == EventKind::exit;
    has_end = has_end || is_exit;
    if (is_exit && local_rank) first_ranks.insert(*rank - *local_rank);
    if (pid && (is_exit || event->kind == EventKind::clean_up)) pids.insert(pid);
  }
  if (!has_start || !has_end) return {};
  // Older releases of torchrun give only the pids of the ranks that they end.
  if (first_ranks.size() == 1 && !pids.empty())
    known.insert({*first_ranks.begin(), *first_ranks.begin() + std::ssize(pids) - 1});
  return std::pair(*known.begin(), *known.rbegin());
}

}  // namespace

void learn_ranks(LogRecord& log) {
  RankTable<Id> by_pid;
  RankTable<std::tuple<std::size_t, Id, Id>> by_local_rank;
  add_members(log, by_pid);
  for (auto& event : log.events) {
    auto& [rank, local_rank, task, pid] = event.origin;
    if (pid && log.launchers.contains(*pid)) pid.reset();
    if (!rank && event.state && event.state->is_everyone) rank = event.state->rank;
    if (rank && pid) by_pid.add(pid, *rank);
    if (rank && local_rank) by_local_rank.add({event.file, task, local_rank}, *rank);
  }
  const bool by_task = tasks_are_ranks(log);
  const bool by_name = names_give_ranks(log);
  for (auto& event : log.events) {
    auto& [rank, local_rank, task, pid] = event.origin;
    if (event.is_from_kernel) continue;
    by_pid.fill(pid, rank);
    by_local_rank.fill({event.file, task, local_rank}, rank);
    if (!rank && by_task) rank = task;
    if (!rank && by_name) rank = log.files[event.file].named_rank;
    log.has_ranks = log.has_ranks || rank || local_rank || event.kind == EventKind::collective;
  }
}

bool may_be_same_process(const LogEvent& a, const LogEvent& b) {
  const auto agree = [&](Id Origin::* id) {
    return !(a.origin.*id) || !(b.origin.*id) || a.origin.*id == b.origin.*id;
  };
  if (a.origin.rank && b.origin.rank) return a.origin.rank == b.origin.rank;
  return agree(&Origin::pid) && agree(&Origin::task) && agree(&Origin::local_rank);
}

Ranks ranks_heard_in(const LogRecord& log) {
  if (log.is_partial || log.is_folded) return {};
  std::map<std::size_t, std::vector<const LogEvent*>> by_file;
  std::int64_t size = 0;
  for (const auto& event : log.events) {
    by_file[event.file].push_back(&event);
    size = std::max({size, event.group_size, event.origin.rank.value_or(-1) + 1});
  }
  std::vector<std::pair<std::int64_t, std::int64_t>> spans;
  for (const auto& [file, events] : by_file) {
    if (const auto span = ranks_launched_in(events)) spans.push_back(*span);
  }
  std::ranges::sort(spans);
  std::int64_t end = 0;
  for (const auto& [first, last] : spans) {
    if (first <= end) end = std::max(end, last + 1);
  }
  Ranks heard(end < size || end > most_ranks ? 0 : end);
  std::iota(heard.begin(), heard.end(), 0);
  return heard;
}

}  // namespace crashrate
