#include "supervise/process_reader.h"

#include <csignal>

#include "inspect/python_frames.h"
#include "os/files.h"
#include "os/variables.h"

namespace crashrate {
namespace {

std::optional<std::int64_t> rank_of(pid_t tid) {
  const Variables variables =
      os::parse_variables(os::try_read_file(os::proc::file(tid, "environ")).value_or(""));
  for (const char* name :
       {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "LOCAL_RANK", "SLURM_PROCID"}) {
    if (const auto rank = to_integer(os::lookup(variables, name))) return rank;
  }
  return std::nullopt;
}

/// A push or a probe just below the stack pointer, or a stack pointer that has itself left the stack.
bool overflows_stack(pid_t tid, const Fault& fault) {
  constexpr std::uint64_t near = 65536;
  if (fault.signal != SIGSEGV || !fault.address || !fault.registers) return false;
  const std::uint64_t sp = fault.registers->sp();
  return sp - *fault.address < near || (*fault.address - sp < 16 * near && !os::ptrace::read_word(tid, sp));
}

}  // namespace

ProcessReader::ProcessReader(pid_t pid, pid_t tid, StackTools& tools)
    : unwinder_(tid, tools.symbols),
      snapshot_{.pid = pid, .command = os::proc::command_line(tid), .rank = rank_of(tid)} {
  std::error_code ignored;
  snapshot_.directory = read_symlink(os::proc::file(tid, "cwd"), ignored);
  if (!tools.py_spy.empty() && maps_python(os::proc::mapped_code(tid))) {
    snapshot_.python = python_threads(tools.py_spy, pid);
  }
}

Thread ProcessReader::thread_from(pid_t tid, std::span<const Unwinder::Step> steps) {
  return {.ids = {tid},
          .name = os::proc::name(tid),
          .is_main = tid == snapshot_.pid,
          .frames = unwinder_.describe(steps, snapshot_.build_ids)};
}

void ProcessReader::add_thread(pid_t tid, bool running) {
  constexpr std::size_t most_stacks = 128;
  const auto registers = os::ptrace::registers(tid);
  if (!registers) return;
  Thread thread = thread_from(tid, unwinder_.walk(tid, *registers));
  thread.running = running;
  const auto twin = std::ranges::find(snapshot_.threads, thread.frames, &Thread::frames);
  if (twin != snapshot_.threads.end() && !twin->is_main && !thread.is_main) {
    twin->ids.push_back(tid);
  } else if (thread.is_main || snapshot_.threads.size() < most_stacks) {
    snapshot_.threads.push_back(std::move(thread));
  }
}

void ProcessReader::find_cause(pid_t tid, const Fault& last, const std::deque<Fault>& caught) {
  if (!last.registers) return;
  auto steps = unwinder_.walk(tid, *last.registers);
  Fault cause = last;

  // Under a handler, the stack still holds the instruction that faulted. The outermost came first.
  auto start = steps.begin();
  for (auto step = steps.begin() + (last.address ? 1 : 0); step != steps.end(); ++step) {
    for (const Fault& earlier : caught) {
      if (!step->interrupted || earlier.tid != last.tid || !earlier.registers ||
          earlier.registers->pc() != step->pc)
        continue;
      cause = earlier;
      start = step;
    }
  }
  const bool found_on_stack = start != steps.begin() || cause.address != last.address;
  steps.erase(steps.begin(), start);

  // The unwinder cannot pass a bad pc, and kill() may give the signal to another thread.
  const auto same = std::ranges::find(caught.rbegin(), caught.rend(), last.signal, &Fault::signal);
  if (!found_on_stack && last.self_sent && same != caught.rend() && same->registers &&
      (same->tid != last.tid || same->address == same->registers->pc())) {
    cause = *same;
    steps = unwinder_.walk(tid, *same->registers);
  }
  if (cause.signal == 0) return;
  cause.overflowed_stack = overflows_stack(tid, cause);
  cause_ = cause;
  culprit_ = thread_from(cause.tid, steps);
  culprit_->is_culprit = true;
}

Snapshot ProcessReader::finish() && {
  auto& threads = snapshot_.threads;
  std::ranges::stable_partition(threads, &Thread::is_main);
  if (culprit_) {
    for (auto& thread : threads) std::erase(thread.ids, culprit_->ids.front());
    std::erase_if(threads, [](const Thread& thread) { return thread.ids.empty(); });
    threads.insert(threads.begin(), std::move(*culprit_));
  }
  return std::move(snapshot_);
}

}  // namespace crashrate
