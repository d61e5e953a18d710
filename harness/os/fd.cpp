#include "os/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <system_error>

namespace crashrate::os {

void throw_errno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), "cannot " + what);
}

Fd::Fd(int descriptor, const std::string& what) : descriptor_(descriptor) {
  if (descriptor < 0) throw_errno(what);
}

Fd& Fd::operator=(Fd&& other) noexcept {
  if (this != &other) {
    close();
    descriptor_ = std::exchange(other.descriptor_, -1);
  }
  return *this;
}

void Fd::close() {
  if (is_open()) ::close(std::exchange(descriptor_, -1));
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("make a pipe");
  Pipe made{{ends[0], "make a pipe"}, {ends[1], "make a pipe"}};
  fcntl(made.read.get(), F_SETFL, O_NONBLOCK);
  return made;
}

std::string_view read_available(Fd& source) {
  static std::array<char, 65536> buffer;
  if (!source.is_open()) return {};
  const ssize_t size = read(source.get(), buffer.data(), buffer.size());
  if (size > 0) return {buffer.data(), static_cast<std::size_t>(size)};
  if (size == 0) {
    source.close();
  } else if (errno != EAGAIN && errno != EINTR) {
    throw_errno("read a child's output");
  }
  return {};
}

std::vector<bool> wait_readable(std::span<const Fd* const> sources, Seconds timeout) {
  std::vector<pollfd> polled;
  for (const Fd* source : sources) polled.push_back({source->get(), POLLIN, 0});
  const double milliseconds = std::clamp(std::ceil(timeout.count() * 1e3), 0.0, 3600e3);
  if (poll(polled.data(), polled.size(), static_cast<int>(milliseconds)) < 0 && errno != EINTR)
    throw_errno("wait for input");
  std::vector<bool> readable;
  readable.reserve(polled.size());
  for (const pollfd& entry : polled) readable.push_back(entry.revents != 0);
  return readable;
}

void ensure_standard_streams() {
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) throw_errno("open /dev/null");
  }
}

bool has_piped_input() {
  int waiting = 0;
  return isatty(STDIN_FILENO) == 0 && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0;
}

void close_all_except(const Fd& kept) {
  std::vector<int> open_now;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    open_now.push_back(std::stoi(entry.path().filename()));
  for (const int descriptor : open_now) {
    if (descriptor > STDERR_FILENO && descriptor != kept.get()) ::close(descriptor);
  }
}

void keep_only_standard_error(const Fd& kept) {
  ::close(STDIN_FILENO);
  ::close(STDOUT_FILENO);
  ensure_standard_streams();
  close_all_except(kept);
}

}  // namespace crashrate::os
