#include "supervise/call_watch.h"

#include <sys/syscall.h>

#include "os/proc.h"
#include "os/ptrace.h"

namespace crashrate {

CallWatch::CallWatch(const Launch& launch, const fs::path& tmp, os::Spawn& spawn) {
  if (launch.fence) {
    fence_.emplace(*launch.fence, tmp).enclose(spawn);
  } else if ((spawn.trace || launch.watches_files) && os::can_intercept_calls()) {
    static const std::string filter =
        os::compile_filter(rules_for({FileAction::open, FileAction::create, FileAction::rename,
                                      FileAction::remove, FileAction::change}),
                           false);
    spawn.call_filter = filter;
  }
  if (!spawn.call_filter.empty()) uses_.emplace(launch);
}

void CallWatch::start_over(const Launch& launch, const fs::path& tmp) {
  if (fence_) fence_->start_over(launch.fence.value(), tmp);
  if (uses_) uses_.emplace(launch);
}

void CallWatch::answer_next() {
  const auto waiting = listener_.receive();
  if (!waiting) return;
  const auto file = read_file_call(waiting->tid, waiting->call);
  if (file && uses_) uses_->add(*file);
  listener_.answer(*waiting, fence_ ? fence_->answer(*waiting, file) : os::CallAnswer::proceed());
}

void CallWatch::hide_interruption(pid_t tid) const {
  if (!uses_) return;
  os::ptrace::restart_interrupted_call(tid, [&](const os::SystemCall& call) {
    const auto file = read_file_call(tid, call);
    if (!file || file->paths.empty()) return call.number == SYS_kill || call.number == SYS_bind;
    // Opening a named pipe waits for its other end, and a signal may be meant to end that wait.
    std::error_code missing;
    return !fs::is_fifo(os::proc::file(tid, "root").string() + file->paths.front(), missing);
  });
}

}  // namespace crashrate
