#include "explain/cause_rules.h"

#include <csignal>

#include "explain/mechanism.h"
#include "explain/waits.h"

namespace crashrate {
namespace {

using enum CauseKind;
using Found = std::optional<Cause>;

constexpr std::size_t quoted_width = 70;

bool crashed_with(const Facts& facts, int signal) {
  return facts.ending.outcome == Outcome::crashed && facts.ending.signal == signal;
}

bool has_crash_stack(const Facts& facts) {
  return facts.ending.outcome == Outcome::crashed && facts.culprit != nullptr;
}

std::string short_name(const Frame& frame) {
  return frame.function.empty() ? module_of(frame) : one_line(plain_name(frame.function), 80);
}

/// " in duckdb::Query", or nothing.
std::string in_own_code(const Thread& thread) {
  const auto own = own_frames(thread.frames);
  return own.empty() ? "" : " in " + short_name(own.front());
}

const Thread* main_thread(const Process& process) {
  const auto main = std::ranges::find_if(process.threads, &Thread::is_main);
  return main == process.threads.end() ? nullptr : &*main;
}

/// Whether the main thread has left the program's other threads behind. While it waits for one, or runs
/// Python's atexit functions, what they use may well be whole.
bool is_left_behind(const Facts& facts) {
  if (!has_crash_stack(facts) || !outlives_exit(facts.ending)) return false;
  const Thread* main = main_thread(*facts.process);
  return main == nullptr || !(main->waits_for_thread || is_joining(*main) || runs_python_callback(*main));
}

/// Whether the innermost frame, past libc and the other runtimes, is Python's.
bool stopped_in_python(const Thread& thread) {
  const auto top = std::ranges::find_if_not(thread.frames, is_in_runtime_library);
  return top != thread.frames.end() && is_interpreter(*top);
}

/// Whether it died as code does that uses a destroyed object, and not by a check or an error of its own.
bool met_destroyed_object(const Facts& facts) {
  const Ending& ending = facts.ending;
  return (ending.signal == SIGSEGV && !ending.was_sent) || has_damaged_heap(ending) || has_bad_free(ending) ||
         contains(ending.message, "pure virtual") || contains(ending.message, "driver shutting down");
}

Found overflowed_stack(const Facts& facts) {
  if (facts.ending.outcome != Outcome::crashed || !facts.ending.stack_overflow) return {};
  constexpr std::size_t deep = 100;
  if (facts.culprit != nullptr && facts.culprit->frames.size() < deep)
    return Cause{stack_overflow, "The thread ran out of stack.",
                 fmt::format("The fault is just past the end of its stack, after only {}, so one of them is "
                             "very large or the stack is small.",
                             counted(std::ssize(facts.culprit->frames), "call")),
                 "Move large local arrays to the heap, or raise the stack's size (ulimit -s, OMP_STACKSIZE "
                 "or threading.stack_size)."};
  Strings steps = facts.culprit == nullptr ? Strings{} : recursion_of(*facts.culprit, false);
  steps.resize(std::min<std::size_t>(steps.size(), 3));
  return Cause{stack_overflow, "Calls nested until the stack was full.",
               fmt::format("The fault is just past the end of the stack{}{}.",
                           steps.empty() ? "" : ", which repeats ", one_line(join(steps, ", "), 120)),
               "Look for a recursion with no end, or for deeply nested input. If the depth is meant, raise "
               "ulimit -s."};
}

bool died_of_bad_memory(const Ending& ending) {
  return ending.signal == SIGSEGV || has_damaged_heap(ending) || has_bad_free(ending);
}

/// A call that lands in the wrong copy explains the fault if the fault is still within that copy, or if the
/// library died of memory that it set up with parts of both.
bool is_due_to_wrong_copy(const Finding& clash, const Facts& facts) {
  const Library& caller = clash.libraries.at(0);
  const Library& provider = clash.libraries.at(1);
  if (caller.package && caller.package == provider.package) return false;
  const auto& diverted = facts.process->diverted;
  if (diverted && diverted->caller == caller.path && diverted->provider == provider.path)
    return died_of_bad_memory(facts.ending);
  const auto own = own_frames(facts.culprit->frames);
  const auto outside =
      std::ranges::find_if(own, [&](const Frame& frame) { return frame.path != provider.path; });
  return outside != own.begin() && outside != own.end() && outside->path == caller.path;
}

Cause due_to(const Finding& conflict, CauseKind kind, const std::string& what, const char* more_advice = "") {
  return {.kind = kind,
          .what = what,
          .evidence = conflict.problem,
          .advice = conflict.advice + more_advice,
          .conflict = &conflict};
}

Found clashing_symbols(const Facts& facts) {
  if (facts.culprit == nullptr) return {};
  for (const auto& finding : facts.findings) {
    if (finding.kind == Conflict::symbol_clash && is_due_to_wrong_copy(finding, facts))
      return due_to(finding, symbol_clash,
                    "Two libraries export the same function, and a call went to the wrong one.",
                    " If it crashes in the other order too, the clash is harmless.");
    const auto binds_there = [&](const Binding& one) {
      return contains(finding.libraries, one.provider, &Library::path);
    };
    if (finding.kind == Conflict::split_allocator && died_of_bad_memory(facts.ending) &&
        touches(finding, facts.ending) && std::ranges::any_of(facts.process->allocators, binds_there))
      return due_to(finding, symbol_clash, "Memory from one allocator was given back to another.");
  }
  return {};
}

Found extension_for_other_release(const Facts& facts) {
  const auto own = has_crash_stack(facts) && facts.ending.signal == SIGSEGV
                       ? own_frames(facts.culprit->frames)
                       : std::vector<Frame>{};
  for (const auto& finding : facts.findings) {
    if (finding.kind == Conflict::old_extension && !own.empty() &&
        own.front().path == finding.libraries.front().path)
      return due_to(finding, incompatible_extension,
                    "The fault is in an extension that does not fit the library that it is loaded with.");
  }
  return {};
}

Found used_across_fork(const Facts& facts) {
  static const Pattern refused(
      R"((Error|what\(\)): +(Cannot re-initialize CUDA in forked|CUDA (was )?initialized before forking))");
  const auto* advice =
      "Start child processes with multiprocessing's \"spawn\" or \"forkserver\" method, or fork before that "
      "library is first used.";
  const auto* cuda = "CUDA was used both before and after a fork, which it does not support.";
  if (refused.found_in(facts.ending.message))
    return Cause{fork_after_threads, cuda, "The child's own error says so.", advice};
  if (facts.culprit == nullptr || facts.process->threads_at_fork < 2) return {};

  const Thread& culprit = *facts.culprit;
  const std::string forked =
      fmt::format("The child was forked from a process with {} threads", facts.process->threads_at_fork);
  if (facts.ending.outcome == Outcome::hung && waits_for_lost_thread(*facts.process, culprit)) {
    if (culprit.lock_holder != 0)
      return Cause{fork_after_threads,
                   "A fork copied a lock that another thread held, so nothing in the child can release it.",
                   fmt::format("{}, and waits for that lock{}.", forked, in_own_code(culprit)), advice};
    // A child can also wait in vain for something that it made itself.
    const auto has_its_pool = [&](const Process& other) {
      return has_pool_in(other, *facts.process, culprit);
    };
    if (std::ranges::none_of(std::span(facts.ending.processes).subspan(1), has_its_pool)) return {};
    return Cause{
        fork_after_threads,
        fmt::format("{} was used before a fork, and its threads do not exist in the child.",
                    is_in_openmp(culprit) ? "OpenMP" : "A thread pool"),
        fmt::format("{}, and waits{} with no thread that could wake it.", forked, in_own_code(culprit)),
        advice};
  }
  return {};
}

Found thread_needs_exiting_python(const Facts& facts) {
  static const Pattern ended("PyThread_(exit|hang)_thread");
  // As it is unwound, a guard of C++ or Rust gives back a GIL that the thread never got.
  static const Pattern unwound(
      "without an active exception|exception not rethrown|^Fatal Python error: PyGILState_Release");
  static const Pattern file_is_busy(
      "^Fatal Python error: .*could not acquire lock .* at interpreter shutdown");
  const auto* advice =
      "Before the script ends, stop or join that thread, and close whatever owns it, such as a connection, a "
      "pool or a process group.";
  if (crashed_with(facts, SIGABRT) && file_is_busy.found_in(facts.ending.message))
    return Cause{thread_at_python_exit, "A thread was still using a file when Python began to exit.",
                 "Python says that it could not get that file's lock back.", advice};
  if (!has_crash_stack(facts) || facts.culprit->is_main) return {};
  const Thread& culprit = *facts.culprit;
  const Thread* main = main_thread(*facts.process);
  const bool is_python = main != nullptr && std::ranges::any_of(main->frames, is_interpreter);
  const bool is_late = is_left_behind(facts) && (is_python || main == nullptr);
  const auto* what = "A thread took the GIL after Python had begun to exit.";
  if (waits_for_gil(culprit) && (is_late || passes_through(culprit, ended)))
    return Cause{thread_at_python_exit, what,
                 fmt::format("It was asking for the GIL{}, and Python ends such a thread where it stands.",
                             in_own_code(culprit)),
                 advice};
  if (!is_late) return {};
  if (is_python && unwound.found_in(facts.ending.message))
    return Cause{thread_at_python_exit, what,
                 fmt::format("Python ends such a thread where it stands, and this one was ended{} while the "
                             "main thread was exiting.",
                             in_own_code(culprit)),
                 advice};
  if (stopped_in_python(culprit) && met_destroyed_object(facts))
    return Cause{thread_at_python_exit, "A thread still used Python after Python had begun to exit.",
                 fmt::format("It faulted{} while the main thread was exiting.", in_own_code(culprit)),
                 advice};
  return {};
}

Found thread_outlives_statics(const Facts& facts) {
  if (!is_left_behind(facts) || !met_destroyed_object(facts)) return {};
  return Cause{thread_at_exit, "A thread was still at work while exit destroyed the objects that it uses.",
               fmt::format("It faulted{} while the main thread was exiting.", in_own_code(*facts.culprit)),
               "Stop and join that thread before the program ends."};
}

Found destructor_needs_python(const Facts& facts) {
  static const Pattern exiting("^(__GI_)?(exit|__run_exit_handlers)$");
  if (!has_crash_stack(facts) || !facts.culprit->is_main) return {};
  const auto& frames = facts.culprit->frames;
  // Where an extension calls exit itself, Python is still whole.
  if (!stopped_in_python(*facts.culprit) || !is_interpreter(frames.back()) ||
      !passes_through(*facts.culprit, exiting) || std::ranges::any_of(frames, runs_python_code) ||
      own_frames(frames).empty())
    return {};
  return Cause{python_used_after_exit,
               "A library's static destructor called Python after Python had shut down.",
               fmt::format("The fault is in Python, called from {} within exit.",
                           short_name(own_frames(frames).front())),
               "This is the library's bug: try its newest release. Until then, release its objects before "
               "the script ends."};
}

Found misused_heap(const Facts& facts) {
  const Ending& ending = facts.ending;
  const bool damaged = has_damaged_heap(ending);
  if (ending.outcome != Outcome::crashed || (!damaged && !has_bad_free(ending))) return {};
  const std::string seen = ending.message.empty() ? "The fault is in the allocator itself"
                                                  : fmt::format("The allocator said \"{}\"",
                                                                one_line(ending.message, quoted_width));
  const std::string check = "--diagnose reruns it under a memory checker, to name the code that is to blame.";
  const bool may_be_race = has_second_caller(ending);
  const auto* beside =
      may_be_race ? ", and another thread was at work in the same code, so it may be a race" : "";
  const std::string advice = check + (may_be_race ? " See also whether it stops when no two threads share an "
                                                    "object, or with a lock around those calls."
                                                  : "");
  static const Pattern in_free("^_*(GI_+)?(libc_)?c?free$");
  const bool is_bad_free =
      !damaged || (facts.culprit != nullptr && in_free.found_in(facts.culprit->frames.front().function));
  const bool is_victim = !is_bad_free && !may_be_race;
  return Cause{
      .kind = heap_corruption,
      .what = is_bad_free ? "A block was freed twice, was never allocated, or had its header overwritten."
                          : "Something wrote outside its block of memory, or to one that was freed.",
      .evidence =
          seen +
          (is_victim ? ", so the damage was done earlier, and this stack is only the victim" : beside) + ".",
      .advice = advice,
      .stack_is_victim = is_victim,
      .quotes_message = ending.message.size() <= quoted_width};
}

Found bad_mapping(const Facts& facts) {
  if (!has_crash_stack(facts) || !facts.process->mapped_file) return {};
  const auto& [path, offset, size, has_no_room] = *facts.process->mapped_file;
  if (offset >= size)
    return Cause{mapped_file_cut_short,
                 "A file was cut short while it was mapped into memory, or was mapped past its end.",
                 fmt::format("The fault is at byte {} of {}, which by then had {}.", offset, path,
                             counted(size, "byte")),
                 "Write to a new file and rename it over the old one, or read the file without mapping it."};
  if (!has_no_room) return {};
  return Cause{no_room_for_mapping, "A mapped file could not be written to, because its file system is full.",
               fmt::format("The fault is within {}, where no space was left.", path),
               "Free some space there. For /dev/shm in a container, raise --shm-size."};
}

Found refused_instruction(const Facts& facts) {
  // Outside any file, it is more likely a jump into data.
  if (!has_crash_stack(facts) || !facts.process->instruction || facts.culprit->frames.front().path.empty())
    return {};
  const auto& [is_trap, family] = *facts.process->instruction;
  const Frame& top = facts.culprit->frames.front();
  if (is_trap)
    return Cause{
        deliberate_trap, "The code stopped itself with an illegal instruction that is meant as a trap.",
        fmt::format("Compilers put one where a check fails or where the code should never get to, and this "
                    "one is in {}.",
                    short_name(top)),
        "Look at that place for a failed check or a missing return. Another processor will not help."};
  if (family.empty()) return {};
  return Cause{illegal_instruction, "The code was built for a processor with features that this one lacks.",
               fmt::format("It refused an instruction of {} in {}.", family, module_of(top)),
               "Install a build for older processors, or build it on this machine."};
}

Found panic_in_rust(const Facts& facts) {
  constexpr int panic_exit_code = 101;
  const Ending& ending = facts.ending;
  if (!ending.message.starts_with("panicked at ") ||
      (!crashed_with(facts, SIGABRT) && ending.exit_code != panic_exit_code))
    return {};
  // A panic that was caught leaves its message too, and other code may abort later.
  static const Pattern panicking("rust_panic|panicking::");
  if (facts.culprit != nullptr && !passes_through(*facts.culprit, panicking)) {
    const auto caller = std::ranges::find_if_not(facts.culprit->frames, is_in_runtime_library);
    if (caller != facts.culprit->frames.end() && !caller->function.empty()) return {};
  }
  constexpr std::size_t width = 160;
  return Cause{
      .kind = rust_panic,
      .what = "Rust code panicked, and nothing caught the panic.",
      .evidence = fmt::format("It {}.", one_line(ending.message, width)),
      .advice = "The message names the check that failed. Pass --env RUST_BACKTRACE=1 for Rust's own stack.",
      .quotes_message = ending.message.size() <= width};
}

Found exception_not_caught(const Facts& facts) {
  static const Pattern thrown("^__cxa_(re)?throw|^std::rethrow_exception");
  // Code that calls std::terminate itself, within a catch block, gets the same message.
  static const Pattern unwinding("call_terminate|^__gxx_personality|^_Unwind_");
  const std::string& message = facts.ending.message;
  if (!crashed_with(facts, SIGABRT) || contains(message, "without an active exception")) return {};
  const bool says_so = trim(message).starts_with("what()") || contains(message, "after throwing an instance");
  const bool is_throwing = facts.culprit != nullptr && is_inside(*facts.culprit, thrown);
  const bool stack_agrees = facts.culprit == nullptr || passes_through(*facts.culprit, unwinding);
  if (!is_throwing && (!says_so || !stack_agrees)) return {};
  return Cause{uncaught_exception, "A C++ exception was thrown where nothing could catch it.",
               fmt::format("The runtime then ended the program{}{}.",
                           is_throwing && !in_own_code(*facts.culprit).empty() ? "; it was thrown" : "",
                           is_throwing ? in_own_code(*facts.culprit) : ""),
               "The exception's message is the real error, so start from that. An exception cannot leave a "
               "destructor or a thread."};
}

Found threads_wait_for_each_other(const Facts& facts) {
  if (facts.ending.outcome != Outcome::hung || facts.culprit == nullptr || !is_stuck(*facts.culprit))
    return {};
  const Process& process = *facts.process;
  const Thread& culprit = *facts.culprit;
  const Thread* holder = thread_with_id(process, culprit.lock_holder);
  const std::string waiting =
      fmt::format("Thread {} waits{} for a lock", culprit.ids.front(), in_own_code(culprit));
  const auto* what = "Threads wait for each other, so none can go on.";
  const auto* advice =
      "Take locks in one order, or give each thread its own object. `show --trial` has every thread.";
  if (holder == &culprit && culprit.ids.size() == 1)
    return Cause{deadlock, "A thread waits for a lock that it holds itself.",
                 waiting + " that it has already taken.",
                 "Look in its stack for a callback or a signal handler that enters the same code again."};
  if (is_in_lock_cycle(process, culprit))
    return Cause{deadlock, what,
                 fmt::format("{} that thread {} holds, which in turn waits{} for a lock of that cycle.",
                             waiting, culprit.lock_holder, in_own_code(*holder)),
                 advice};

  // A thread that sleeps, reads or computes may yet release the others, unless it is an idle one of a pool.
  const auto cannot_help = [&](const Thread& one) {
    return is_stuck(one) || (&one != holder && is_idle(one) && !is_callers_thread(one));
  };
  if (!std::ranges::all_of(process.threads, cannot_help) ||
      std::ranges::all_of(process.threads, waits_for_gil))
    return {};
  if (holder != nullptr && waits_for_gil(*holder))
    return Cause{deadlock, what,
                 fmt::format("{} that thread {} holds, which waits{} for the GIL.", waiting,
                             culprit.lock_holder, in_own_code(*holder)),
                 advice};
  if (waits_for_lock(culprit) && !waits_for_gil(culprit))
    return Cause{deadlock, "A thread waits for a lock that no thread can release.",
                 waiting + ", and every other thread is blocked too.", advice};
  std::int64_t callers = 0;
  for (const auto& thread : process.threads)
    callers += is_callers_thread(thread) ? std::ssize(thread.ids) : 0;
  if (callers < 2 || !waits_in_users_python(process, culprit) ||
      !std::ranges::all_of(process.threads, is_stuck))
    return {};
  return Cause{deadlock, what,
               "Every thread is blocked, with no time limit, in a wait that only another of them could end.",
               advice};
}

}  // namespace

std::span<const CauseRule> cause_rules() {
  static constexpr std::array rules{overflowed_stack,
                                    clashing_symbols,
                                    extension_for_other_release,
                                    used_across_fork,
                                    thread_needs_exiting_python,
                                    thread_outlives_statics,
                                    destructor_needs_python,
                                    misused_heap,
                                    bad_mapping,
                                    refused_instruction,
                                    panic_in_rust,
                                    exception_not_caught,
                                    threads_wait_for_each_other};
  return rules;
}

}  // namespace crashrate
