#include "explain/signature.h"

#include <csignal>

#include "base/signals.h"
#include "explain/output.h"
#include "explain/owner.h"
#include "explain/waits.h"
#include "explain/wrong_result.h"
#include "model/library.h"

namespace crashrate {
namespace {

constexpr std::size_t frames_in_signature = 3;

/// Whether a name says which work a nameless frame was doing. That of the program or the interpreter that
/// called into a stripped library does not.
bool has_useful_name(const std::vector<Frame>& frames) {
  const auto named = std::ranges::find_if_not(frames, &std::string::empty, &Frame::function);
  if (named == frames.end()) return false;
  return named->path == frames.front().path || (is_shared_library(named->path) && !is_interpreter(*named));
}

/// Names survive a new version and offsets do not, so an offset is used only where no name is near.
Strings frame_tokens(const std::vector<Frame>& frames, bool with_offsets) {
  with_offsets = with_offsets && !has_useful_name(frames);
  Strings tokens;
  for (const auto& frame : frames) {
    tokens.push_back(frame.function.empty() ? parse_library_name(frame.path).stem
                                            : plain_name(frame.function));
    if (with_offsets && frame.function.empty() && !frame.path.empty() && !is_interpreter(frame))
      tokens.back() += fmt::format("+{:#x}", frame.offset);
  }
  return tokens;
}

Strings innermost_tokens(const std::vector<Frame>& frames, bool with_offsets, std::size_t most) {
  Strings tokens = frame_tokens(frames, with_offsets);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  tokens.resize(std::min(tokens.size(), most));
  return tokens;
}

Strings stack_tokens(const Ending& ending, const Thread& culprit) {
  if (ending.stack_overflow) return recursion_of(culprit, true);
  const auto steady = std::span(culprit.frames).subspan(culprit.moving);
  const auto frames = relevant_frames(steady);
  if (own_frames(steady).empty()) {
    // Python's own frames are alike in every bad call through ctypes, and in every loop.
    Strings python = python_functions(ending);
    python.resize(std::min<std::size_t>(python.size(), 1));
    if (ending.outcome == Outcome::hung && !python.empty()) return python_wait_of(ending);
    const std::string called = ending.address ? called_function(culprit) : "";
    return concat({innermost_tokens(frames, true, frames_in_signature), split(called, " "), python});
  }
  // In stripped code, the frames of the runtime that aborts cannot be told from those that called it.
  const bool looks_deeper = ending.signal == SIGABRT && !has_useful_name(frames);
  return innermost_tokens(frames, true, looks_deeper ? 16 : frames_in_signature);
}

}  // namespace

Strings recursion_of(const Thread& thread, bool with_offsets) {
  // A stack can overflow at any step of a recursion, so only the set of its steps is stable.
  constexpr int repeats = 3;
  const auto frames = relevant_frames(thread.frames);
  std::map<std::string, int> counts;
  for (const auto& token : frame_tokens(frames, with_offsets)) ++counts[token];
  Strings tokens;
  for (const auto& [token, count] : counts) {
    if (count >= repeats) tokens.push_back(token);
  }
  return tokens.empty() ? innermost_tokens(frames, with_offsets, frames_in_signature) : tokens;
}

std::string called_function(const Thread& thread) {
  // glibc picks a variant of each string function for the processor, such as __strlen_evex.
  static const Pattern variant("^_*(GI_+)?([a-z0-9]+)");
  const auto caller = std::ranges::find_if_not(thread.frames, is_runtime);
  return caller == thread.frames.begin() ? "" : variant.extract(std::prev(caller)->function);
}

Strings python_functions(const Ending& ending) {
  const Thread* culprit = culprit_of(ending);
  const PythonThread* stack =
      culprit == nullptr ? nullptr : python_stack_of(ending.processes.front(), *culprit);
  if (stack == nullptr) return {};
  Strings names;
  for (const auto& frame : std::span(stack->frames).subspan(stack->moving)) names.push_back(frame.function);
  return names;
}

Strings python_wait_of(const Ending& ending) {
  const Thread& culprit = *culprit_of(ending);
  const Process& process = ending.processes.front();
  const PythonThread* stack = python_stack_of(process, culprit);
  if (stack == nullptr || stack->moving >= std::ssize(stack->frames)) return {""};
  Strings tokens{stack->frames[stack->moving].function};
  const auto task = task_of(*stack);
  const auto caller = std::ranges::find_if_not(task, is_standard_python, &CodePlace::file);
  // The line of a loop is chance.
  if (caller == task.end() || stack->moving > 0 || !is_blocked(culprit)) return tokens;
  return concat({tokens, {caller->function, is_users_python(caller->file, process) ? stack->statement : ""}});
}

bool is_exiting(const Thread& thread) {
  static const Pattern exiting(
      "^(__GI_)?(exit|quick_exit|__run_exit_handlers|_dl_fini|Py_Finalize(Ex)?|_Py_Finalize|Py_Exit)(\\.|$)");
  // Python's finalisation begins by waiting for ordinary threads, which are then still at work.
  static const Pattern joining_threads(
      "^(wait_for_thread_shutdown|PyThread_acquire_lock_timed|PyEvent_WaitTimed)");
  const bool faulted_here = thread.is_culprit && !is_idle(thread);
  return passes_through(thread, exiting) && (faulted_here || !passes_through(thread, joining_threads));
}

std::optional<Phase> phase_of(const Ending& ending) {
  static const Pattern loading(
      "^((_*dlm?open(_doit|_implementation)?|_dl_open|_dl_init|call_init|__libc_csu_init|PyImport_"
      "ImportModuleLevelObject)"
      "(\\.|$)|_GLOBAL__sub_I_)");
  const Thread* culprit = culprit_of(ending);
  if (culprit == nullptr) return std::nullopt;

  // A rank that has made a wrong call may be found in what it does about the error.
  if (ending.rank_fault && ending.rank_fault->odd.number > 0) return Phase::run;
  // Destructors also pass through the loader, so exit is tested first.
  if (ending.observed == Observed::tracer) return Phase::exit;
  for (const auto& thread : ending.processes.front().threads) {
    if ((thread.is_culprit || thread.is_main) && is_exiting(thread)) return Phase::exit;
  }
  const bool rooted_in_loader = is_loader(culprit->frames.back());
  return rooted_in_loader || passes_through(*culprit, loading) ? Phase::load : Phase::run;
}

Strings identity_in_job(const Ending& ending) {
  const auto in = [](const std::string& what, const CodePlace& place) {
    return Strings{what, fs::path(place.file).filename(), place.function};
  };
  if (has_running_kernel(ending))
    return concat({{"kernel running"}, in(plain_name(ending.suspects[0].kernel), ending.suspects[0].place)});
  // Which rank it was, and how the others then died, is chance.
  if (const auto& fault = ending.rank_fault) {
    const bool is_logged = fault->evidence == RankEvidence::log;
    if (is_stall(*fault) && !is_logged && culprit_of(ending) != nullptr) return {};
    return concat({{is_stall(*fault) ? "stalled" : "mismatch"},
                   in(fault->usual.operation, fault->place),
                   is_logged ? Strings{} : in(fault->odd.operation, fault->odd_place),
                   is_logged || fault->place.line != fault->odd_place.line ? Strings{} : Strings{"sizes"}});
  }
  if (!ending.is_secondhand || ending.places.empty()) return {};
  const Stand& most = ending.places.front().stand;
  return concat({{std::string(name_of(most.activity))}, in(most.waiting_in, most.place)});
}

std::string signature_of(const Ending& ending) {
  if (ending.outcome == Outcome::passed) return "";
  Strings parts{std::string(name_of(ending.outcome))};
  if (ending.outcome == Outcome::wrong_result)
    return fingerprint({parts[0], gist_of_wrong_result(ending)}, 12);
  if (const Strings own = identity_in_job(ending); !own.empty()) return fingerprint(own, 12);
  const Strings words = split(gist_of(ending), "\n");
  // How the host dies of a device fault depends on which call happened to see the error.
  if (ending.outcome == Outcome::gpu_fault)
    return fingerprint(concat({parts, {ending.cuda_error}, words}), 12);

  if (ending.signal != 0) {
    parts.push_back(signal_name(ending.signal));
  } else if (ending.exit_code) {
    parts.push_back(std::to_string(*ending.exit_code));
  }
  if (ending.phase) parts.emplace_back(name_of(*ending.phase));
  const Thread* culprit = culprit_of(ending);
  return fingerprint(concat({parts, culprit == nullptr ? Strings{} : stack_tokens(ending, *culprit), words}),
                     12);
}

}  // namespace crashrate
