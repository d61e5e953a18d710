#include "execute/slurm_slots.h"

#include <set>

#include "base/error.h"
#include "model/serial.h"
#include "os/files.h"
#include "os/variables.h"

namespace crashrate {
namespace {

/// A node that loses power can leave a file that was renamed but never written. That trial is run again.
std::optional<TrialRecord> read_record(const fs::path& file) {
  const auto bytes = os::try_read_file(file);
  try {
    if (bytes) return from_wire<TrialRecord>(*bytes);
  } catch (const std::exception&) {
    os::remove_tree(file);
  }
  return std::nullopt;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): fmt throws only on a bad format, which would not compile.
SlurmSlots::~SlurmSlots() {
  for (const auto& queued : batches_) clear_away(queued);
}

bool SlurmSlots::has_room() const {
  return std::ssize(batches_) < cluster_.plan().tasks ||
         (!batches_.back().task && std::ssize(batches_.back().awaited) < cluster_.plan().batch);
}

void SlurmSlots::start(const TrialRequest& request, const std::shared_ptr<const Launch>& launch) {
  if (const auto [own, is_new] = launches_.try_emplace(request.arm, *launch); is_new) {
    const Variables inherited = os::current_variables();
    std::erase_if(own->second.environment, [&](const auto& variable) {
      return belongs_to_job(variable.first) && contains(inherited, variable);
    });
  }
  if (batches_.empty() || batches_.back().task ||
      std::ssize(batches_.back().awaited) >= cluster_.plan().batch)
    batches_.emplace_back();
  batches_.back().awaited.push_back(request);
}

std::vector<TrialRecord> SlurmSlots::wait(Seconds timeout) {
  // What the last call returned has been stored by now.
  batches_.remove_if([&](const QueuedBatch& queued) {
    if (queued.awaited.empty()) clear_away(queued);
    return queued.awaited.empty();
  });
  os::wait_readable({}, timeout);
  if (since_listed_.elapsed() < Seconds(0.3)) return {};
  // A coordinator that was killed may have left records of trials that are not yet submitted.
  import_records();
  replace_lost();
  submit_new();
  return std::exchange(finished_, {});
}

void SlurmSlots::import_records() {
  // Listing a folder, unlike asking for one name, makes an NFS client check its cache.
  const auto listed = os::glob(cluster_.folder().records(), "*");
  const std::set present(listed.begin(), listed.end());
  since_listed_ = {};
  for (auto& queued : batches_) {
    if (!queued.silence && queued.task && os::is_file(queued.task->stem + ".log")) queued.silence.emplace();
    std::erase_if(queued.awaited, [&](const TrialRequest& request) {
      const auto file = cluster_.folder().record(request);
      auto trial = present.contains(file) ? read_record(file) : std::nullopt;
      if (!trial) return false;
      trial->request = request;
      if (queued.sent_again)
        trial->notes.emplace_back(
            "Some Slurm tasks ended early. The trials that they had not recorded were run again.");
      finished_.push_back(std::move(*trial));
      queued.imported.push_back(request);
      queued.fruitless = -1;
      queued.silence.emplace();
      return true;
    });
  }
}

void SlurmSlots::replace_lost() {
  constexpr int most_fruitless = 3;
  std::vector<SlurmTask*> tasks;
  for (auto& queued : batches_) {
    if (!queued.task || queued.awaited.empty()) continue;
    if (!queued.task->is_gone()) {
      tasks.push_back(&*queued.task);
      continue;
    }
    if (++queued.fruitless == most_fruitless) {
      throw Error("{} Slurm tasks in a row ended without finishing a trial. The last was {}. {}",
                  most_fruitless, queued.task->id, queued.task->log_tail());
    }
    os::remove_tree(queued.task->stem + ".batch");
    queued.task.reset();
    queued.silence.reset();
    queued.sent_again = true;
  }
  if (!tasks.empty()) cluster_.look_for(tasks);
}

void SlurmSlots::submit_new() {
  std::vector<QueuedBatch*> fresh;
  std::vector<Batch> batches;
  for (auto& queued : batches_) {
    if (queued.task || queued.awaited.empty()) continue;
    fresh.push_back(&queued);
    batches.push_back({.jobs = jobs_, .trials = queued.awaited});
    for (const auto& request : queued.awaited)
      batches.back().launches.try_emplace(request.arm, launches_.at(request.arm));
  }
  if (batches.empty()) return;
  for (std::size_t index = 0; auto& task : cluster_.submit(batches)) fresh[index++]->task = std::move(task);
}

/// The batch goes first: a requeued task that found it without its records would run it again.
void SlurmSlots::clear_away(const QueuedBatch& queued) const {
  if (queued.task) os::remove_tree(queued.task->stem + ".batch");
  for (const auto& request : queued.imported) os::remove_tree(cluster_.folder().record(request));
}

Seconds SlurmSlots::longest_running() const {
  constexpr Seconds for_a_record_to_arrive(2);
  Seconds longest{};
  for (const auto& queued : batches_) {
    if (queued.silence && !queued.awaited.empty())
      longest = std::max(longest, queued.silence->elapsed() - for_a_record_to_arrive);
  }
  return longest;
}

std::vector<TrialRecord> SlurmSlots::cancel() {
  if (std::ranges::any_of(batches_, [](const QueuedBatch& queued) { return !queued.awaited.empty(); }))
    cluster_.cancel_all();
  import_records();
  return std::exchange(finished_, {});
}

}  // namespace crashrate
