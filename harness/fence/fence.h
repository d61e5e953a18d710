#pragma once

#include <memory>
#include <optional>
#include <set>

#include "fence/socket_guard.h"
#include "os/child.h"
#include "os/scratch.h"

namespace crashrate {

/// The kind of fence to use on this machine: `wanted`, or the first that works. Throws Unavailable with the
/// reason why each does not.
FenceKind choose_fence(std::optional<FenceKind> wanted = {});

/// Why no fence can be had here; empty if one can, or none is wanted.
std::string obstacle_to_fencing(const Fencing& fence);

/// The fence around one trial. The trial sees the real files and its own changes, which end with this object.
/// It reaches only the servers and signals only the processes that it has started.
///
/// It stops accidents. Code that sets out to escape could change a path after it has been checked.
class Fence {
 public:
  /// `tmp` is the trial's private folder, whose writes are real. Throws Unavailable.
  Fence(const FencePlan& plan, const fs::path& tmp);
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  ~Fence();

  /// For the next trial among the same processes, whose `tmp` lies within the first one's. All changes so far
  /// are dropped. Only a fence of Landlock can do this.
  void start_over(const FencePlan& plan, const fs::path& tmp);

  /// Has the trial start behind it. Every call that then waits must get its `answer`.
  void enclose(os::Spawn& spawn) const;
  os::CallAnswer answer(const os::WaitingCall& waiting, const std::optional<FileCall>& file);

  /// Where this process can list and read what the trial has written in one of its folders.
  [[nodiscard]] fs::path written_in(const fs::path& folder) const;
  [[nodiscard]] std::vector<Refusal> refusals() const;

 private:
  void set_guards(const FencePlan& plan, Strings writable);
  Strings find_writable(const FencePlan& plan, const fs::path& tmp);
  os::CallAnswer answer_signal(const os::WaitingCall& waiting);
  void note(Refusal refusal);

  FenceKind kind_;
  Strings missing_;  ///< Writable folders that do not exist yet.
  std::optional<os::ScratchFolder> copies_;
  os::Confinement confinement_;
  std::unique_ptr<FileGuard> files_;
  std::unique_ptr<SocketGuard> sockets_;
  std::vector<Refusal> refusals_;
};

}  // namespace crashrate
