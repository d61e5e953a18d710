#pragma once

#include <cerrno>
#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace crashrate::os {

using Seconds = std::chrono::duration<double>;

/// Throws std::system_error for errno, saying what could not be done.
[[noreturn]] void throw_errno(const std::string& what);

/// The result of a system call as the kernel gives it, with an error as a negative number.
inline long or_errno(long result) {
  return result < 0 ? -errno : result;
}

/// The one owner of a close-on-exec descriptor.
class Fd {
 public:
  Fd() = default;
  /// Takes the result of a system call, and throws if that failed.
  Fd(int descriptor, const std::string& what);
  Fd(Fd&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Fd& operator=(Fd&& other) noexcept;
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() { close(); }

  [[nodiscard]] int get() const { return descriptor_; }
  [[nodiscard]] bool is_open() const { return descriptor_ >= 0; }
  /// A path to the same open file, for this process only.
  [[nodiscard]] std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }
  void close();

 private:
  int descriptor_ = -1;
};

struct Pipe {
  Fd read;  ///< Never blocks.
  Fd write;
};

Pipe make_pipe();

/// What has arrived, valid until the next call; empty if nothing has. Closes the descriptor at its end.
std::string_view read_available(Fd& source);

/// Waits until one of the open descriptors can be read, a signal is caught, or the time has passed.
/// Returns which of them can be read.
std::vector<bool> wait_readable(std::span<const Fd* const> sources, Seconds timeout);

/// Opens /dev/null over any of descriptors 0 to 2 that is closed, so that no other file takes its number.
void ensure_standard_streams();

/// Whether standard input is a file or a pipe that has bytes waiting.
bool has_piped_input();

/// For a child that was forked without exec: closes all but `kept` and the standard streams.
void close_all_except(const Fd& kept);

/// Like that, but it lets go of standard input and output too, so that their other ends see who else has
/// them.
void keep_only_standard_error(const Fd& kept = {});

}  // namespace crashrate::os
