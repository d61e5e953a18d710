#include "explain/signature.h"

#include <map>

#include "base/pattern.h"
#include "base/signals.h"
#include "model/library.h"

namespace crashrate {
namespace {

constexpr std::size_t frames_in_signature = 3;

bool is_noise(const Frame& frame) {
  static const Pattern runtime(
      R"(^(libc|libpthread|libdl|librt|libstdc\+\+|libc\+\+(abi)?|libgcc_s|libunwind|ld(-linux[^.]*)?)(-[0-9.]+)?\.so|^\[vdso)");
  static const Pattern dying(
      "^(abort|raise|_start|__assert_fail|__clang_call_terminate|__gxx_personality_v0|uw_.*|_Unwind_.*|__cxa_"
      ".*|"
      "(std|__gnu_cxx|__cxxabiv1)::.*|_?Py_FatalError.*|fatal_error(_exit)?|PyThread_(exit|hang)_thread|_?("
      "PyEval_)?take_gil|"
      "_?PyEval_(RestoreThread|AcquireThread|AcquireLock)|_PyThreadState_Attach|PyGILState_Ensure|"
      "c10::detail::torch(Check|InternalAssert)Fail|c10::cuda::c10_cuda_check_implementation|.*::LogMessage("
      "Fatal)?::.*)$");
  return runtime.found_in(module_of(frame)) || dying.found_in(plain_name(frame.function));
}

bool passes_through(const Thread& thread, const Pattern& functions) {
  return std::ranges::any_of(thread.frames,
                             [&](const Frame& frame) { return functions.found_in(frame.function); });
}

/// Whether a name says which work a nameless frame was doing. That of the program or the interpreter that
/// called into a stripped library does not.
bool has_useful_name(const std::vector<Frame>& frames) {
  static const Pattern interpreter("python3|^libffi|^_ctypes|^_cffi");
  const auto named = std::ranges::find_if_not(frames, &std::string::empty, &Frame::function);
  if (named == frames.end()) return false;
  return named->path == frames.front().path ||
         (is_shared_library(named->path) && !interpreter.found_in(module_of(*named)));
}

/// Names survive a new version and offsets do not, so an offset is used only where no name tells.
Words frame_tokens(const std::vector<Frame>& frames) {
  const bool any_named = has_useful_name(frames);
  Words tokens;
  for (const auto& frame : frames) {
    std::string token =
        frame.function.empty() ? parse_library_name(frame.path).stem : plain_name(frame.function);
    if (!any_named && frame.function.empty() && !frame.path.empty())
      token += fmt::format("+{:#x}", frame.offset);
    tokens.push_back(std::move(token));
  }
  return tokens;
}

Words innermost_tokens(const std::vector<Frame>& frames) {
  Words tokens = frame_tokens(frames);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  tokens.resize(std::min(tokens.size(), frames_in_signature));
  return tokens;
}

/// A stack can overflow at any step of a recursion, so only the set of its steps is stable.
Words recursion_tokens(const std::vector<Frame>& frames) {
  constexpr int repeats = 3;
  std::map<std::string, int> counts;
  for (const auto& token : frame_tokens(frames)) ++counts[token];
  Words tokens;
  for (const auto& [token, count] : counts) {
    if (count >= repeats) tokens.push_back(token);
  }
  return tokens.empty() ? innermost_tokens(frames) : tokens;
}

}  // namespace

std::string plain_name(std::string_view function) {
  static const Pattern opening(
      R"(^operator(\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[<>]=?| [a-z]+(\[\])?)|^\(anonymous namespace\)|^<unnamed>)");
  std::string name;
  int depth = 0;
  for (std::size_t at = 0; at < function.size(); ++at) {
    const char c = function[at];
    const auto literal = contains("o(<", {&c, 1}) ? opening.search(function.substr(at, 24)) : std::nullopt;
    if (literal) {
      if (depth == 0) name += literal->front();
      at += literal->front().size() - 1;
    } else if (contains("<([{", {&c, 1})) {
      if (depth++ == 0 && c == '{') name += "{lambda}";
    } else if (contains(">)]}", {&c, 1})) {
      depth = std::max(0, depth - 1);
    } else if (depth == 0) {
      name += c;
    }
  }
  // What is left is "type name qualifiers", or a C name with a suffix such as ".cold".
  static const Pattern qualifiers("( (const|volatile|&&?))+");
  for (std::optional<Words> found; (found = qualifiers.search(name));) {
    name.erase(name.find(found->front()), found->front().size());
  }
  static const Pattern last_word(R"((\(anonymous namespace\)|operator [a-z]+|[^ ])+ *$)");
  name = trim(last_word.search(name).value_or(Words{""}).front());
  return name.substr(0, name.find_first_of(".@"));
}

std::vector<Frame> relevant_frames(std::span<const Frame> frames) {
  std::vector<Frame> telling;
  std::ranges::remove_copy_if(frames, std::back_inserter(telling), is_noise);
  return telling.empty() ? std::vector(frames.begin(), frames.end()) : telling;
}

std::optional<Phase> phase_of(const Ending& ending) {
  static const Pattern exiting(
      "^(__GI_)?(exit|quick_exit|__run_exit_handlers|_dl_fini|Py_Finalize(Ex)?|_Py_Finalize|Py_Exit)(\\.|$)");
  // Python's finalisation begins by waiting for ordinary threads, which are then still at work.
  static const Pattern joining_threads(
      "^(wait_for_thread_shutdown|PyThread_acquire_lock_timed|PyEvent_WaitTimed)");
  static const Pattern loading(
      "^(_*dlm?open|_dl_open|_dl_init|call_init|__libc_csu_init|_GLOBAL__sub_I_|PyImport_"
      "ImportModuleLevelObject)");
  const Thread* culprit = culprit_of(ending);
  if (culprit == nullptr) return std::nullopt;

  // Destructors also pass through the loader, so exit is tested first.
  if (ending.observed == Observed::tracer) return Phase::exit;
  for (const auto& thread : ending.processes.front().threads) {
    const bool speaks_for_it =
        thread.is_culprit || (thread.is_main && !passes_through(thread, joining_threads));
    if (speaks_for_it && passes_through(thread, exiting)) return Phase::exit;
  }
  const bool rooted_in_loader = module_of(culprit->frames.back()).starts_with("ld-");
  return rooted_in_loader || passes_through(*culprit, loading) ? Phase::load : Phase::run;
}

std::string signature_of(const Ending& ending) {
  if (ending.outcome == Outcome::passed) return "";
  Words parts{std::string(name_of(ending.outcome))};
  // How the host dies of a device fault depends on which call happened to see the error.
  if (ending.outcome == Outcome::gpu_fault) return fingerprint({parts[0], ending.cuda_error}, 12);

  if (ending.signal != 0) {
    parts.push_back(signal_name(ending.signal));
  } else if (ending.exit_code) {
    parts.push_back(std::to_string(*ending.exit_code));
  }
  if (ending.phase) parts.emplace_back(name_of(*ending.phase));
  // A hang that is computing stops at another place each time.
  if (const Thread* culprit = culprit_of(ending); culprit != nullptr && !culprit->running) {
    const auto frames = relevant_frames(culprit->frames);
    std::ranges::move(ending.stack_overflow ? recursion_tokens(frames) : innermost_tokens(frames),
                      std::back_inserter(parts));
  }
  return fingerprint(parts, 12);
}

}  // namespace crashrate
