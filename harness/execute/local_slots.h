#pragma once

#include <sys/types.h>

#include "execute/executor.h"
#include "os/channel.h"
#include "os/deadline.h"
#include "os/files.h"
#include "os/scratch.h"
#include "os/signals.h"

namespace crashrate {

/// Runs trials on this machine, under one supervisor process for each slot.
class LocalSlots final : public Executor {
 public:
  explicit LocalSlots(int jobs);
  LocalSlots(const LocalSlots&) = delete;
  LocalSlots& operator=(const LocalSlots&) = delete;
  ~LocalSlots() override;

  bool has_room() const override;
  void start(const TrialRequest& request, const std::shared_ptr<const Launch>& launch) override;
  std::vector<TrialRecord> wait(Seconds timeout) override;
  Seconds longest_running() const override;
  void cut_longest() override;
  std::vector<TrialRecord> cancel() override;
  std::optional<std::vector<TrialRecord>> recall() override;

 private:
  struct Slot {
    pid_t supervisor = 0;
    os::Channel channel;
    std::shared_ptr<const Launch> launch;  ///< The last one that it was sent.
    bool busy = false;
    bool is_recalled = false;  ///< It is busy until it has answered that.
    os::Stopwatch age;         ///< Of its trial.
  };

  Slot& idle_slot();
  void receive_from(Slot& slot);
  void suspend() const;
  void shut_down();
  void end_orphans() const;

  std::size_t jobs_;
  std::vector<pid_t> strangers_;  ///< Children that the harness inherited, such as a shell's `tee`.
  os::ScratchFolder scratch_;
  std::optional<os::SuspendCatcher> suspend_catcher_;  ///< Not while all slots rest.
  std::vector<Slot> slots_;
  std::vector<TrialRecord> finished_;
};

}  // namespace crashrate
