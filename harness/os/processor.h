#pragma once

#include <elf.h>
#include <sys/ucontext.h>
#include <sys/user.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <optional>

// All that is particular to x86-64.
namespace crashrate::os {

/// Debian's folder of libraries, and the tag by which `ldconfig -p` lists them.
inline constexpr auto system_library_folder = "/usr/lib/x86_64-linux-gnu";
inline constexpr auto ldconfig_tag = "x86-64";

inline constexpr int elf_machine = EM_X86_64;

/// The general registers, in DWARF's order.
struct Registers {
  std::array<std::uint64_t, 17> values{};
  std::uint64_t thread_pointer = 0;  ///< Or any other address in libc's record of the thread.

  static Registers from(const user_regs_struct& r) {
    return {{r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
             r.r14, r.r15, r.rip},
            r.fs_base};
  }

  /// Those of the code that a signal interrupted.
  static Registers from(const mcontext_t& context) {
    constexpr std::array order{REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
                               REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    Registers registers;
    for (std::size_t index = 0; index < order.size(); ++index)
      registers.values.at(index) = context.gregs[order.at(index)];
    return registers;
  }

  static constexpr unsigned stack_pointer = 7;

  [[nodiscard]] bool is_of(std::uint64_t pthread) const { return thread_pointer - pthread < 4096; }
  [[nodiscard]] std::uint64_t pc() const { return values[16]; }
  void set_pc(std::uint64_t address) { values[16] = address; }
  void set_sp(std::uint64_t address) { values[stack_pointer] = address; }
  [[nodiscard]] std::uint64_t sp() const { return values[stack_pointer]; }

  /// Just after a call, the caller's registers. A call leaves its return address on top of the stack.
  template <typename ReadWord>
  [[nodiscard]] Registers before_call(ReadWord read_word) const {
    Registers caller = *this;
    caller.set_pc(read_word(sp()).value_or(0));
    caller.values[stack_pointer] += sizeof(std::uint64_t);
    return caller;
  }
};

/// Where the kernel has put the context for a handler, from the stack pointer as that handler returns.
inline constexpr std::uint64_t context_in_signal_frame = 0;

struct Trap {
  int signal = 0;
  std::optional<std::uint64_t> address;
  bool was_raised = false;  ///< The thread sent it to itself.
};

/// The signal for which a handler was given this context, if the thread brought it about. The kernel notes
/// only its latest trap, which may be older. `seen` settles what the context leaves open.
inline std::optional<Trap> trap_in(const mcontext_t& context, int seen) {
  const auto& r = context.gregs;
  // A call of tgkill has just returned.
  if (r[REG_RCX] == r[REG_RIP] && r[REG_RAX] == 0 && r[REG_RDX] == seen && seen != 0)
    return Trap{seen, {}, true};
  if (r[REG_RCX] == r[REG_RIP]) return std::nullopt;
  switch (r[REG_TRAPNO]) {
    case 0:
      return seen == SIGFPE ? std::optional(Trap{SIGFPE, r[REG_RIP]}) : std::nullopt;
    case 6:
      return Trap{SIGILL, r[REG_RIP]};
    case 13:
      return Trap{SIGSEGV};
    case 14:
      return Trap{seen == SIGBUS ? SIGBUS : SIGSEGV, r[REG_CR2]};
    default:
      return std::nullopt;
  }
}

struct SystemCall {
  int number = 0;
  std::array<std::uint64_t, 6> arguments{};
};

/// The one that a thread is stopped at.
inline SystemCall system_call_in(const user_regs_struct& r) {
  return {static_cast<int>(r.orig_rax), {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}};
}

inline auto& result_of_call(user_regs_struct& r) {
  return r.rax;
}

/// Whether the bytes begin with ud2 or ud1, which compilers emit in order to stop a program.
inline bool is_trap_instruction(std::uint64_t bytes) {
  if ((bytes & 0xff) == 0x67) bytes >>= 8;
  return (bytes & 0xffff) == 0x0b0f || (bytes & 0xffff) == 0xb90f;
}

/// The family of the instruction that the bytes begin with, if it is of an extension; else empty.
inline const char* instruction_family(std::uint64_t bytes) {
  const auto first = bytes & 0xff;
  if (first == 0x62) return "AVX-512";
  if (first == 0xc4 || first == 0xc5) return "AVX or a later extension";
  if (first == 0x66 || first == 0xf2 || first == 0xf3) bytes >>= 8;
  if ((bytes & 0xf0) == 0x40) bytes >>= 8;
  const auto opcode = bytes & 0xffff;
  if (opcode == 0x380f || opcode == 0x3a0f) return "SSSE3 or a later extension";
  return opcode == 0x0e0f || opcode == 0x0f0f || opcode == 0x780f || opcode == 0x790f
             ? "an extension of AMD's"
             : "";
}

/// A system call that touches neither libc nor errno. It returns an error as a negative number. A fifth
/// argument is 0.
template <typename A = long, typename B = long, typename C = long, typename D = long>
__attribute__((no_sanitize("address", "undefined"))) long raw_call(long number, A a = 0, B b = 0, C c = 0,
                                                                   D d = 0) {
  // NOLINTBEGIN(*-cast*)
  asm volatile("mov %4, %%r10\n\txor %%r8d, %%r8d\n\tsyscall"
               : "+a"(number)
               : "D"((long)a), "S"((long)b), "d"((long)c), "r"((long)d)
               : "rcx", "r8", "r10", "r11", "memory");
  // NOLINTEND(*-cast*)
  return number;
}

}  // namespace crashrate::os
