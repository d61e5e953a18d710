#include "snapshot/live_image.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>

#include "inspect/elf_file.h"
#include "os/files.h"
#include "snapshot/process_memory.h"

namespace crashrate {

Process LiveImage::outline() const {
  return {.pid = pid_,
          .command = os::proc::command_line(stopped_),
          .directory = os::proc::open_file(stopped_, AT_FDCWD)};
}

std::string LiveImage::program() const {
  std::error_code gone;
  return read_symlink(os::proc::file(stopped_, "exe"), gone);
}

fs::path LiveImage::file(const std::string& path) const {
  // A process in a container has files of its own under the same paths.
  fs::path theirs = os::proc::file(stopped_, "root").string() + path;
  if (os::is_same_file(theirs, path)) return path;
  // A file that has been deleted can be reached only through a descriptor.
  for (const auto& link :
       os::is_file(theirs) ? std::vector<fs::path>{} : os::glob(os::proc::file(stopped_, "fd"), "*")) {
    if (std::error_code gone; read_symlink(link, gone) == path) return link;
  }
  return theirs;
}

std::int64_t LiveImage::pipe_of(int descriptor) const {
  struct stat info{};
  const fs::path link = os::proc::file(stopped_, "fd") / std::to_string(descriptor);
  return stat(link.c_str(), &info) == 0 && S_ISFIFO(info.st_mode) ? static_cast<std::int64_t>(info.st_ino)
                                                                  : 0;
}

void LiveImage::add_ties(Process& process) const {
  const auto status = os::proc::status(stopped_);
  process.parent = status.parent;
  // Python itself catches SIGINT.
  for (const int signal : {SIGHUP, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGIO})
    process.has_handlers |= status.catches(signal);
  for (const auto& link : os::glob(os::proc::file(stopped_, "fd"), "*")) {
    const std::int64_t pipe = pipe_of(std::stoi(link.filename()));
    // The link itself has the rights with which the descriptor was opened.
    struct stat info{};
    if (pipe == 0 || lstat(link.c_str(), &info) != 0) continue;
    if ((info.st_mode & S_IRUSR) != 0) process.pipes_read.push_back(pipe);
    if ((info.st_mode & S_IWUSR) != 0) process.pipes_written.push_back(pipe);
  }
}

bool is_death_test(pid_t tid) {
  // In each style, it is a child of the same program whose standard error GoogleTest has sent to this file.
  if (!contains(os::proc::open_file(tid, 2), "captured_stream.")) return false;
  const fs::path program = os::proc::file(tid, "exe");
  const auto status = os::proc::status(tid);
  if (!os::is_same_file(program, os::proc::file(status.parent, "exe"))) return false;
  if (!os::proc::is_fork(status.process))
    return contains(join(os::proc::command_line(tid), " "), "--gtest_internal_run_death_test");
  // A test may capture its output and fork by itself. Only a program with all its symbols tells the two
  // apart.
  const auto flag = offset_of_hidden_variable(
      program, [](std::string_view name) { return name.ends_with("g_in_fast_death_test_childE"); });
  const LiveImage image(status.process, tid);
  std::error_code gone;
  return !flag || image.read(ProcessMemory(image).base_of(fs::read_symlink(program, gone)) + *flag, 1) !=
                      std::string(1, '\0');
}

std::string LiveImage::hidden_output() const {
  constexpr std::streamoff most = 32768;
  std::string text;
  for (const char* name : {"fd/1", "fd/2"}) {
    // A file with a name may be a log that earlier trials have written to.
    const fs::path file = os::proc::file(stopped_, name);
    std::error_code ignored;
    if (!os::is_file(file) || hard_link_count(file, ignored) != 0) continue;
    std::ifstream stream(file, std::ios::ate);
    stream.seekg(std::max<std::streamoff>(0, stream.tellg() - most));
    std::string end(most, '\0');
    end.resize(stream.read(end.data(), most).gcount());
    if (end != text) text += end;
  }
  return text;
}

}  // namespace crashrate
