#pragma once

#include "model/snapshot.h"

namespace crashrate {

/// A job that was seen once, and is no trial of a case. What is not known is empty.
struct Sighting {
  Snapshot job;
  Strings command;
  std::string directory;
  Variables variables;
  Seconds duration{};
  Seconds paused{};  ///< The longest that any of its processes was stopped for at a time.
  Strings facts;     ///< How it was seen, as sentences.
};

}  // namespace crashrate
