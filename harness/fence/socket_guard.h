#pragma once

#include <set>

#include "fence/file_guard.h"

namespace crashrate {

/// Lets a fenced trial reach the servers that it has started itself, and no others. It stays in the machine's
/// own network, so that gloo and torchrun still find it by the machine's name.
class SocketGuard {
 public:
  SocketGuard(FileGuard& files, bool allows_network, NoteRefusal note)
      : files_(files), allows_network_(allows_network), note_(std::move(note)) {}

  static std::vector<os::CallRule> rules();

  /// For a call that one of those rules has made wait.
  os::CallAnswer answer(pid_t tid, const os::SystemCall& call);

  /// The addresses that it tried in vain, with nothing seen to listen there. A firewall may pass them on.
  [[nodiscard]] const std::set<std::string>& unanswered() const { return unanswered_; }

 private:
  struct Use {
    pid_t tid = 0;
    int socket = 0;
    int call = 0;
  };

  os::CallAnswer reach(const Use& use, std::uint64_t address, std::uint64_t size);
  os::CallAnswer reach_internet(const Use& use, const std::string& address);
  os::CallAnswer reach_abstract(const std::string& name);
  os::CallAnswer reach_path(const Use& use, const std::string& name);
  os::CallAnswer bind_path(const Use& use, const std::string& name);
  FoundFile find(const Use& use, const std::string& name, bool follows_link);
  os::CallAnswer refuse_address(std::string address);

  FileGuard& files_;
  bool allows_network_;
  NoteRefusal note_;
  std::set<std::string> sockets_;  ///< The trial's own, by inode.
  std::set<std::string> own_;      ///< The addresses and paths that are known to be those sockets'.
  std::set<std::string> unanswered_;
};

}  // namespace crashrate
