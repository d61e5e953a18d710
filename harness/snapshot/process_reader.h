#pragma once

#include <deque>
#include <optional>

#include "model/snapshot.h"
#include "snapshot/unwinder.h"

namespace crashrate {

/// A crash signal on its way to a thread.
struct Fault {
  pid_t tid = 0;
  int signal = 0;
  std::optional<os::Registers> registers;
  std::optional<std::uint64_t> address;
  bool self_sent = false;
  bool sent = false;
};

/// Reads a process that is dying or hung, thread by thread. The image must outlive it.
class ProcessReader {
 public:
  ProcessReader(const ProcessImage& image, Symbols& symbols);

  /// `call` is the one that it was in just before it was stopped, which on Arm the stop itself can hide.
  void add_thread(int id, bool running = false, const std::optional<os::SystemCall>& call = {});

  /// Finds the fault that led to `last`, and makes its thread the culprit. A handler that re-raises, aborts
  /// or exits hides the fault that it was called for; a fault that was handled and left behind is no cause.
  /// A `last` with signal 0 stands for a thread that is exiting, and then there may be no cause.
  void find_cause(const Fault& last, const std::deque<Fault>& caught = {});
  /// The same for a process that no tracer had followed, from what the kernel has left on the stacks of
  /// the threads that were added.
  void find_cause_afterwards(const Fault& last);
  [[nodiscard]] bool has_cause() const { return crash_.signal != 0; }

  /// For a hang, while a thread is stopped.
  void add_ties() { image_.add_ties(crash_.process); }

  /// Without a cause, it has only its process.
  [[nodiscard]] Crash finish() &&;

 private:
  Thread thread_from(int id, std::span<const Unwinder::Step> steps);
  [[nodiscard]] std::deque<Fault> faults_behind(const Fault& last);
  void read_circumstances(const Thread& culprit);

  const ProcessImage& image_;
  Unwinder unwinder_;
  Crash crash_;
  std::vector<int> added_;
  std::vector<std::uint64_t> pthreads_;  ///< Of its Python threads.
  std::optional<Thread> culprit_;
};

/// Notes which frames of `first` have changed by the time of `later`, another look at the same process.
void note_movement(Process& first, const Process& later);

}  // namespace crashrate
