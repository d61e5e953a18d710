#include <csignal>

#include "explain/cause_rules.h"
#include "explain/mechanism.h"
#include "explain/waits.h"

namespace crashrate {
namespace {

using enum CauseKind;
using Found = std::optional<Cause>;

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

Found printing_failed_test(const Facts& facts) {
  static const Pattern printing(R"(/_pytest/(_io/saferepr|_code/code|assertion/(rewrite|util))\.py$)");
  static const Pattern reporting("repr|^_?assertrepr|^_call_reprcompare|^_format_assertmsg");
  if (facts.ending.outcome != Outcome::crashed) return {};
  const PythonThread* stack =
      facts.culprit == nullptr ? nullptr : python_stack_of(*facts.process, *facts.culprit);
  const auto& frames = stack == nullptr ? facts.ending.printed_python : stack->frames;
  const auto is_printing = [](const CodePlace& frame) {
    return printing.found_in(frame.file) && reporting.found_in(frame.function);
  };
  const auto is_failure = [](const CodePlace& frame) {
    return frame.function.ends_with("repr_failure") || frame.function.ends_with("_repr_failure_py") ||
           frame.file.ends_with("/_pytest/assertion/rewrite.py");
  };
  if (std::ranges::none_of(frames, is_printing) || std::ranges::none_of(frames, is_failure)) return {};
  return Cause{crash_in_test_report,
               "The test had already failed, and pytest crashed while it printed one of the test's objects.",
               "That object may have been closed or half made, and the crash hides the failure.",
               "See the failure first: run pytest with --tb=native --assert=plain, which print no objects. "
               "--diagnose does that."};
}

Found callback_is_gone(const Facts& facts) {
  if (!is_entering_callback(facts.ending)) return {};
  return Cause{
      dead_callback, "C code called back a Python function that had already been collected.",
      fmt::format("It faulted in ctypes or cffi on the way in from the code{}, before any Python ran.",
                  in_own_code(*facts.culprit)),
      "Keep the callback object itself in a variable for as long as C may call it. Its address, or a cast of "
      "it, may not keep it alive."};
}

Found python_says_why(const Facts& facts) {
  static const Pattern miscounted(
      "^Fatal Python error: .*(deallocating |refcount error|negative ref ?count)");
  static const Pattern without_gil(
      "^Fatal Python error: .*(must be called with the GIL held|without holding the GIL)|GIL is either not "
      "held or invalid");
  if (!crashed_with(facts, SIGABRT)) return {};
  if (miscounted.found_in(facts.ending.message))
    return Cause{
        .kind = reference_count,
        .what = "Native code gave up references to an object that it did not own.",
        .evidence =
            "Python found the count of an object that must never be freed at zero, so the mistake was made "
            "earlier, and this stack is only the victim.",
        .advice =
            "Look for a call after which sys.getrefcount of that object is lower. `reduce --lines` finds it.",
        .stack_is_victim = true};
  if (!without_gil.found_in(facts.ending.message)) return {};
  return Cause{gil_not_held, "Native code used Python without holding the GIL.",
               "Python's own check says so.",
               "Take the GIL before that call. With ctypes, load a library that calls Python with PyDLL."};
}

}  // namespace

std::span<const CauseRule> python_rules() {
  static constexpr std::array rules{printing_failed_test,    thread_needs_exiting_python,
                                    thread_outlives_statics, destructor_needs_python,
                                    callback_is_gone,        python_says_why};
  return rules;
}

}  // namespace crashrate
