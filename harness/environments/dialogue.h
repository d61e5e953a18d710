#pragma once

#include <functional>
#include <string>

namespace crashrate {

/// Tells the user of a slow step.
using Notify = std::function<void(const std::string&)>;

struct Dialogue {
  Notify notify;
  /// Shows a plan, and returns only if the user agrees to it.
  std::function<void(const std::string&)> ask;
};

}  // namespace crashrate
