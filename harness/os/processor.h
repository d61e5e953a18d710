#pragma once

#include <sys/user.h>

#include <array>
#include <cstdint>

// All that is particular to x86-64.
namespace crashrate::os {

/// Debian's folder of libraries, and the tag by which `ldconfig -p` lists them.
inline constexpr auto system_library_folder = "/usr/lib/x86_64-linux-gnu";
inline constexpr auto ldconfig_tag = "x86-64";

/// The general registers, in DWARF's order.
struct Registers {
  std::array<std::uint64_t, 17> values{};

  static Registers from(const user_regs_struct& r) {
    return {{r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
             r.r14, r.r15, r.rip}};
  }

  [[nodiscard]] std::uint64_t pc() const { return values[16]; }
  void set_pc(std::uint64_t address) { values[16] = address; }
  [[nodiscard]] std::uint64_t sp() const { return values[7]; }

  /// Just after a call, the caller's registers. A call leaves its return address on top of the stack.
  template <typename ReadWord>
  [[nodiscard]] Registers before_call(ReadWord read_word) const {
    Registers caller = *this;
    caller.set_pc(read_word(sp()).value_or(0));
    caller.values[7] += sizeof(std::uint64_t);
    return caller;
  }
};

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
