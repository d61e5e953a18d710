// Release 0.1's signatures. Users' matches and stores hold them, so this file must never change its results.

#include <boost/core/demangle.hpp>

#include "base/signals.h"
#include "explain/signature.h"
#include "model/library.h"

namespace crashrate {
namespace {

std::string former_name(const Frame& frame) {
  const std::string& symbol = frame.rust_symbol;
  const std::string demangled = symbol.starts_with("_Z") ? boost::core::demangle(symbol.c_str()) : symbol;
  const std::string name = name_with_suffix(symbol.empty() ? frame.function : demangled);
  return name.substr(0, name.find_first_of(".@"));
}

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
  return runtime.found_in(module_of(frame)) || dying.found_in(former_name(frame));
}

Words former_tokens(const Thread& thread, bool overflowed) {
  std::vector<Frame> frames;
  std::ranges::remove_copy_if(thread.frames, std::back_inserter(frames), is_noise);
  if (frames.empty()) frames = thread.frames;

  static const Pattern interpreter("python3|^libffi|^_ctypes|^_cffi");
  const auto named = std::ranges::find_if_not(frames, &std::string::empty, &Frame::function);
  const bool any_named =
      named != frames.end() && (named->path == frames.front().path ||
                                (is_shared_library(named->path) && !interpreter.found_in(module_of(*named))));
  Words tokens;
  std::map<std::string, int> counts;
  for (const auto& frame : frames) {
    std::string token = frame.function.empty() ? parse_library_name(frame.path).stem : former_name(frame);
    if (!any_named && frame.function.empty() && !frame.path.empty())
      token += fmt::format("+{:#x}", frame.offset);
    ++counts[token];
    if (tokens.size() < 3 && (tokens.empty() || tokens.back() != token)) tokens.push_back(token);
  }
  Words repeated;
  for (const auto& [token, count] : counts) {
    if (overflowed && count >= 3) repeated.push_back(token);
  }
  return repeated.empty() ? tokens : repeated;
}

}  // namespace

std::string former_signature_of(const Ending& ending) {
  if (ending.outcome == Outcome::passed) return "";
  Words parts{std::string(name_of(ending.outcome))};
  if (ending.outcome == Outcome::gpu_fault) return fingerprint({parts[0], ending.cuda_error}, 12);
  if (ending.signal != 0) {
    parts.push_back(signal_name(ending.signal));
  } else if (ending.exit_code) {
    parts.push_back(std::to_string(*ending.exit_code));
  }
  if (const Thread* culprit = culprit_of(ending)) {
    static const Pattern loading("^(_*dlm?open|_dl_open|_dl_init|call_init|__libc_csu_init)");
    const Phase phase = phase_of(ending).value();
    parts.emplace_back(
        name_of(phase == Phase::run && passes_through(*culprit, loading) ? Phase::load : phase));
    if (!culprit->running) parts = concat({parts, former_tokens(*culprit, ending.stack_overflow)});
  }
  return fingerprint(parts, 12);
}

}  // namespace crashrate
