#include "os/machine.h"

#include <fcntl.h>
#include <pwd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

#include "os/files.h"
#include "os/signals.h"
#include "os/variables.h"

namespace crashrate::os {

int usable_cpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

std::string cpu_model() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const auto value = line.find(": ");
    if (line.starts_with("model name") && value != std::string::npos) return line.substr(value + 2);
  }
  return "";
}

namespace {

/// Version 1 of control groups has a tree for each controller. In a container, the group may be the root.
std::string memory_events_file() {
  std::vector<std::string> files;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::string group = line.substr(line.find(':', line.find(':') + 1) + 1);
    for (const std::string& folder : {group, std::string()}) {
      if (line.starts_with("0::")) files.push_back("/sys/fs/cgroup" + folder + "/memory.events");
      if (line.find(":memory:") != std::string::npos)
        files.push_back("/sys/fs/cgroup/memory" + folder + "/memory.oom_control");
    }
  }
  const auto found = std::ranges::find_if(files, is_file);
  return found == files.end() ? "" : *found;
}

}  // namespace

std::int64_t memory_kills() {
  static const std::string file = memory_events_file();
  const std::string events = read_or_empty(file);
  const auto count = events.find("\noom_kill ");
  return count == std::string::npos ? 0 : std::strtoll(events.c_str() + events.find(' ', count), nullptr, 10);
}

std::string kernel_release() {
  utsname name{};
  uname(&name);
  return std::string(name.sysname) + " " + name.release;
}

std::string core_pattern() {
  std::string pattern;
  std::getline(std::ifstream("/proc/sys/kernel/core_pattern"), pattern);
  return pattern;
}

bool cores_are_told_apart() {
  return core_pattern().find("%p") != std::string::npos ||
         std::ifstream("/proc/sys/kernel/core_uses_pid").get() == '1';
}

std::string host_name() {
  utsname name{};
  uname(&name);
  return name.nodename;
}

std::string user_name() {
  const passwd* user = getpwuid(getuid());
  return user == nullptr ? "" : user->pw_name;
}

unsigned user_id() {
  return getuid();
}

double load_average() {
  double load = 0;
  getloadavg(&load, 1);
  return load;
}

std::string read_reply() {
  Fd input(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "read standard input");
  while (!wait_readable(std::array<const Fd*, 1>{&input}, Seconds(1))[0]) {
    throw_if_interrupted();
    if (isatty(STDIN_FILENO) == 0) return "";
  }
  // One byte at a time leaves the next reply where it is.
  std::string line;
  for (char c = 0; line.size() < 80 && read(input.get(), &c, 1) == 1 && c != '\n';) line += c;
  return line;
}

std::optional<int> terminal_width() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || variable("TERM") == "dumb") return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace crashrate::os
