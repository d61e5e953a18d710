#include "os/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>

namespace crashrate::os {
namespace {

struct Header {
  std::uint32_t size;
  std::int32_t kind;
};

bool receive_exactly(const Fd& socket, std::span<std::byte> rest) {
  while (!rest.empty()) {
    const ssize_t size = TEMP_FAILURE_RETRY(recv(socket.get(), rest.data(), rest.size(), MSG_WAITALL));
    if (size <= 0) return false;
    rest = rest.subspan(size);
  }
  return true;
}

}  // namespace

std::pair<Channel, Channel> Channel::connected_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("make a socket pair");
  return {Channel({ends[0], "make a socket pair"}), Channel({ends[1], "make a socket pair"})};
}

bool Channel::send(char kind, std::string_view body) const {
  const Header header{static_cast<std::uint32_t>(body.size()), kind};
  const std::string message = std::string(reinterpret_cast<const char*>(&header), sizeof header).append(body);
  for (std::span rest(message); !rest.empty();) {
    const ssize_t size = TEMP_FAILURE_RETRY(::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL));
    if (size < 0) return false;
    rest = rest.subspan(size);
  }
  return true;
}

std::optional<Channel::Message> Channel::receive() const {
  Header header{};
  if (!receive_exactly(socket_, std::as_writable_bytes(std::span(&header, 1)))) return std::nullopt;
  Message message{static_cast<char>(header.kind), std::string(header.size, '\0')};
  if (!receive_exactly(socket_, std::as_writable_bytes(std::span(message.body)))) return std::nullopt;
  return message;
}

void Channel::stop_sending() const {
  shutdown(socket_.get(), SHUT_WR);
}

}  // namespace crashrate::os
