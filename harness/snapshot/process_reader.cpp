#include "snapshot/process_reader.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <ranges>

#include "base/pattern.h"
#include "base/signals.h"
#include "model/provocation.h"
#include "snapshot/process_memory.h"
#include "snapshot/rank_reader.h"

namespace crashrate {
namespace {

/// A push or a probe just below the stack pointer, or a stack pointer that has itself left the stack.
bool overflows_stack(const ProcessImage& image, const Fault& fault) {
  constexpr std::uint64_t near = 65536;
  if (fault.signal != SIGSEGV || !fault.address || !fault.registers) return false;
  const std::uint64_t sp = fault.registers->sp();
  return sp - *fault.address < near || (*fault.address - sp < 16 * near && !image.read_word(sp));
}

/// Whether its instruction was fetched, and then touched a bad address.
bool faulted_in_code(const Fault& fault) {
  return fault.address && fault.registers && fault.address != fault.registers->pc();
}

/// A thread that is being delayed is shown where it was.
std::vector<Frame> without_our_preloads(std::vector<Frame> frames) {
  const auto is_ours = [](const Frame& frame) { return is_our_preload(frame.path); };
  const auto delay = std::ranges::find_if(frames, [&](const Frame& frame) {
    return is_ours(frame) && frame.function.starts_with("provoker_delay");
  });
  if (delay != frames.end()) frames.erase(frames.begin(), delay);
  std::erase_if(frames, is_ours);
  return frames;
}

void note_futex_wait(const ProcessImage& image, const os::SystemCall& call, Thread& thread) {
  static const Pattern locking("pthread_mutex_(cond_)?lock");
  static const Pattern joining("pthread_(clock)?join");
  const auto [address, operation, expected, timeout, second_address, mask] = call.arguments;
  const auto command = static_cast<int>(operation) & FUTEX_CMD_MASK;
  if ((command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) || timeout != 0) return;
  // pthread_join and std::future do not say that their waits are private.
  const auto shares_it = [&, at = address](const os::proc::Mapping& one) {
    return one.is_shared && one.start <= at && at < one.end;
  };
  thread.waits_for_thread =
      (operation & FUTEX_PRIVATE_FLAG) != 0 || std::ranges::none_of(image.mappings(), shares_it);
  const auto is_in = [&](const Pattern& functions) {
    return std::ranges::any_of(thread.frames | std::views::take(3),
                               [&](const Frame& frame) { return functions.found_in(frame.function); });
  };
  if (!thread.waits_for_thread) {
    thread.wait = {WaitKind::shared_lock};
  } else if (is_in(locking)) {
    thread.lock_holder =
        static_cast<int>(image.read_word(address + offsetof(pthread_mutex_t, __data.__owner)).value_or(0));
  } else if (is_in(joining)) {
    thread.wait = {WaitKind::thread, static_cast<int>(expected)};
  }
}

void note_wait(const ProcessImage& image, const os::SystemCall& call, Thread& thread) {
  const auto first = static_cast<int>(call.arguments[0]);
  if (call.number == SYS_futex) {
    note_futex_wait(image, call, thread);
  } else if (call.number == SYS_wait4 && (call.arguments[2] & WNOHANG) == 0) {
    thread.wait = {WaitKind::child, std::max(first, 0)};
  } else if (call.number == SYS_waitid && (call.arguments[3] & WNOHANG) == 0) {
    thread.wait = {WaitKind::child, first == P_PID ? static_cast<int>(call.arguments[1]) : 0};
  } else if (call.number == SYS_rt_sigsuspend) {
    // A shell's `wait` is this.
    thread.wait = {WaitKind::child};
  } else if (contains(std::array{SYS_read, SYS_readv, SYS_write, SYS_writev}, call.number)) {
    const bool reads = call.number == SYS_read || call.number == SYS_readv;
    if (const std::int64_t pipe = image.pipe_of(first))
      thread.wait = {reads ? WaitKind::pipe_data : WaitKind::pipe_room, pipe};
  }
}

/// A JIT's code has no tables to unwind by, so a recursion in it shows only as one return address, again and
/// again, on the stack. Empty if there is no such address.
std::vector<Unwinder::Step> recursion_on_stack(const ProcessImage& image, const os::Registers& registers) {
  constexpr std::uint64_t near = 1 << 16;
  constexpr std::size_t repeats = 128;
  std::map<std::uint64_t, std::size_t> counts;
  for (std::uint64_t at = registers.sp() & ~7ULL; at < registers.sp() + (16 * near); at += sizeof at) {
    const std::uint64_t word = os::without_signature(image.read_word(at).value_or(0));
    if (word - registers.pc() + near < 2 * near && ++counts[word] == repeats) return {repeats, {word}};
  }
  return {};
}

/// How many frames of `first` lie within the outer part that the two stacks share.
template <typename Frames, typename Same>
int frames_that_moved(const Frames& first, const Frames& later, Same same) {
  const auto differing =
      std::mismatch(first.rbegin(), first.rend(), later.rbegin(), later.rend(), same).first;
  // A stack that could not be unwound shares nothing, and says nothing.
  return differing == first.rbegin() ? 0 : static_cast<int>(first.rend() - differing);
}

}  // namespace

ProcessReader::ProcessReader(const ProcessImage& image, Symbols& symbols)
    : image_(image), unwinder_(image, symbols), crash_{.process = image.outline()} {
  if (const auto member = membership_of(image)) crash_.process.rank = member->rank;
  auto [python, pthreads, problem] = image.python_stacks();
  crash_.process.python = std::move(python);
  crash_.process.python_problem = problem;
  pthreads_ = std::move(pthreads);
  // pytest adds the stage of the test, as in "a.py::test_b (call)".
  const std::string test =
      image.python_files().empty() ? "" : ProcessMemory(image).variable("PYTEST_CURRENT_TEST");
  crash_.process.test = test.substr(0, test.rfind(" ("));
}

Thread ProcessReader::thread_from(int id, std::span<const Unwinder::Step> steps) {
  return {.ids = {id},
          .name = image_.thread_name(id),
          .is_main = id == crash_.process.pid,
          .frames = without_our_preloads(unwinder_.describe(steps, crash_.process.build_ids))};
}

void ProcessReader::add_thread(int id, bool running, const std::optional<os::SystemCall>& call) {
  constexpr std::size_t most_stacks = 128;
  const auto registers = image_.registers(id);
  if (!registers) return;
  added_.push_back(id);
  for (std::size_t index = 0; index < pthreads_.size(); ++index) {
    if (!registers->is_of(pthreads_[index])) continue;
    PythonThread& python = crash_.process.python[index];
    python.id = id;
    if (id == crash_.process.pid && python.name.empty()) python.name = "MainThread";
  }
  Thread thread = thread_from(id, unwinder_.walk(*registers));
  thread.running = running;
  note_wait(image_, call ? *call : image_.system_call(id).value_or(os::SystemCall{-1}), thread);
  const auto twin = std::ranges::find_if(crash_.process.threads, [&](const Thread& other) {
    return other.lock_holder == thread.lock_holder && other.waits_for_thread == thread.waits_for_thread &&
           other.wait == thread.wait && other.frames == thread.frames;
  });
  if (twin != crash_.process.threads.end() && !twin->is_main && !thread.is_main) {
    twin->ids.push_back(id);
  } else if (thread.is_main || crash_.process.threads.size() < most_stacks) {
    crash_.process.threads.push_back(std::move(thread));
  }
}

void ProcessReader::find_cause(const Fault& last, const std::deque<Fault>& caught) {
  if (!last.registers) return;
  auto steps = unwinder_.walk(*last.registers, faulted_in_code(last));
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
    steps = unwinder_.walk(*same->registers, faulted_in_code(*same));
  }
  if (cause.signal == 0) return;
  if (found_on_stack) steps = unwinder_.walk(cause.registers.value(), faulted_in_code(cause));
  crash_.signal = cause.signal;
  crash_.address = cause.address;
  crash_.was_sent = cause.sent;
  crash_.stack_overflow = overflows_stack(image_, cause);
  if (crash_.stack_overflow && steps.size() == 1)
    std::ranges::copy(recursion_on_stack(image_, *cause.registers), std::back_inserter(steps));
  culprit_ = thread_from(cause.tid, steps);
  culprit_->is_culprit = true;
  read_circumstances(*culprit_);
}

