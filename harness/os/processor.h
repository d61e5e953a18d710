#pragma once

#include <elf.h>
#include <sys/ucontext.h>
#include <sys/user.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>

// clang-format off
// All that differs by processor. Each half defines:
//
// Registers                the general ones, in DWARF's order, from a stop or from a signal's context. Its
//                          `thread_pointer` may be any address in libc's record of the thread. Just after a
//                          call, `before_call` gives the caller's
// thread_pointer_note      the kind of note that holds that pointer, if the general registers do not
// without_signature        a return address as the code has it
// vdso_has_tables          whether the kernel's code in a process can be unwound as a library's is
// is_opaque_signal_return  whether the bytes begin the way back from a handler, and no table unwinds it
// context_in_signal_frame  where the handler's context is, from the stack pointer as that handler returns
// trap_in                  the signal for which a handler got a context, if the thread brought it about. The
//                          kernel notes only its latest trap, which may be older; `seen` settles the rest
// call_being_made          at a stop for a system call, that call
// interrupted_call         at any other stop, or in a core, the call that the thread was in
// has_ended_with_eintr     whether the stop has ended that call with EINTR
// repeat_ended_call        has the thread make it again. False if that cannot be done
// repeat_after_handler     has a call that a handler would end with EINTR made again after it; likewise
// is_trap_instruction      whether the bytes begin with what compilers emit in order to stop a program
// instruction_family       the extension that their instruction is of; empty if none
// raw_call                 a system call that touches neither libc nor errno, with an error as a negative
//                          number. A fifth argument is 0
// clang-format on
namespace crashrate::os {

using ReadWord = std::function<std::optional<std::uint64_t>(std::uint64_t address)>;

struct Trap {
  int signal = 0;
  std::optional<std::uint64_t> address;
  bool was_raised = false;  ///< The thread sent it to itself.
};

struct SystemCall {
  int number = 0;  ///< Negative for none.
  std::array<std::uint64_t, 6> arguments{};
};

/// The program counter comes last.
template <std::size_t Count, unsigned StackPointer>
struct RegisterValues {
  std::array<std::uint64_t, Count> values{};
  std::uint64_t thread_pointer = 0;

  static constexpr unsigned stack_pointer = StackPointer;

  [[nodiscard]] bool is_of(std::uint64_t pthread) const { return thread_pointer - pthread < 4096; }
  [[nodiscard]] std::uint64_t pc() const { return values.back(); }
  void set_pc(std::uint64_t address) { values.back() = address; }
  [[nodiscard]] std::uint64_t sp() const { return values[stack_pointer]; }
  void set_sp(std::uint64_t address) { values[stack_pointer] = address; }
};

#ifdef __x86_64__

inline constexpr auto processor_name = "x86-64";
/// Debian's folder of libraries, and the tag by which `ldconfig -p` lists them.
inline constexpr auto system_library_folder = "/usr/lib/x86_64-linux-gnu";
inline constexpr auto ldconfig_tag = "x86-64";
inline constexpr int elf_machine = EM_X86_64;
inline constexpr std::optional<std::uint32_t> thread_pointer_note;
inline constexpr std::uint64_t context_in_signal_frame = 0;
inline constexpr bool vdso_has_tables = true;

inline std::uint64_t without_signature(std::uint64_t address) {
  return address;
}

inline bool is_opaque_signal_return(std::uint64_t /*bytes*/) {
  return false;
}

struct Registers : RegisterValues<17, 7> {
  static Registers from(const user_regs_struct& r) {
    return {{{r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
              r.r14, r.r15, r.rip},
             r.fs_base}};
  }

