#include "execute/local_slots.h"

#include <csignal>

#include "base/error.h"
#include "model/serial.h"
#include "os/process.h"
#include "os/tree.h"
#include "supervise/supervisor.h"

namespace crashrate {

LocalSlots::LocalSlots(int jobs) : jobs_(jobs) {
  os::require_own_proc();
  if (os::has_children()) strangers_ = os::descendants();
  os::adopt_orphans();
}

LocalSlots::~LocalSlots() {
  shut_down();
}

bool LocalSlots::has_room() const {
  return slots_.size() < jobs_ || !std::ranges::all_of(slots_, &Slot::busy);
}

LocalSlots::Slot& LocalSlots::idle_slot() {
  if (const auto idle = std::ranges::find(slots_, false, &Slot::busy); idle != slots_.end()) return *idle;
  auto ends = os::Channel::connected_pair();
  const pid_t supervisor = os::fork_process([&] {
    os::close_all_except(ends.second.fd());
    supervise_slot(ends.second, static_cast<int>(slots_.size()), scratch_.path());
    // The last supervisor to finish removes the scratch folder, in case the coordinator was killed.
    os::remove_if_empty(scratch_.path());
    return 0;
  });
  return slots_.emplace_back(Slot{supervisor, std::move(ends.first)});
}

void LocalSlots::start(const TrialRequest& request, const std::shared_ptr<const Launch>& launch) {
  if (!suspend_catcher_) suspend_catcher_.emplace();
  Slot& slot = idle_slot();
  // If the supervisor has died, the sends fail and `wait` reports it.
  if (slot.launch != launch) std::ignore = slot.channel.send(message::launch, to_wire(*launch));
  std::ignore = slot.channel.send(message::request, to_wire(request));
  slot.launch = launch;
  slot.busy = true;
  slot.age = {};
}

Seconds LocalSlots::longest_running() const {
  Seconds longest{};
  for (const auto& slot : slots_) longest = std::max(longest, slot.busy ? slot.age.elapsed() : Seconds{});
  return longest;
}

void LocalSlots::cut_longest() {
  Slot& slot = *std::ranges::max_element(
      slots_, {}, [](const Slot& one) { return std::pair(one.busy, one.age.elapsed()); });
  if (!slot.busy) return;
  os::send_signal(slot.supervisor, cut_signal);
  if (os::wait_readable(std::array{&slot.channel.fd()}, Seconds(45))[0]) receive_from(slot);
}

std::vector<TrialRecord> LocalSlots::wait(Seconds timeout) {
  std::vector<const os::Fd*> channels;
  channels.reserve(slots_.size());
  for (const auto& slot : slots_) channels.push_back(&slot.channel.fd());
  const auto ready = os::wait_readable(channels, timeout);
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (ready[index]) receive_from(slots_[index]);
  }
  if (os::SuspendCatcher::requested()) suspend();
  return std::exchange(finished_, {});
}

void LocalSlots::receive_from(Slot& slot) {
  const auto reply = slot.channel.receive();
  if (!reply || reply->kind == message::farewell) {
    // A scheduler that ends a job signals all of its processes at once.
    os::throw_if_interrupted();
    throw Error("a supervisor (pid {}) was killed, so its trial has no result", slot.supervisor);
  }
  if (reply->kind == message::error) throw Error("a supervisor failed: {}", reply->body);
  if (reply->kind == message::record) finished_.push_back(from_wire<TrialRecord>(reply->body));
  if (reply->kind == message::recall) slot.is_recalled = false;
  slot.busy = slot.is_recalled;
}

void LocalSlots::suspend() const {
  for (const auto& slot : slots_) os::send_signal(slot.supervisor, SIGTSTP);
  os::SuspendCatcher::suspend();
  for (const auto& slot : slots_) os::send_signal(slot.supervisor, SIGCONT);
}

std::vector<TrialRecord> LocalSlots::cancel() {
  shut_down();
  return std::exchange(finished_, {});
}

std::optional<std::vector<TrialRecord>> LocalSlots::recall() {
  for (auto& slot : slots_) slot.is_recalled = slot.busy && slot.channel.send(message::recall, "");
  for (auto& slot : slots_) {
    while (slot.busy) receive_from(slot);
  }
  suspend_catcher_.reset();
  return std::exchange(finished_, {});
}

void LocalSlots::shut_down() {
  for (const auto& slot : slots_) slot.channel.stop_sending();
  const os::Deadline deadline(Seconds(45));
  bool all_ended_well = true;
  for (const auto& slot : slots_) {
    while (!deadline.passed()) {
      if (!os::wait_readable(std::array{&slot.channel.fd()}, deadline.left())[0]) continue;
      const auto reply = slot.channel.receive();
      if (!reply) break;
      if (reply->kind == message::record) finished_.push_back(from_wire<TrialRecord>(reply->body));
      if (reply->kind == message::error) all_ended_well = false;
    }
    const auto exit = os::wait_for_exit(slot.supervisor, std::max(deadline.left(), Seconds(1)));
    all_ended_well &= exit && exit->code == 0;
  }
  slots_.clear();
  if (!all_ended_well) end_orphans();
}

/// What a dead supervisor's trial left behind has become this process's children.
void LocalSlots::end_orphans() const {
  for (const os::Deadline deadline(Seconds(5)); !deadline.passed();) {
    const auto orphans = os::descendants(strangers_);
    if (orphans.empty()) return;
    for (const pid_t pid : orphans) os::send_signal(pid, SIGKILL);
    for (const pid_t pid : orphans) os::wait_for_exit(pid, Seconds(0.001));
  }
}

}  // namespace crashrate
