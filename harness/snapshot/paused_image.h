#pragma once

#include "os/pause.h"
#include "snapshot/live_image.h"
#include "snapshot/python_layout.h"

namespace crashrate {

/// A live process that nothing traces. What changes as it runs is copied during a pause, and all else is read
/// later.
class PausedImage final : public LiveImage {
 public:
  explicit PausedImage(pid_t pid);

  /// For `os::while_paused`.
  void copy(std::vector<os::PausedThread> threads);
  /// Empty if the process may not be read.
  [[nodiscard]] const std::vector<os::PausedThread>& threads() const { return threads_; }

  std::string read(std::uint64_t address, std::size_t size) const override;
  std::optional<os::Registers> registers(int thread) const override {
    return os::registers_of(thread, threads_);
  }
  std::optional<os::SystemCall> system_call(int thread) const override {
    return os::call_of(thread, threads_);
  }
  PythonStacks python_stacks() const override { return python_stacks_; }

 private:
  std::optional<PythonLayout> python_;
  std::vector<os::PausedThread> threads_;
  std::map<std::uint64_t, std::string, std::greater<>> stacks_;  ///< By address.
  PythonStacks python_stacks_;
};

}  // namespace crashrate