  static Registers from(const mcontext_t& context) {
    constexpr std::array order{REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
                               REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    Registers registers;
    for (std::size_t index = 0; index < order.size(); ++index)
      registers.values.at(index) = context.gregs[order.at(index)];
    return registers;
  }

  static constexpr unsigned in_dwarf = 17;

  /// A call leaves its return address on top of the stack.
  [[nodiscard]] Registers before_call(const ReadWord& read_word) const {
    Registers caller = *this;
    caller.set_pc(read_word(sp()).value_or(0));
    caller.values[stack_pointer] += sizeof(std::uint64_t);
    return caller;
  }
};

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

inline SystemCall call_being_made(const user_regs_struct& r) {
  return {static_cast<int>(r.orig_rax), {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}};
}

inline SystemCall interrupted_call(const user_regs_struct& r, const ReadWord& /*read_word*/) {
  return call_being_made(r);
}

inline bool has_ended_with_eintr(const user_regs_struct& r) {
  return -r.rax == EINTR;
}

/// These two set the kernel's own codes for a restart.
inline bool repeat_ended_call(user_regs_struct& r, const std::optional<SystemCall>& /*as_it_began*/) {
  constexpr long restart_unless_handled = -514;
  r.rax = restart_unless_handled;
  return true;
}

inline bool repeat_after_handler(user_regs_struct& r, const ReadWord& /*read_word*/) {
  constexpr long may_restart = -512;
  constexpr long must_restart = -513;
  if (const auto result = static_cast<long>(r.rax); result != may_restart) return false;
  r.rax = must_restart;
  return true;
}

/// ud2 or ud1.
inline bool is_trap_instruction(std::uint64_t bytes) {
  if ((bytes & 0xff) == 0x67) bytes >>= 8;
  return (bytes & 0xffff) == 0x0b0f || (bytes & 0xffff) == 0xb90f;
}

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

#elif defined(__aarch64__)

inline constexpr auto processor_name = "aarch64";
inline constexpr auto system_library_folder = "/usr/lib/aarch64-linux-gnu";
inline constexpr auto ldconfig_tag = "AArch64";
inline constexpr int elf_machine = EM_AARCH64;
inline constexpr std::optional<std::uint32_t> thread_pointer_note = NT_ARM_TLS;
inline constexpr std::uint64_t context_in_signal_frame = sizeof(siginfo_t);
inline constexpr bool vdso_has_tables = false;

/// Linux gives a process no address above these bits unless it asks for one.
inline std::uint64_t without_signature(std::uint64_t address) {
  return address & ((1ULL << 48) - 1);
}

inline constexpr std::uint32_t supervisor_call = 0xd4000001;

/// `mov x8, number` and then `svc 0`, as libc and the vDSO make a call.
constexpr std::uint64_t code_of_call(std::uint64_t number) {
  return (std::uint64_t{supervisor_call} << 32) | 0xd2800008 | (number << 5);
}

inline bool is_opaque_signal_return(std::uint64_t bytes) {
  constexpr int rt_sigreturn = 139;
  return bytes == code_of_call(rt_sigreturn);
}

struct Registers : RegisterValues<33, 31> {
  /// A stop and a signal's context name them alike.
  static Registers from(const auto& r) {
    Registers registers;
    std::memcpy(registers.values.data(), &r.regs, sizeof r.regs);
    registers.values[link] = without_signature(registers.values[link]);
    registers.set_sp(r.sp);
    registers.set_pc(r.pc);
    return registers;
  }

  static constexpr unsigned link = 30;
  static constexpr unsigned in_dwarf = 32;

