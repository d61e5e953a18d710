#include "os/pause.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <sstream>
#include <thread>

#include "os/deadline.h"
#include "os/files.h"
#include "os/proc.h"
#include "os/ptrace.h"

namespace crashrate::os {
namespace {

/// The others stand still while one is awaited.
constexpr Seconds patience(0.1);

/// A stop would make it return with only a part of its bytes done, and few programs are ready for that.
bool is_amid_transfer(const SystemCall& call) {
  constexpr std::array sending{SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendfile, SYS_splice};
  constexpr std::uint64_t wait_for_all = 0x100;
  return std::ranges::count(sending, call.number) > 0 ||
         (call.number == SYS_recvfrom && (call.arguments[3] & wait_for_all) != 0) ||
         (call.number == SYS_recvmsg && (call.arguments[2] & wait_for_all) != 0);
}

class Pause {
 public:
  explicit Pause(pid_t pid) {
    std::vector<PausedThread> wanted;
    for (const pid_t tid : proc::threads(pid)) {
      const auto asleep = as_it_sleeps(tid);
      if (asleep && (is_amid_transfer(*asleep->call) || proc::status(tid).state == 'D')) {
        threads.push_back(*asleep);
      } else {
        wanted.push_back({.id = tid, .was_running = !asleep, .call = asleep ? asleep->call : std::nullopt});
      }
    }
    // The kernel does not say which call a running thread is in. One that fills a pipe soon has to wait.
    for (const Deadline deadline(Seconds(0.002));
         std::ranges::any_of(wanted, &PausedThread::was_running) && !deadline.passed();) {
      std::erase_if(wanted, [this](const PausedThread& one) {
        const auto asleep = one.was_running ? as_it_sleeps(one.id) : std::nullopt;
        if (!asleep || !is_amid_transfer(*asleep->call)) return false;
        threads.push_back(*asleep);
        return true;
      });
    }
    clock = {};
    std::erase_if(wanted, [](const PausedThread& one) { return !ptrace::seize_and_interrupt(one.id); });
    for (const Deadline deadline(patience); !wanted.empty() && !deadline.passed(); std::this_thread::yield())
      std::erase_if(wanted, [this](const PausedThread& one) { return take_if_stopped(one); });
    std::ranges::sort(threads, {}, &PausedThread::id);
  }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() {
    for (const auto& [tid, signal] : stopped_) ptrace::detach(tid, signal);
  }

  std::vector<PausedThread> threads;
  Stopwatch clock;

 private:
  /// The stop is only looked at. Once it is taken, the kernel forgets a signal that the thread has stopped
  /// for.
  bool take_if_stopped(PausedThread thread) {
    siginfo_t info{};
    if (waitid(P_PID, thread.id, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) return true;
    if (info.si_pid == 0) return false;
    const auto registers = ptrace::registers(thread.id);
    if (info.si_code != CLD_TRAPPED || !registers) return true;
    const bool is_for_signal = info.si_status >> 8 == 0;
    stopped_.emplace_back(thread.id, is_for_signal ? info.si_status : 0);
    if ((info.si_status & 0xff) == SIGTRAP && !is_for_signal)
      ptrace::undo_interruption(thread.id, thread.call);
    thread.registers = *registers;
    thread.call = ptrace::system_call(thread.id);
    threads.push_back(thread);
    return true;
  }

  std::vector<std::pair<pid_t, int>> stopped_;
};

}  // namespace

/// The file has its call, the arguments, and then its sp and pc.
std::optional<PausedThread> as_it_sleeps(pid_t tid) {
  std::istringstream fields(read_or_empty(proc::file(tid, "syscall")));
  SystemCall call;
  if (!(fields >> call.number >> std::hex)) return std::nullopt;
  for (auto& argument : std::span(call.arguments).first(call.number < 0 ? 0 : call.arguments.size()))
    fields >> argument;
  std::uint64_t sp = 0;
  std::uint64_t pc = 0;
  if (!(fields >> sp >> pc) || pc == 0) return std::nullopt;
  PausedThread thread{.id = tid, .call = call};
  thread.registers.set_sp(sp);
  thread.registers.set_pc(pc);
  std::size_t size = 0;
  syscall(SYS_get_robust_list, tid, &thread.registers.thread_pointer, &size);
  return thread;
}

std::optional<Registers> registers_of(pid_t id, const std::vector<PausedThread>& threads) {
  const auto found = std::ranges::find(threads, id, &PausedThread::id);
  return found == threads.end() ? std::nullopt : std::optional(found->registers);
}

std::optional<SystemCall> call_of(pid_t id, const std::vector<PausedThread>& threads) {
  const auto found = std::ranges::find(threads, id, &PausedThread::id);
  return found == threads.end() ? std::nullopt : found->call;
}

Seconds while_paused(pid_t pid, const std::function<void(std::vector<PausedThread>)>& work) {
  // Only the end of the tracing thread lets go of a thread that has not stopped in time.
  return std::async(std::launch::async,
                    [&] {
                      Stopwatch clock;
                      {
                        Pause pause(pid);
                        clock = pause.clock;
                        work(std::move(pause.threads));
                      }
                      return clock.elapsed();
                    })
      .get();
}

}  // namespace crashrate::os
