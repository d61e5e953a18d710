#include "os/tree.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <sstream>

#include "os/files.h"
#include "os/proc.h"

namespace crashrate::os {
namespace {

std::multimap<pid_t, pid_t> children_by_parent() {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : glob("/proc", "[1-9]*")) {
    const auto stat = try_read_file(entry / "stat");
    if (!stat) continue;
    // The line is "pid (name) state parent ...", and the name may hold spaces and brackets.
    std::istringstream fields(stat->substr(stat->rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    if (fields >> state >> parent) children.emplace(parent, std::stoi(entry.filename()));
  }
  return children;
}

}  // namespace

void require_own_proc() {
  std::error_code ignored;
  if (fs::read_symlink("/proc/self", ignored) == std::to_string(getpid())) return;
  if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0 ||
      mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) != 0) {
    throw std::runtime_error(
        "/proc is missing, or is another PID namespace's; mount one, as `unshare --mount-proc` does");
  }
}

void adopt_orphans() {
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw_errno("become a subreaper");
}

std::vector<pid_t> descendants(std::span<const pid_t> spared, pid_t root) {
  const auto children = children_by_parent();
  std::vector<pid_t> found{root == 0 ? getpid() : root};
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (auto [child, end] = children.equal_range(found[next]); child != end; ++child) {
      if (std::ranges::count(spared, child->second) == 0) found.push_back(child->second);
    }
  }
  found.erase(found.begin());
  return found;
}

bool is_descendant(pid_t tid) {
  for (pid_t parent = proc::status(tid).parent; parent != 0; parent = proc::status(parent).parent) {
    if (parent == getpid()) return true;
  }
  return false;
}

void send_signal(pid_t pid, int signal) {
  kill(pid, signal);
}

void signal_descendants(int signal, std::span<const pid_t> spared) {
  for (const pid_t pid : descendants(spared)) send_signal(pid, signal);
}

void unpin_descendants() {
  cpu_set_t all;
  if (sched_getaffinity(0, sizeof all, &all) != 0) return;
  for (const pid_t pid : descendants()) {
    for (const pid_t tid : proc::threads(pid)) sched_setaffinity(tid, sizeof all, &all);
  }
}

}  // namespace crashrate::os
