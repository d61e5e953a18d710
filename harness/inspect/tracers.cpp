#include "inspect/tracers.h"

#include <unistd.h>

#include "base/pattern.h"
#include "inspect/elf_file.h"
#include "os/variables.h"

namespace crashrate {

bool is_tracer(const fs::path& program) {
  static const Pattern known(
      "/(compute-sanitizer|cuda-memcheck|cuda-gdb|gdb|lldb|rr|strace|ltrace|py-spy|dlv|nsys|ncu|crashrate)$");
  std::error_code ignored;
  if (known.found_in(canonical(program, ignored).string())) return true;
  return std::ranges::any_of(read_dynamic_symbols(program), [](const DynamicSymbol& symbol) {
    return symbol.name == "__asan_init" || symbol.name == "__lsan_init";
  });
}

bool imports_ptrace(const fs::path& program) {
  return contains(read_dynamic_symbols(program), "ptrace", &DynamicSymbol::name);
}

bool has_sanitizer(const fs::path& program) {
  static const Pattern entry("^__([atml]|ub|hwa)san_(init|handle_)");
  return std::ranges::any_of(read_dynamic_symbols(program),
                             [](const DynamicSymbol& one) { return entry.found_in(one.name); });
}

bool preloads_tracer(const Variables& variables) {
  static const Pattern runtime(R"((^|[/: ])lib(clang_rt\.)?[al]san[^/: ]*([: ]|$))");
  return runtime.found_in(os::lookup(variables, "LD_PRELOAD"));
}

bool is_privileged(const fs::path& program) {
  using fs::perms;
  std::error_code error;
  const perms mode = status(program, error).permissions();
  return !error && geteuid() != 0 && (mode & (perms::set_uid | perms::set_gid)) != perms::none;
}

}  // namespace crashrate
