#pragma once

#include <chrono>

#include "os/fd.h"

namespace crashrate::os {

class Stopwatch {
 public:
  [[nodiscard]] Seconds elapsed() const { return std::chrono::steady_clock::now() - start_ - excluded_; }
  void exclude(Seconds pause) { excluded_ += pause; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Seconds excluded_{};
};

class Deadline {
 public:
  explicit Deadline(Seconds allowed) : allowed_(allowed) {}

  [[nodiscard]] Seconds left() const { return allowed_ - watch_.elapsed(); }
  [[nodiscard]] bool passed() const { return left() <= Seconds::zero(); }

 private:
  Stopwatch watch_;
  Seconds allowed_;
};

}  // namespace crashrate::os
