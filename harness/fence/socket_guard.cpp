#include "fence/socket_guard.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <climits>
#include <cstring>

#include "os/files.h"
#include "os/proc.h"
#include "os/ptrace.h"

namespace crashrate {
namespace {

using os::CallAnswer;

/// The C library looks up users and hosts through the first, and NVIDIA's driver shares a GPU through the
/// rest.
constexpr auto system_sockets =
    std::to_array<std::string_view>({"/run/nscd/", "/var/lib/sss/pipes/nss", "/run/systemd/userdb/",
                                     "/run/nvidia-persistenced/", "/tmp/nvidia-mps/"});

/// As text, with an IPv4 address in one form however it was given. `bytes` has 4 or 16.
std::string host_text(std::string_view bytes) {
  constexpr std::string_view mapped("\0\0\0\0\0\0\0\0\0\0\xff\xff", 12);
  if (bytes.starts_with(mapped)) bytes.remove_prefix(mapped.size());
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(bytes.size() == 4 ? AF_INET : AF_INET6, bytes.data(), text.data(), text.size());
  return text.data();
}

/// Empty unless it is an address of the internet.
std::string host_of(std::string_view address) {
  const auto family = value_in<sa_family_t>(address);
  if (family == AF_INET && address.size() >= 8) return host_text(address.substr(4, 4));
  return family == AF_INET6 && address.size() >= 24 ? host_text(address.substr(8, 16)) : "";
}

bool is_any_host(const std::string& host) {
  return host == "0.0.0.0" || host == "::";
}

bool is_this_machine(const std::string& host) {
  bool is_local = host.starts_with("127.") || host == "::1" || is_any_host(host);
  ifaddrs* all = nullptr;
  if (is_local || getifaddrs(&all) != 0) return is_local;
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr == nullptr) continue;
    const std::size_t size =
        one->ifa_addr->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
    is_local |= host_of({reinterpret_cast<const char*>(one->ifa_addr), size}) == host;
  }
  freeifaddrs(all);
  return is_local;
}

std::vector<Strings> rows_of(const std::string& table) {
  std::vector<Strings> rows;
  for (const auto& line : split(os::read_or_empty("/proc/self/net/" + table), "\n"))
    rows.push_back(split(line, " "));
  return rows;
}

/// The inodes of the sockets on this machine that would take what is sent there. `protocol` is tcp or udp.
Strings receivers_at(const std::string& protocol, const std::string& host, int port) {
  constexpr std::string_view listening = "0A";
  Strings inodes;
  for (const auto& table : {protocol, protocol + "6"}) {
    // A row has "HOST:PORT" second, the state fourth and the inode tenth. A host is words of 32 bits.
    for (const Strings& row : rows_of(table)) {
      if (row.size() < 10 || !row[1].ends_with(fmt::format(":{:04X}", port))) continue;
      if (protocol == "tcp" && row[3] != listening) continue;
      std::string bytes;
      for (std::size_t at = 0; at + 8 < row[1].size(); at += 8) {
        const auto word = static_cast<std::uint32_t>(to_integer(row[1].substr(at, 8), 16).value_or(0));
        bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
      }
      const std::string bound = host_text(bytes);
      if (bound == host || is_any_host(bound) || is_any_host(host)) inodes.push_back(row[9]);
    }
  }
  return inodes;
}

/// Such as "tcp" for both versions of the protocol.
std::string protocol_of(pid_t tid, int socket) {
  std::array<char, 32> name{};
  getxattr((os::proc::file(tid, "fd") / std::to_string(socket)).c_str(), "system.sockprotoname", name.data(),
           name.size() - 1);
  const std::string whole = boost::to_lower_copy(std::string(name.data()));
  return whole.starts_with("mptcp") ? "tcp" : whole.substr(0, whole.find("v6"));
}

