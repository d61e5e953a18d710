#include "explain/frames.h"

#include <unordered_map>

#include "model/library.h"

namespace crashrate {
namespace {

/// The plain name, but with the compiler's suffixes, such as ".cold".
std::string name_with_suffix(std::string_view function) {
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
  for (std::optional<Strings> found; (found = qualifiers.search(name));)
    name.erase(name.find(found->front()), found->front().size());
  static const Pattern last_word(R"((\(anonymous namespace\)|operator [a-z]+|[^ ])+ *$)");
  return std::string(trim(last_word.search(name).value_or(Strings{""}).front()));
}

}  // namespace

bool is_inside(const Thread& thread, const Pattern& functions) {
  for (const auto& frame : thread.frames) {
    if (functions.found_in(frame.function)) return true;
    if (!is_runtime(frame) && !is_interpreter(frame)) break;
  }
  return false;
}

bool runs_python_code(const Frame& frame) {
  return frame.function.starts_with("_PyEval_EvalFrame");
}

std::string plain_name(std::string_view function) {
  // Rust writes a method as <Type as Trait>::name or <Type>::name, and Go as pkg.(*Type).name.
  static const Pattern method(
      R"(^<[&*]?(mut |const |dyn )?([A-Za-z_][A-Za-z0-9_:]*)|\.\(\*([A-Za-z0-9_]+)\))");
  static const Pattern suffix(
      R"((\.(cold|part|isra|constprop|lto_priv|llvm|localalias|clone|[0-9])|@|::h[0-9a-f]{16}$).*)");
  const auto keep_type = [](const Strings& found) {
    return found[2].empty() ? "." + found[3] : found[2] + "<";
  };
  // Each rule asks this of each frame, and the same frames come in trial after trial.
  constexpr std::size_t most_known = 2048;
  thread_local std::unordered_map<std::string, std::string> known;
  if (known.size() == most_known) known.clear();
  const auto [entry, is_new] = known.try_emplace(std::string(function));
  const std::string& whole = entry->first;
  if (is_new)
    entry->second = suffix.replace(
        name_with_suffix(whole.starts_with("<unnamed>") ? whole : method.replace(whole, keep_type)), "");
  return entry->second;
}

std::string place_of(const Frame& frame) {
  if (frame.offset == 0 && !frame.path.empty()) return module_of(frame);
  return frame.path.empty() ? fmt::format("{:#x}, in no file", frame.offset)
                            : fmt::format("{}+{:#x}", module_of(frame), frame.offset);
}

std::string short_frame(const Frame& frame) {
  if (frame.function.empty()) return place_of(frame);
  if (frame.path.empty()) return frame.function;
  const auto& [file, number] = frame.source;
  const std::string line = to_string(SourceLine{file.substr(file.rfind('/') + 1), number});
  if (frame.path == reported_path)
    return fmt::format("{} ({})", one_line(plain_name(frame.function), 80), line);
  return fmt::format("{} ({}{}{})", one_line(plain_name(frame.function), 80), module_of(frame),
                     line.empty() ? "" : ", ", line);
}

bool is_loader(const Frame& frame) {
  return module_of(frame).starts_with("ld-");
}

bool is_in_runtime_library(const Frame& frame) {
  static const Pattern library(
      R"(^(lib(c|pthread|dl|rt|stdc\+\+|c\+\+(abi)?|gcc_s|unwind|gomp|i?omp5?|[atl]san)|ld(-linux[^.]*)?)(-[0-9a-f.]+)?\.so|^\[vdso)");
  static const Pattern source("/(sysdeps|libsanitizer)/");
  return frame.path == reported_path ? source.found_in(frame.source.file)
                                     : library.found_in(module_of(frame));
}

bool is_runtime(const Frame& frame) {
  // A program that is linked statically has libc's functions in its own file.
  static const Pattern function(
      "^(abort|raise|gsignal|_start|clone3?|start_thread|__(assert|libc|GI|stack_chk|fortify|chk)_.*|_*"
      "pthread_(kill|exit|unwind).*|"
      "malloc_(printerr|consolidate)|_int_(malloc|free|realloc).*|unlink_chunk|munmap_chunk|sysmalloc|"
      "__clang_call_terminate|__gthread_.*|__gxx_personality_v0|uw_.*|_Unwind_.*|__cxa_.*|(std|__gnu_cxx|__"
      "cxxabiv1)::.*|"
      "_*rust_(panic.*|[a-z]+_(unwind|panic|short_backtrace)|oom|try|(de|re)?alloc.*|foreign_exception)|"
      "runtime\\..*|panic|"
      "__(asan|tsan|sanitizer|interceptor).*|(VMError::.*|os::(abort|die)|report_(fatal|vm_.*))|"
      "_?Py_FatalError.*|fatal_error(_exit)?|PyThread_(exit|hang)_thread|_?(PyEval_)?take_gil|"
      "_?PyEval_(RestoreThread|AcquireThread|AcquireLock)|_PyThreadState_Attach|PyGILState_Ensure|"
      "c10::detail::torch(Check|InternalAssert)Fail|c10::cuda::c10_cuda_check_implementation|.*::LogMessage("
      "Fatal)?::.*)$");
  // C++ may have the same namespaces, but its names, unlike Rust's, end with their parameters.
  static const Pattern of_rust("^(core|alloc|__rustc|panic_abort|panic_unwind)::");
  static const Pattern parameters(R"(\)( const| volatile| &&?| \[clone [^ ]*\])*$)");
  if (of_rust.found_in(plain_name(frame.function)) && !parameters.found_in(frame.function)) return true;
  return is_in_runtime_library(frame) ||
         (!frame.function.empty() && function.found_in(plain_name(frame.function)));
}

bool is_interpreter(const Frame& frame) {
  static const Pattern python(R"(^(lib)?python[0-9.]*[a-z]?(\.so[0-9.]*)?$)");
  return python.found_in(module_of(frame)) || is_foreign_call(frame);
}

bool is_foreign_call(const Frame& frame) {
  const std::string module = module_of(frame);
  return module.starts_with("libffi") || module.starts_with("_ctypes.") ||
         module.starts_with("_cffi_backend");
}

bool comes_with_python(const Frame& frame) {
  return is_interpreter(frame) || contains(frame.path, "/lib-dynload/");
}

std::vector<Frame> relevant_frames(std::span<const Frame> frames) {
  std::vector<Frame> relevant;
  std::ranges::remove_copy_if(frames, std::back_inserter(relevant), is_runtime);
  return relevant.empty() ? std::vector(frames.begin(), frames.end()) : relevant;
}

std::vector<Frame> own_frames(std::span<const Frame> frames) {
  std::vector<Frame> own;
  std::copy_if(
      frames.begin(), std::ranges::find_if(frames, runs_python_code), std::back_inserter(own),
      [](const Frame& frame) { return !frame.path.empty() && !is_interpreter(frame) && !is_runtime(frame); });
  return own;
}

std::string code_name(const std::string& path) {
  static const Pattern in_wheel("/(site|dist)-packages/_*([^/.]+)");
  static const Pattern library("(^|/)(lib|_)([A-Za-z]+)[^/]*$");
  static const Pattern program("(^|/)([^/.0-9-]*)[^/]*$");
  if (const std::string package = in_wheel.extract(path); !package.empty()) return package;
  const std::string name = is_shared_library(path) ? library.extract(path) : "";
  return name.empty() ? program.extract(path) : name;
}

std::string entered_code(const Thread& thread) {
  const auto own = own_frames(thread.frames);
  const auto library = std::find_if(own.rbegin(), own.rend(),
                                    [](const Frame& frame) { return is_shared_library(frame.path); });
  return own.empty() ? "" : code_name(library == own.rend() ? own.back().path : library->path);
}

bool passes_through(const Thread& thread, const Pattern& functions) {
  return std::ranges::any_of(thread.frames,
                             [&](const Frame& frame) { return functions.found_in(frame.function); });
}

bool waits_for_lock(const Thread& thread) {
  static const Pattern locking("lll_lock_wait|pthread_(mutex|rwlock|spin)_[a-z]*lock|::lock_contended");
  return thread.lock_holder != 0 || is_inside(thread, locking);
}

bool waits_for_gil(const Thread& thread) {
  static const Pattern taking_gil(
      "take_gil|PyEval_(Restore|Acquire)Thread|PyGILState_Ensure|_PyThreadState_Attach");
  return is_inside(thread, taking_gil);
}

bool is_idle(const Thread& thread) {
  static const Pattern waiting(
      "^_*(GI_+|libc_|new_)?(futex|pthread_(cond_|(clock|timed)?join|barrier_wait)|sem_|syscall$|(clock_)?"
      "nanosleep|pause|"
      "p?poll|p?select|epoll_|read$|recv|accept|wait(4|pid|id)|sig(timedwait|suspend))");
  // A pool such as OpenMP's waits in code of its own, with no name.
  const bool waits = is_inside(thread, waiting) || (thread.waits_for_thread && !is_callers_thread(thread));
  return waits && !waits_for_lock(thread) && !waits_for_gil(thread);
}

bool is_callers_thread(const Thread& thread) {
  return thread.is_main || std::ranges::any_of(thread.frames, [](const Frame& frame) {
           return runs_python_code(frame) ||
                  (frame.path.starts_with('/') && !is_shared_library(frame.path) && !is_interpreter(frame));
         });
}

const PythonThread* python_stack_of(const Process& process, const Thread& thread) {
  // The kernel's id is known only of a thread that has stopped.
  const auto own = std::ranges::find_if(process.python, [&](const PythonThread& one) {
    return one.id == 0 ? thread.is_main && (one.name == "MainThread" || process.python.size() == 1)
                       : contains(thread.ids, one.id);
  });
  return own == process.python.end() ? nullptr : &*own;
}

}  // namespace crashrate