  [[nodiscard]] Registers before_call(const ReadWord& /*read_word*/) const {
    Registers caller = *this;
    caller.set_pc(values[link]);
    return caller;
  }
};

/// The class of the thread's latest exception, from the records that follow its registers; 0 if there is
/// none.
inline std::uint64_t exception_class_in(const mcontext_t& context) {
  struct Record {
    std::uint32_t magic;
    std::uint32_t size;
    std::uint64_t syndrome;
  } record{};
  for (std::size_t at = 0; at + sizeof record <= sizeof context.__reserved; at += record.size) {
    std::memcpy(&record, &context.__reserved[at], sizeof record);
    if (record.magic == 0x45535201) return (record.syndrome >> 26) & 0x3f;
    if (record.size == 0) break;
  }
  return 0;
}

inline std::optional<Trap> trap_in(const mcontext_t& context, int seen) {
  constexpr int tgkill = 131;
  const auto& r = context.regs;
  if (r[8] == tgkill && r[0] == 0 && r[2] == static_cast<unsigned>(seen) && seen != 0)
    return Trap{seen, {}, true};
  if (seen == SIGILL) return Trap{SIGILL, context.pc};
  // It could not fetch an instruction, or reach data.
  const std::uint64_t kind = exception_class_in(context);
  if (kind != 0x20 && kind != 0x24) return std::nullopt;
  return Trap{seen == SIGBUS ? SIGBUS : SIGSEGV, context.fault_address};
}

inline SystemCall call_in(const user_regs_struct& r) {
  return {static_cast<int>(r.regs[8]), {r.regs[0], r.regs[1], r.regs[2], r.regs[3], r.regs[4], r.regs[5]}};
}

/// The kernel shows x7 as 1 once the call is over, when its result has replaced its first argument.
inline SystemCall call_being_made(const user_regs_struct& r) {
  return r.regs[7] == 0 ? call_in(r) : SystemCall{-1};
}

inline bool has_ended_with_eintr(const user_regs_struct& r) {
  return -r.regs[0] == EINTR;
}

/// Before a stop, the kernel forgets the call and sets the thread back to make it again. If the call has
/// ended instead, its first argument is lost.
inline SystemCall interrupted_call(const user_regs_struct& r, const ReadWord& read_word) {
  const std::uint64_t at = has_ended_with_eintr(r) ? r.pc - sizeof supervisor_call : r.pc;
  return static_cast<std::uint32_t>(read_word(at).value_or(0)) == supervisor_call ? call_in(r)
                                                                                  : SystemCall{-1};
}

inline bool repeat_ended_call(user_regs_struct& r, const std::optional<SystemCall>& as_it_began) {
  user_regs_struct before = r;
  before.regs[0] = as_it_began.value_or(SystemCall{}).arguments[0];
  before.pc -= sizeof supervisor_call;
  if (!as_it_began || call_in(before).number != as_it_began->number ||
      call_in(before).arguments != as_it_began->arguments)
    return false;
  r = before;
  return true;
}

/// The kernel gives EINTR only to a thread that is still at the call. The instruction before does no harm
/// twice.
inline bool repeat_after_handler(user_regs_struct& r, const ReadWord& read_word) {
  if (read_word(r.pc - sizeof supervisor_call) != code_of_call(r.regs[8])) return false;
  r.pc -= sizeof supervisor_call;
  return true;
}

/// GCC's `brk #1000` or LLVM's `brk #1`.
inline bool is_trap_instruction(std::uint64_t bytes) {
  const auto instruction = static_cast<std::uint32_t>(bytes);
  return instruction == 0xd4207d00 || instruction == 0xd4200020;
}

inline const char* instruction_family(std::uint64_t bytes) {
  if ((bytes & 0x1e000000) == 0x04000000) return "SVE";
  if ((bytes & 0x9e000000) == 0x80000000) return "SME";
  if ((bytes & 0x3f200c00) == 0x38200000 || (bytes & 0x3fa07c00) == 0x08a07c00)
    return "the atomics of Armv8.1 or later";
  return (bytes & 0x0e000000) == 0x0e000000 ? "a later extension of Neon" : "";
}

template <typename A = long, typename B = long, typename C = long, typename D = long>
__attribute__((no_sanitize("address", "undefined"))) long raw_call(long number, A a = 0, B b = 0, C c = 0,
                                                                   D d = 0) {
  long result = 0;
  asm volatile(
      "mov x8, %1\n\tmov x0, %2\n\tmov x1, %3\n\tmov x2, %4\n\tmov x3, %5\n\tmov x4, xzr\n\tsvc 0\n\tmov %0, "
      "x0"
      : "=r"(result)
      : "r"(number), "r"((long)a), "r"((long)b), "r"((long)c), "r"((long)d)
      : "x0", "x1", "x2", "x3", "x4", "x8", "memory");
  return result;
}

#else
#error "crashrate runs on x86-64 and aarch64"
#endif

}  // namespace crashrate::os
