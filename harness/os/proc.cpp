#include "os/proc.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <sstream>

#include "os/files.h"

namespace crashrate::os::proc {
namespace {

std::string contents(pid_t tid, const char* name) {
  return read_or_empty(file(tid, name));
}

std::string_view field(std::string_view status, std::string_view label) {
  const auto at = status.find(label);
  if (at == std::string_view::npos) return "";
  status.remove_prefix(at + label.size());
  return status.substr(0, status.find('\n'));
}

template <typename T>
T number(std::string_view text, int base) {
  T value = 0;
  std::from_chars(text.begin(), text.end(), value, base);
  return value;
}

/// They count from 1. The name is the second, and may hold spaces.
std::uint64_t stat_field(pid_t tid, int wanted) {
  const std::string stat = contents(tid, "stat");
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string text;
  for (int field = 3; field <= wanted; ++field) fields >> text;
  return number<std::uint64_t>(text, 10);
}

}  // namespace

fs::path file(pid_t tid, const char* name) {
  return "/proc/" + std::to_string(tid) + "/" + name;
}

std::string name(pid_t tid) {
  const std::string line = contents(tid, "comm");
  return line.substr(0, line.rfind('\n'));
}

std::string open_file(pid_t tid, int descriptor) {
  std::error_code gone;
  return fs::read_symlink(
      descriptor == AT_FDCWD ? file(tid, "cwd") : file(tid, "fd") / std::to_string(descriptor), gone);
}

Status status(pid_t tid) {
  const std::string text = contents(tid, "status");
  return {number<pid_t>(field(text, "\nTgid:\t"), 10),
          number<pid_t>(field(text, "\nPPid:\t"), 10),
          number<int>(field(text, "\nThreads:\t"), 10),
          std::string(field(text, "\nState:\t"))[0],
          number<pid_t>(field(text, "\nTracerPid:\t"), 10),
          number<unsigned>(field(text, "\nUid:\t"), 10),
          number<std::uint64_t>(field(text, "\nShdPnd:\t"), 16),
          number<std::uint64_t>(field(text, "\nSigCgt:\t"), 16),
          number<std::uint64_t>(field(text, "\nSigIgn:\t"), 16)};
}

std::vector<pid_t> threads(pid_t pid) {
  std::vector<pid_t> ids;
  for (const auto& task : glob(file(pid, "task"), "*")) ids.push_back(std::stoi(task.filename()));
  std::ranges::sort(ids);
  return ids;
}

bool is_fork(pid_t pid) {
  constexpr int flags = 9;
  constexpr std::uint64_t forked_without_exec = 0x40;
  return (stat_field(pid, flags) & forked_without_exec) != 0;
}

std::uint64_t bytes_written(pid_t pid) {
  const std::string counts = read_or_empty(file(pid, "task") / std::to_string(pid) / "io");
  return number<std::uint64_t>(field(counts, "\nwchar: "), 10);
}

std::vector<std::string> command_line(pid_t tid) {
  std::vector<std::string> words;
  std::istringstream stream(contents(tid, "cmdline"));
  for (std::string word; std::getline(stream, word, '\0');) words.push_back(word);
  return words;
}

Variables variables(pid_t tid) {
  return parse_variables(contents(tid, "environ"));
}

void hide_variable(pid_t tid, const std::string& entry) {
  const auto place = ('\0' + read_or_empty(file(tid, "environ"))).find('\0' + entry + '\0');
  if (place == std::string::npos) return;
  constexpr int start_of_variables = 50;
  std::fstream(file(tid, "mem"), std::ios::in | std::ios::out | std::ios::binary)
      .seekp(static_cast<std::streamoff>(stat_field(tid, start_of_variables) + place))
      .put('_');
}

std::vector<Mapping> mappings(pid_t tid) {
  std::vector<Mapping> all;
  std::istringstream maps(contents(tid, "maps"));
  // Each line is "start-end rwxp offset device inode path".
  for (std::string text; std::getline(maps, text);) {
    const std::string_view line = text;
    const auto path = std::min(line.find('/'), line.find("[vdso]"));
    if (path == std::string::npos) continue;
    const auto rights = line.find(' ') + 1;
    all.push_back({number<std::uint64_t>(line, 16),
                   number<std::uint64_t>(line.substr(line.find('-') + 1), 16),
                   number<std::uint64_t>(line.substr(rights + 5), 16), line.at(rights + 2) == 'x',
                   line.at(rights + 3) == 's', text.substr(path)});
  }
  return all;
}

std::vector<std::string> mapped_code(pid_t tid) {
  std::vector<std::string> files;
  for (auto& mapping : mappings(tid)) {
    if (mapping.is_code && mapping.path.starts_with('/')) files.push_back(std::move(mapping.path));
  }
  std::ranges::sort(files);
  files.erase(std::unique(files.begin(), files.end()), files.end());
  return files;
}

}  // namespace crashrate::os::proc
