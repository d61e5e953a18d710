#pragma once

#include <map>

#include "os/proc.h"
#include "os/ptrace.h"
#include "snapshot/image.h"

namespace crashrate {

/// A process that this one may trace. A thread's registers can be read only while it is stopped.
class LiveImage : public ProcessImage {
 public:
  LiveImage(pid_t pid, pid_t stopped)
      : pid_(pid), stopped_(stopped), mappings_(os::proc::mappings(stopped)) {}

  /// Its threads end one by one, so all further reading goes through this one, which is stopped now.
  void read_through(pid_t stopped) { stopped_ = stopped; }

  std::string read(std::uint64_t address, std::size_t size) const override {
    return os::ptrace::read_bytes(stopped_, address, size);
  }
  std::optional<os::Registers> registers(int thread) const override { return os::ptrace::registers(thread); }
  const std::vector<os::proc::Mapping>& mappings() const override { return mappings_; }
  Process outline() const override;
  std::string program() const override;
  fs::path file(const std::string& path) const override;
  Variables first_variables() const override { return os::proc::variables(stopped_); }
  std::string thread_name(int thread) const override { return os::proc::name(thread); }
  std::optional<os::SystemCall> system_call(int thread) const override {
    return os::ptrace::system_call(thread);
  }
  std::int64_t pipe_of(int descriptor) const override;
  void add_ties(Process& process) const override;
  std::string hidden_output() const override;

 private:
  pid_t pid_;
  pid_t stopped_;
  std::vector<os::proc::Mapping> mappings_;
};

/// Whether GoogleTest has started the process for a death test, and so expects it to die.
bool is_death_test(pid_t tid);

}  // namespace crashrate
