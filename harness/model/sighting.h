#pragma once

#include <functional>

#include "model/snapshot.h"

namespace crashrate {

/// A job that was seen once, and is no trial of a case. What is not known is empty.
struct Sighting {
  Snapshot job;
  Strings command;
  std::string directory;
  Variables variables;
  std::set<Variables> more_variables;  ///< Those of its other processes, which may hold secrets of their own.
  Seconds duration{};
  Seconds paused{};  ///< The longest that any of its processes was stopped for at a time.
  Strings facts;     ///< How it was seen, as sentences.
};

/// Is told early of the libraries of a process, so that they can be examined while its stacks are read.
using LibraryHint = std::function<void(const std::set<Strings>&)>;

}  // namespace crashrate
