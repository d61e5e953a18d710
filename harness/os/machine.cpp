#include "os/machine.h"

#include <fcntl.h>
#include <pwd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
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
  std::string maker;
  for (std::string line; std::getline(info, line);) {
    std::string value = line.find(": ") == std::string::npos ? "" : line.substr(line.find(": ") + 2);
    if (line.starts_with("model name")) return value;
    // Arm has only numbers, which `lscpu` can name.
    if (line.starts_with("CPU implementer")) maker = value;
    if (line.starts_with("CPU part"))
      return maker.append(" part ").append(value).insert(0, "Arm implementer ");
  }
  return "";
}

namespace {

/// The files of that name in this process's control group and in those above it, the nearest first. Version 1
/// has other names, and a tree for each controller. In a container, the group may be the root.
std::vector<fs::path> memory_files(const char* name, const char* old_name) {
  std::vector<fs::path> files;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_old = line.find(":memory:") != std::string::npos;
    if (!is_old && !line.starts_with("0::")) continue;
    const std::string top = is_old ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup";
    for (fs::path folder = top + line.substr(line.find(':', line.find(':') + 1) + 1); is_within(folder, top);
         folder = folder.parent_path()) {
      if (const fs::path file = folder / (is_old ? old_name : name); is_file(file)) files.push_back(file);
    }
  }
  return files;
}

/// The number that follows the key; 0 if there is none.
std::int64_t number_in(const fs::path& file, std::string_view key) {
  const std::string text = read_or_empty(file);
  const auto place = text.find(key);
  return place == std::string::npos ? 0 : std::strtoll(text.c_str() + place + key.size(), nullptr, 10);
}

}  // namespace

std::int64_t memory_kills() {
  static const std::vector<fs::path> files = memory_files("memory.events", "memory.oom_control");
  return files.empty() ? 0 : number_in(files.front(), "\noom_kill ");
}

std::int64_t free_memory() {
  std::int64_t bytes = number_in("/proc/meminfo", "MemAvailable:") << 10;
  for (const auto& file : memory_files("memory.max", "memory.limit_in_bytes")) {
    if (const std::int64_t limit = number_in(file, ""); limit > 0) bytes = std::min(bytes, limit);
  }
  return bytes;
}

std::int64_t largest_child_memory() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return usage.ru_maxrss << 10;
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