void ProcessReader::find_cause_afterwards(const Fault& last) {
  auto caught = faults_behind(last);
  // A handler's kill() may have given the signal to another thread.
  for (const int id : added_) {
    if (caught.empty() && id != last.tid && last.self_sent && is_processor_fault(last.signal))
      caught = faults_behind({id, last.signal, image_.registers(id), {}, true});
  }
  find_cause(last, caught);
}

/// Those that the thread has given to handlers.
std::deque<Fault> ProcessReader::faults_behind(const Fault& last) {
  std::deque<Fault> caught;
  const auto take = [&](std::string_view bytes, const Unwinder::Step& step) {
    const auto context = value_in<mcontext_t>(bytes, offsetof(ucontext_t, uc_mcontext));
    const auto registers = os::Registers::from(context);
    if (registers.pc() != step.pc || registers.sp() != step.sp) return;
    auto trap = os::trap_in(context, last.self_sent ? last.signal : 0);
    if (!trap) return;
    const auto file = trap->address ? ProcessMemory(image_).file_at(*trap->address) : std::nullopt;
    if (file && file->offset >= file->size && trap->signal == SIGSEGV) trap->signal = SIGBUS;
    caught.push_back({last.tid, trap->signal, registers, trap->address, trap->was_raised, trap->was_raised});
  };
  if (!last.registers) return caught;
  const auto steps = unwinder_.walk(*last.registers);
  for (std::size_t index = 1; index < steps.size(); ++index) {
    if (steps[index].interrupted)
      take(image_.read(steps[index - 1].sp + os::context_in_signal_frame, sizeof(ucontext_t)), steps[index]);
  }
  if (!last.self_sent) return caught;
  // A signal that a handler raises may wait until that returns. Its frame then lies just beyond the stack's
  // end.
  constexpr std::size_t frame_size = 16384;
  const std::string beyond = image_.read((last.registers->sp() - frame_size) & ~15ULL, frame_size);
  for (std::size_t at = 0; at < beyond.size() && caught.empty(); at += 8)
    take(std::string_view(beyond).substr(at), steps.front());
  return caught;
}

