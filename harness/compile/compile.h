#pragma once

#include "compile/sdk.h"
#include "environments/environment.h"

namespace crashrate {

struct Compiler {
  Strings command;
  std::string version;
  Variables variables;
};

/// $CXX, or else c++, g++ or clang++. Throws Unavailable.
Compiler find_compiler(const Variables& variables);

enum class Product : std::uint8_t {
  program,
  module,     ///< A shared object whose `main` the preload host calls.
  c_program,  ///< Brings in no C++ runtime.
};

/// The standard, the ABI and the level of optimisation; for nvcc, the card and line information too.
Strings language_flags(const Sdk& sdk);

/// Compiles the source, unless the cache holds a build of the same source, headers, flags, compiler and
/// libraries. What the compiler has said lies beside the result, with `messages_extension`. Throws
/// CompileError.
fs::path compile(const Compiler& compiler, const Workload& work, const Sdk& sdk, Product product,
                 const Notify& notify);

inline constexpr auto messages_extension = ".messages";

}  // namespace crashrate
