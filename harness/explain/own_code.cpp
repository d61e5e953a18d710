#include "explain/own_code.h"

#include <boost/algorithm/string.hpp>

#include "base/pattern.h"

namespace crashrate {
namespace {

/// In the order of Hazard. A word too many only withholds blame from a package, so each errs on that side.
const std::vector<Pattern>& hazard_words() {
  static const std::vector<Pattern> words{
      Pattern(
          R"(\b(as_strided|__(cuda_)?array_interface__|from_address|refcheck|from_pointer|foreign_buffer)\b|\bbuffer *=)"),
      Pattern(
          R"(\b(ctypes|cffi|ctypeslib|cppyy|LowLevelCallable|pyximport|load_inline)\b|(C|PY)FUNCTYPE|ffi\.callback\()"),
      Pattern(R"(\b(n?jit|jitclass|(gu)?vectorize|cfunc|llvmlite)\b)"),
      Pattern(R"(\b(setrecursionlimit|stack_size)\b)"),
      Pattern(
          R"(\b(_?thread(ing)?|Thread[A-Za-z]*|concurrent|multiprocessing|fork|joblib|to_thread|run_in_executor|signal)\b)"),
      Pattern(
          R"(\b(m(em)?map|mmap_mode|shared_memory|atexit|__del__|__new__|[a-z_]*unsafe[a-z_]*|unchecked|close|release|free|destroy|dispose)\b|\b(check|validate)[a-z_]* *= *False)")};
  return words;
}

}  // namespace

Strings modules_imported_by(const std::string& text) {
  static const Pattern import(
      R"((^|[;"])[[:blank:]]*(from +([A-Za-z0-9_]+)[A-Za-z0-9_.]* +import|import +([A-Za-z0-9_., ]+)))");
  Strings modules;
  std::ignore = import.replace(text, [&](const Strings& found) {
    for (const auto& part : split(found[3] + found[4], ",")) {
      if (const Strings words = split(part, " ."); !words.empty()) modules.push_back(words.front());
    }
    return "";
  });
  return modules;
}

void add_own_code(const std::string& file, const std::string& text, OwnCode& code) {
  for (const auto& module : modules_imported_by(text)) {
    if (!contains(code.imports, module)) code.imports.push_back(module);
  }
  static const Pattern docstring(R"re(\A\s*"""([^"]|\n|"[^"]|""[^"])*""")re");
  const std::string about = docstring.search(text).value_or(Strings{""}).front();
  Strings lines;
  boost::split(lines, text.substr(about.size()), boost::is_any_of("\n"));
  // A use says more than an import, so those lines are read last.
  for (const bool imports : {false, true}) {
    for (int number = static_cast<int>(std::ranges::count(about, '\n')); const auto& line : lines) {
      ++number;
      if (trim(line).starts_with('#') || modules_imported_by(line).empty() == imports) continue;
      for (const auto& words : hazard_words()) {
        std::ignore = words.replace(line, [&](const Strings& found) {
          if (!contains(code.hazards, found.front(), &CodePlace::function))
            code.hazards.push_back({found.front(), file, number});
          return "";
        });
      }
    }
  }
}

bool uses_numba(const Ending& ending) {
  return ending.own_code && contains(ending.own_code->imports, "numba") &&
         hazard_in(*ending.own_code, Hazard::jit) != nullptr;
}

const CodePlace* hazard_in(const OwnCode& code, Hazard kind) {
  const Pattern& words = hazard_words().at(static_cast<std::size_t>(kind));
  const auto found =
      std::ranges::find_if(code.hazards, [&](const CodePlace& one) { return words.found_in(one.function); });
  return found == code.hazards.end() ? nullptr : &*found;
}

}  // namespace crashrate
