#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "os/fd.h"
#include "os/processor.h"

// Seccomp's notifications: a thread waits in a system call until another process has answered for it.
namespace crashrate::os {

/// Negative if this processor has no such call.
int call_number(const char* name);

/// One system call that a filter does not simply let through.
struct CallRule {
  enum class When : std::uint8_t { always, bits_are_clear, is_not_null };

  int number = 0;
  When when = When::always;
  unsigned argument = 0;  ///< The one that `when` tests.
  std::uint64_t bits = 0;
  bool is_hidden = false;  ///< It fails as if the kernel lacked it. Otherwise it waits for an answer.
};

/// Whether calls can be made to wait and then go on. That needs Linux 5.5, and no other listener above.
bool can_intercept_calls();

/// A program for the kernel. With `is_strict`, a program for another processor, such as 32-bit x86, can make
/// no call at all; otherwise the rules do not apply to it.
std::string compile_filter(std::span<const CallRule> rules, bool is_strict);

struct WaitingCall {
  std::uint64_t id = 0;
  pid_t tid = 0;
  SystemCall call;
};

/// What becomes of a call that waits.
struct CallAnswer {
  std::optional<long> result;  ///< An error is negative. With none, the kernel carries out the call.
  Fd file;                     ///< If it is open, the caller gets a copy as the result.
  bool closes_on_exec = false;

  static CallAnswer proceed() { return {}; }
  static CallAnswer fail(int error) { return {-error}; }
};

/// The answering end of a filter. Once it is closed, the calls that would wait fail.
class CallListener {
 public:
  CallListener() = default;
  explicit CallListener(Fd listener);

  /// Does not block. It closes itself when no process has the filter any more.
  std::optional<WaitingCall> receive();
  /// Does nothing if the thread has been killed or interrupted since.
  void answer(const WaitingCall& waiting, const CallAnswer& answer) const;

  [[nodiscard]] const Fd& fd() const { return fd_; }

 private:
  Fd fd_;
};

}  // namespace crashrate::os