/// Binds or connects the thread's own socket, to a path that it did not give.
CallAnswer act_for(pid_t tid, int socket, int call, const fs::path& place) {
  // pidfd_open and pidfd_getfd, which have these numbers on every processor.
  const long process = syscall(434, os::proc::status(tid).process, 0);
  if (process < 0) return CallAnswer::fail(errno);
  const os::Fd owner(static_cast<int>(process), "");
  const long taken = syscall(438, owner.get(), socket, 0);
  if (taken < 0) return CallAnswer::fail(errno);
  const os::Fd copy(static_cast<int>(taken), "");

  sockaddr_un address{.sun_family = AF_UNIX};
  const os::Fd folder = os::try_open(place.parent_path());
  const std::string name =
      place.string().size() < sizeof address.sun_path ? place : folder.path() / place.filename();
  name.copy(address.sun_path, sizeof address.sun_path - 1);
  // A server with a full queue would hold this process, which that server may be waiting for.
  const int flags = fcntl(copy.get(), F_GETFL);
  fcntl(copy.get(), F_SETFL, flags | O_NONBLOCK);
  const long result = os::or_errno(syscall(call, copy.get(), &address, sizeof address));
  fcntl(copy.get(), F_SETFL, flags);
  return {result};
}

}  // namespace

std::vector<os::CallRule> SocketGuard::rules() {
  return {{SYS_bind},    {SYS_listen},   {SYS_connect},
          {SYS_sendmsg}, {SYS_sendmmsg}, {SYS_sendto, os::CallRule::When::is_not_null, 4}};
}

CallAnswer SocketGuard::answer(pid_t tid, const os::SystemCall& call) {
  const auto& arguments = call.arguments;
  const Use use{tid, static_cast<int>(arguments[0]), call.number};
  if (call.number == SYS_sendmsg || call.number == SYS_sendmmsg) {
    const std::size_t count = call.number == SYS_sendmsg ? 1 : std::min<std::uint64_t>(arguments[2], IOV_MAX);
    for (std::size_t index = 0; index < count; ++index) {
      const auto header = value_in<msghdr>(
          os::ptrace::read_bytes(tid, arguments[1] + (index * sizeof(mmsghdr)), sizeof(msghdr)));
      if (header.msg_name == nullptr) continue;
      CallAnswer one = reach(use, reinterpret_cast<std::uintptr_t>(header.msg_name), header.msg_namelen);
      if (one.result) return one;
    }
    return CallAnswer::proceed();
  }
  if (call.number == SYS_sendto) return reach(use, arguments[4], arguments[5]);
  return call.number == SYS_listen ? reach(use, 0, 0) : reach(use, arguments[1], arguments[2]);
}

CallAnswer SocketGuard::reach(const Use& use, std::uint64_t address, std::uint64_t size) {
  // It reads "socket:[INODE]".
  if (const Strings link = split(os::proc::open_file(use.tid, use.socket), "[]"); link.size() == 2)
    sockets_.insert(link[1]);
  size = std::min<std::uint64_t>(static_cast<socklen_t>(size), sizeof(sockaddr_storage));
  const std::string bytes = os::ptrace::read_bytes(use.tid, address, size);
  if (bytes.size() < size) return CallAnswer::fail(EFAULT);
  const auto family = value_in<sa_family_t>(bytes);
  if (family == AF_UNIX && bytes.size() > 2 && bytes[2] != '\0') {
    const std::string path = bytes.substr(2, bytes.find('\0', 2) - 2);
    return use.call == SYS_bind ? bind_path(use, path) : reach_path(use, path);
  }
  // Netlink leads to the kernel, and without root's rights it can only ask.
  if (allows_network_ || use.call == SYS_bind || family == AF_UNSPEC || family == AF_NETLINK)
    return CallAnswer::proceed();
  if (family == AF_UNIX) return reach_abstract(bytes.substr(2));
  return host_of(bytes).empty() ? refuse_address(fmt::format("an address of family {}", family))
                                : reach_internet(use, bytes);
}

CallAnswer SocketGuard::refuse_address(std::string address) {
  note_({Refusal::Kind::connection, std::move(address)});
  return CallAnswer::fail(ECONNREFUSED);
}