void ProcessReader::read_circumstances(const Thread& culprit) {
  static const Pattern freeing("free|operator delete");
  const ProcessMemory memory(image_);
  Process& process = crash_.process;
  crash_.hidden_output = image_.hidden_output();
  if (crash_.signal == SIGABRT) crash_.abort_message = memory.abort_message();
  if (crash_.signal == SIGBUS && crash_.address) process.mapped_file = memory.file_at(*crash_.address);
  // On Arm, a compiler's trap is a breakpoint.
  const bool is_refused = (crash_.signal == SIGILL || crash_.signal == SIGTRAP) && crash_.address;
  if (const auto bytes = is_refused ? image_.read_word(*crash_.address) : std::nullopt;
      bytes && (crash_.signal == SIGILL || os::is_trap_instruction(*bytes)))
    process.instruction = {os::is_trap_instruction(*bytes), os::instruction_family(*bytes)};
  const auto top = std::span(culprit.frames).first(std::min<std::size_t>(culprit.frames.size(), 16));
  if (std::ranges::any_of(top, [](const Frame& frame) { return freeing.found_in(frame.function); }))
    process.allocators = memory.allocators_of(top);
  std::erase_if(process.allocators, [](const Binding& one) { return is_our_preload(one.provider); });
  process.diverted = memory.diverted_function(culprit.frames);
}

Crash ProcessReader::finish() && {
  std::erase_if(crash_.process.build_ids, [](const auto& file) { return is_our_preload(file.first); });
  auto& threads = crash_.process.threads;
  std::ranges::stable_partition(threads, &Thread::is_main);
  if (culprit_) {
    for (auto& thread : threads) std::erase(thread.ids, culprit_->ids.front());
    std::erase_if(threads, [](const Thread& thread) { return thread.ids.empty(); });
    threads.insert(threads.begin(), std::move(*culprit_));
  }
  return std::move(crash_);
}

void note_movement(Process& first, const Process& later) {
  const auto same_function = [](const Frame& a, const Frame& b) {
    return a.path == b.path && a.function == b.function && (!a.function.empty() || a.offset == b.offset);
  };
  for (auto& thread : first.threads) {
    for (const auto& again : later.threads) {
      if (contains(again.ids, thread.ids.front()))
        thread.moving =
            std::max(thread.moving, frames_that_moved(thread.frames, again.frames, same_function));
    }
  }
  const auto same_but_for_line = [](const CodePlace& a, const CodePlace& b) {
    return a.function == b.function && a.file == b.file;
  };
  for (auto& thread : first.python) {
    for (const auto& again : later.python) {
      if (again.id != thread.id || again.name != thread.name) continue;
      thread.moving =
          std::max(thread.moving, frames_that_moved(thread.frames, again.frames, same_but_for_line));
      thread.holds_gil = thread.holds_gil && again.holds_gil;
    }
  }
}

}  // namespace crashrate
