#pragma once

#include <optional>
#include <string>
#include <utility>

#include "os/fd.h"

namespace crashrate::os {

/// One end of a two-way stream of whole messages between two of the harness's processes.
class Channel {
 public:
  struct Message {
    char kind = 0;
    std::string body;
  };

  static std::pair<Channel, Channel> connected_pair();

  /// False if the other end has gone.
  [[nodiscard]] bool send(char kind, std::string_view body) const;

  /// Blocks for the next message. Nothing once the other end has gone or stopped sending.
  [[nodiscard]] std::optional<Message> receive() const;

  /// The other end sees the end of the stream, and can still reply.
  void stop_sending() const;

  [[nodiscard]] const Fd& fd() const { return socket_; }

 private:
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  Fd socket_;
};

}  // namespace crashrate::os