CallAnswer SocketGuard::reach_internet(const Use& use, const std::string& address) {
  const std::string host = host_of(address);
  const int port = ntohs(value_in<sockaddr_in>(address).sin_port);
  const std::string text =
      contains(host, ":") ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
  const std::string protocol = protocol_of(use.tid, use.socket);
  // getaddrinfo connects to port 0, which sends nothing, to learn which of its own addresses it would use.
  if (own_.contains(protocol + text) || (protocol == "udp" && port == 0)) return CallAnswer::proceed();
  if (!is_this_machine(host) || (protocol != "tcp" && protocol != "udp")) return refuse_address(text);

  const Strings receivers = receivers_at(protocol, host, port);
  if (receivers.empty()) {
    if (unanswered_.size() < most_refusals) unanswered_.insert(text);
    return CallAnswer::fail(ECONNREFUSED);
  }
  if (!std::ranges::all_of(receivers, [&](const std::string& inode) { return sockets_.contains(inode); }))
    return refuse_address(text);
  // The trial's own server, which it may have tried before that was ready.
  std::erase_if(unanswered_, [&](const std::string& one) { return one.ends_with(fmt::format(":{}", port)); });
  own_.insert(protocol + text);
  return CallAnswer::proceed();
}

CallAnswer SocketGuard::reach_abstract(const std::string& name) {
  std::string shown = name;
  std::ranges::replace(shown, '\0', '@');
  // A row has the inode seventh, and then the name.
  bool is_taken = false;
  for (const Strings& row : rows_of("unix")) {
    if (row.size() < 8 || join({row.begin() + 7, row.end()}, " ") != shown) continue;
    if (sockets_.contains(row[6])) return CallAnswer::proceed();
    is_taken = true;
  }
  return is_taken ? refuse_address(shown) : CallAnswer::fail(ECONNREFUSED);
}

FoundFile SocketGuard::find(const Use& use, const std::string& name, bool follows_link) {
  const std::string path = name.starts_with('/') ? name : os::proc::open_file(use.tid, AT_FDCWD) + "/" + name;
  return files_.view().find(path, follows_link, use.tid);
}

CallAnswer SocketGuard::bind_path(const Use& use, const std::string& name) {
  const FoundFile file = find(use, name, false);
  if (file.error != 0 || file.type != 0) return CallAnswer::fail(file.error == 0 ? EADDRINUSE : file.error);
  const std::string place = files_.place_for_socket(file);
  if (place.empty()) return CallAnswer::fail(EROFS);
  own_.insert(file.path);
  const bool is_direct = file.side == (place == file.path ? FoundFile::Side::real : FoundFile::Side::copy);
  return is_direct ? CallAnswer::proceed() : act_for(use.tid, use.socket, use.call, place);
}

CallAnswer SocketGuard::reach_path(const Use& use, const std::string& name) {
  const FoundFile file = find(use, name, true);
  if (file.error != 0 || file.type == 0) return CallAnswer::fail(file.error == 0 ? ENOENT : file.error);
  const bool is_own = file.is_copied || own_.contains(file.path);
  const auto is_it = [&](std::string_view start) { return file.path.starts_with(start); };
  if (!is_own && !allows_network_ && std::ranges::none_of(system_sockets, is_it))
    return refuse_address(file.path);

  // Seen through an overlay, a real socket is only a name.
  const bool is_same_socket = is_own || os::is_same_file(file.path, files_.view().real_place(file.path));
  const bool is_direct = file.side == (file.is_copied ? FoundFile::Side::copy : FoundFile::Side::real);
  if (is_direct && is_same_socket) return CallAnswer::proceed();
  if (use.call != SYS_connect) return CallAnswer::fail(ECONNREFUSED);
  return act_for(use.tid, use.socket, use.call,
                 file.is_copied ? files_.view().place_of_copy(file.path) : file.path);
}

}  // namespace crashrate
