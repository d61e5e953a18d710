#include "supervise/process_reader.h"

#include <csignal>

#include "base/pattern.h"
#include "inspect/process_memory.h"
#include "inspect/python_frames.h"
#include "model/provocation.h"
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

/// A thread that is being delayed is shown where it was.
std::vector<Frame> without_provoker(std::vector<Frame> frames) {
  const auto is_ours = [](const Frame& frame) { return is_provoker(frame.path); };
  const auto delay = std::ranges::find_if(frames, [&](const Frame& frame) {
    return is_ours(frame) && frame.function.starts_with("provoker_delay");
  });
  if (delay != frames.end()) frames.erase(frames.begin(), delay);
  std::erase_if(frames, is_ours);
  return frames;
}

void note_wait(pid_t tid, Thread& thread) {
  static const Pattern locking("pthread_mutex_(cond_)?lock");
  const auto wait = os::ptrace::endless_wait(tid);
  thread.waits_for_thread = wait.has_value();
  const auto top = std::span(thread.frames).first(std::min<std::size_t>(thread.frames.size(), 3));
  if (wait && std::ranges::any_of(top, [](const Frame& frame) { return locking.found_in(frame.function); })) {
    const auto holder = os::ptrace::read_word(tid, *wait + offsetof(pthread_mutex_t, __data.__owner));
    thread.lock_holder = static_cast<int>(holder.value_or(0));
  }
}

/// pytest adds the stage of the test, as in "a.py::test_b (call)".
std::string running_test(pid_t tid) {
  const std::string value = ProcessMemory(tid).variable("PYTEST_CURRENT_TEST");
  return value.substr(0, value.rfind(" ("));
}

}  // namespace

ProcessReader::ProcessReader(pid_t pid, pid_t tid, int threads_at_fork, StackTools& tools)
    : unwinder_(tid, tools.symbols),
      snapshot_{.pid = pid,
                .command = os::proc::command_line(tid),
                .rank = rank_of(tid),
                .threads_at_fork = threads_at_fork} {
  std::error_code ignored;
  snapshot_.directory = read_symlink(os::proc::file(tid, "cwd"), ignored);
  if (maps_python(os::proc::mapped_code(tid))) {
    add_python_threads(tools.py_spy, snapshot_);
    snapshot_.test = running_test(tid);
  }
}

Thread ProcessReader::thread_from(pid_t tid, std::span<const Unwinder::Step> steps) {
  return {.ids = {tid},
          .name = os::proc::name(tid),
          .is_main = tid == snapshot_.pid,
          .frames = without_provoker(unwinder_.describe(steps, snapshot_.build_ids))};
}

void ProcessReader::add_thread(pid_t tid, bool running) {
  constexpr std::size_t most_stacks = 128;
  const auto registers = os::ptrace::registers(tid);
  if (!registers) return;
  Thread thread = thread_from(tid, unwinder_.walk(tid, *registers));
  thread.running = running;
  note_wait(tid, thread);
  const auto twin = std::ranges::find_if(snapshot_.threads, [&](const Thread& other) {
    return other.lock_holder == thread.lock_holder && other.waits_for_thread == thread.waits_for_thread &&
           other.frames == thread.frames;
  });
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
  read_circumstances(tid, cause, *culprit_);
}

void ProcessReader::read_circumstances(pid_t tid, const Fault& cause, const Thread& culprit) {
  static const Pattern freeing("free|operator delete");
  const ProcessMemory memory(tid);
  last_words_ = {cause.signal == SIGABRT ? memory.abort_message() : "", memory.captured_output()};
  if (cause.signal == SIGBUS && cause.address) snapshot_.mapped_file = memory.file_at(*cause.address);
  if (const auto bytes =
          cause.signal == SIGILL && cause.address ? os::ptrace::read_word(tid, *cause.address) : std::nullopt)
    snapshot_.instruction = {os::is_trap_instruction(*bytes), os::instruction_family(*bytes)};
  const auto top = std::span(culprit.frames).first(std::min<std::size_t>(culprit.frames.size(), 16));
  if (std::ranges::any_of(top, [](const Frame& frame) { return freeing.found_in(frame.function); }))
    snapshot_.allocators = memory.allocators_of(top);
  std::erase_if(snapshot_.allocators, [](const Binding& one) { return is_provoker(one.provider); });
  snapshot_.diverted = memory.diverted_function(culprit.frames);
}

Snapshot ProcessReader::finish() && {
  std::erase_if(snapshot_.build_ids, [](const auto& file) { return is_provoker(file.first); });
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
