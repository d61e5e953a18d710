#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace crashrate {

/// The base of every error whose message is written for the user: what failed, where, and what to try.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// The user's flags or files are wrong.
class InputError : public Error {
 public:
  using Error::Error;
};

class CompileError : public InputError {
 public:
  using InputError::InputError;
};

/// The input is sound, but this machine lacks something that it needs: a GPU, a compiler, a library.
class Unavailable : public Error {
 public:
  using Error::Error;
};

/// A search cannot go on. Its answer gives this as the reason.
class Inconclusive : public Error {
 public:
  using Error::Error;
};

}  // namespace crashrate
