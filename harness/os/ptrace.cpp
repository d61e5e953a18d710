#include "os/ptrace.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>

#include "os/files.h"

namespace crashrate::os::ptrace {
namespace {

template <typename Data>
bool request(__ptrace_request what, pid_t tid, Data data) {
  return ::ptrace(what, tid, nullptr, data) == 0;
}

std::optional<unsigned long> event_message(pid_t tid) {
  unsigned long message = 0;
  return request(PTRACE_GETEVENTMSG, tid, &message) ? std::optional(message) : std::nullopt;
}

template <typename Set>
bool transfer(__ptrace_request what, pid_t tid, std::uint32_t kind, Set& set) {
  iovec place{&set, sizeof set};
  return ::ptrace(what, tid, std::uintptr_t{kind}, &place) == 0;
}

std::optional<user_regs_struct> raw_registers(pid_t tid) {
  user_regs_struct raw{};
  return transfer(PTRACE_GETREGSET, tid, NT_PRSTATUS, raw) ? std::optional(raw) : std::nullopt;
}

ReadWord memory_of(pid_t tid) {
  return std::bind_front(read_word, tid);
}

}  // namespace

bool seize(pid_t pid) {
  return request(PTRACE_SEIZE, pid,
                 long{PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC |
                      PTRACE_O_TRACEEXIT | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL});
}

bool seize_and_interrupt(pid_t tid) {
  return request(PTRACE_SEIZE, tid, 0L) && request(PTRACE_INTERRUPT, tid, 0L);
}

void undo_interruption(pid_t tid, const std::optional<SystemCall>& as_it_began) {
  auto raw = raw_registers(tid);
  if (!raw || !has_ended_with_eintr(*raw)) return;
  // These have had their effect all the same.
  const int call = interrupted_call(*raw, memory_of(tid)).number;
  if (call >= 0 && call != SYS_close && call != SYS_connect && repeat_ended_call(*raw, as_it_began))
    transfer(PTRACE_SETREGSET, tid, NT_PRSTATUS, *raw);
}

std::optional<std::string> refusal() {
  // A seccomp filter may kill the caller, so a child tries it on a grandchild.
  const pid_t prober = fork_process([] {
    const pid_t subject = fork_process([] { return static_cast<int>(sleep(10)); });
    const int error = request(PTRACE_SEIZE, subject, 0L) ? 0 : errno;
    kill(subject, SIGKILL);
    wait_for_exit(subject, Seconds(10));
    return error;
  });
  const auto exit = wait_for_exit(prober, Seconds(30)).value_or(Exit{});
  if (exit.code == 0) return std::nullopt;
  const std::string cause = exit.code ? std::strerror(*exit.code) : "the attempt was killed";
  if (try_read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0") >= "2")
    return "ptrace is refused (" + cause + "); ask for kernel.yama.ptrace_scope to be 1 or 0";
  return "ptrace is refused (" + cause +
         "); in a container add --cap-add SYS_PTRACE, and do not run crashrate under a tracer";
}

void resume(pid_t tid, int signal, bool to_system_call) {
  request(to_system_call ? PTRACE_SYSCALL : PTRACE_CONT, tid, long{signal});
}

void leave_stopped(pid_t tid) {
  request(PTRACE_LISTEN, tid, 0L);
}

void interrupt(pid_t tid) {
  request(PTRACE_INTERRUPT, tid, 0L);
}

void detach(pid_t tid, int signal) {
  request(PTRACE_DETACH, tid, long{signal});
}

std::optional<pid_t> wanted_for_tracing(pid_t tid) {
  const auto raw = raw_registers(tid);
  if (!raw) return std::nullopt;
  const auto [number, arguments] = call_being_made(*raw);
  const std::uint64_t what = arguments[0];
  const std::uint64_t target = arguments[1];
  if (number != SYS_ptrace) return std::nullopt;
  if (what == PTRACE_TRACEME) return tid;
  return what == PTRACE_ATTACH || what == PTRACE_SEIZE ? std::optional(static_cast<pid_t>(target))
                                                       : std::nullopt;
}

std::optional<SystemCall> system_call(pid_t tid) {
  const auto raw = raw_registers(tid);
  return raw ? std::optional(interrupted_call(*raw, memory_of(tid))) : std::nullopt;
}

void restart_interrupted_call(pid_t tid, const std::function<bool(const SystemCall&)>& wanted) {
  auto raw = raw_registers(tid);
  if (!raw) return;
  const SystemCall call = interrupted_call(*raw, memory_of(tid));
  if (repeat_after_handler(*raw, memory_of(tid)) && wanted(call))
    transfer(PTRACE_SETREGSET, tid, NT_PRSTATUS, *raw);
}

std::optional<Registers> registers(pid_t tid) {
  const auto raw = raw_registers(tid);
  if (!raw) return std::nullopt;
  Registers registers = Registers::from(*raw);
  if (thread_pointer_note) transfer(PTRACE_GETREGSET, tid, *thread_pointer_note, registers.thread_pointer);
  return registers;
}

Delivery delivery_of(const siginfo_t& info) {
  if (info.si_code == (SIGTRAP | (PTRACE_EVENT_EXIT << 8))) return Delivery{.now_exiting = true};
  if (info.si_code <= 0) return Delivery{.sender = info.si_pid};
  // The processor gives no address for a general protection fault, such as a pointer of garbage.
  if (info.si_code == SI_KERNEL) return Delivery{};
  return Delivery{.address = reinterpret_cast<std::uintptr_t>(info.si_addr)};
}

std::optional<Delivery> delivery(pid_t tid) {
  siginfo_t info{};
  return request(PTRACE_GETSIGINFO, tid, &info) ? std::optional(delivery_of(info)) : std::nullopt;
}

std::optional<Exit> pending_exit(pid_t tid) {
  const auto status = event_message(tid);
  return status ? std::optional(exit_from_status(static_cast<int>(*status))) : std::nullopt;
}

std::optional<pid_t> other_id(pid_t tid) {
  const auto id = event_message(tid);
  return id ? std::optional(static_cast<pid_t>(*id)) : std::nullopt;
}

std::optional<std::uint64_t> read_word(pid_t tid, std::uint64_t address) {
  std::uint64_t word = 0;
  const iovec here{&word, sizeof word};
  const iovec there{reinterpret_cast<void*>(address), sizeof word};  // NOLINT(performance-no-int-to-ptr)
  return process_vm_readv(tid, &here, 1, &there, 1, 0) == sizeof word ? std::optional(word) : std::nullopt;
}

std::string read_bytes(pid_t tid, std::uint64_t address, std::size_t size) {
  std::string bytes(size, '\0');
  const iovec here{bytes.data(), size};
  const iovec there{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  bytes.resize(std::max<ssize_t>(0, process_vm_readv(tid, &here, 1, &there, 1, 0)));
  return bytes;
}

std::optional<std::string> read_path(pid_t tid, std::uint64_t address) {
  // Most are short, and copying is much of the cost.
  for (const std::size_t size : {256, PATH_MAX}) {
    const std::string bytes = read_bytes(tid, address, size);
    if (const auto end = bytes.find('\0'); end != std::string::npos) return bytes.substr(0, end);
  }
  return std::nullopt;
}

bool write_bytes(pid_t tid, std::uint64_t address, std::string bytes) {
  const iovec here{bytes.data(), bytes.size()};
  const iovec there{reinterpret_cast<void*>(address), bytes.size()};  // NOLINT(performance-no-int-to-ptr)
  return process_vm_writev(tid, &here, 1, &there, 1, 0) == std::ssize(bytes);
}

}  // namespace crashrate::os::ptrace
