#include <csignal>

#include "explain/cause_rules.h"
#include "explain/mechanism.h"

namespace crashrate {
namespace {

using enum CauseKind;
using Found = std::optional<Cause>;

Found reported_by_sanitizer(const Facts& facts) {
  const std::string& error = facts.ending.sanitizer;
  if (error.empty()) return {};
  const bool is_heap = contains(error, ": heap-") || error.ends_with("-free");
  return Cause{
      is_heap ? heap_corruption : sanitizer_report,
      is_heap ? "Memory was used outside its block, or after it was freed." : "A sanitizer found an error.",
      "The stack is the one that the sanitizer printed, of the error itself.",
      "`show --trial` has the sanitizer's whole report."};
}

Found overflowed_stack(const Facts& facts) {
  if (facts.ending.outcome != Outcome::crashed || !facts.ending.stack_overflow) return {};
  // The walk of a stack may end early in a JIT's code.
  const bool is_whole = facts.culprit != nullptr && !facts.culprit->frames.back().path.empty();
  const bool is_shallow = is_whole && facts.culprit->frames.size() < deep_stack;
  // ctypes makes room on the stack for as many arguments as a freed callback seems to have.
  if (is_shallow && is_entering_callback(facts.ending)) return {};
  if (is_shallow)
    return Cause{stack_overflow, "The thread ran out of stack.",
                 fmt::format("The fault is just past the end of its stack, after only {}, so one of them is "
                             "very large or the stack is small.",
                             counted(std::ssize(facts.culprit->frames), "call")),
                 "Move large local arrays to the heap, or raise the stack's size (ulimit -s, OMP_STACKSIZE "
                 "or threading.stack_size)."};
  Strings steps = facts.culprit == nullptr ? Strings{} : recursion_of(*facts.culprit, false);
  std::erase(steps, "");
  steps.resize(std::min<std::size_t>(steps.size(), 3));
  return Cause{stack_overflow, "Calls nested until the stack was full.",
               fmt::format("The fault is just past the end of the stack{}{}.",
                           steps.empty() ? "" : ", which repeats ", one_line(join(steps, ", "), 120)),
               "Look for a recursion with no end, or for deeply nested input. If the depth is meant, raise "
               "ulimit -s."};
}

bool died_of_bad_memory(const Ending& ending) {
  return ending.signal == SIGSEGV || has_damaged_heap(ending) || has_bad_free(ending);
}

/// A call that lands in the wrong copy explains the fault if the fault is still within that copy, or if the
/// library died of memory that it set up with parts of both.
bool is_due_to_wrong_copy(const Finding& clash, const Facts& facts) {
  const Library& caller = clash.libraries.at(0);
  const Library& provider = clash.libraries.at(1);
  if (caller.package && caller.package == provider.package) return false;
  const auto& diverted = facts.process->diverted;
  if (diverted && diverted->caller == caller.path && diverted->provider == provider.path)
    return died_of_bad_memory(facts.ending);
  const auto own = own_frames(facts.culprit->frames);
  const auto outside =
      std::ranges::find_if(own, [&](const Frame& frame) { return frame.path != provider.path; });
  return outside != own.begin() && outside != own.end() && outside->path == caller.path;
}

Cause due_to(const Finding& conflict, CauseKind kind, const std::string& what, const char* more_advice = "") {
  return {.kind = kind,
          .what = what,
          .evidence = conflict.problem,
          .advice = conflict.advice + more_advice,
          .conflict = &conflict};
}

Found second_openmp(const Facts& facts) {
  if (!crashed_with(facts, SIGABRT) || !facts.ending.message.starts_with("OMP: Error #15")) return {};
  const auto both = std::ranges::find(facts.findings, Conflict::two_openmp_runtimes, &Finding::kind);
  return Cause{.kind = two_openmp_runtimes,
               .what = "A second OpenMP runtime refused to start beside the first.",
               .evidence = "It says so itself.",
               .advice =
                   "Load only one: install builds that share a runtime, or replace one runtime's file with a "
                   "link to the other's. Limiting the threads does not help, and KMP_DUPLICATE_LIB_OK=TRUE "
                   "only turns the check off.",
               .conflict = both == facts.findings.end() ? nullptr : &*both};
}

Found clashing_symbols(const Facts& facts) {
  if (facts.culprit == nullptr) return {};
  for (const auto& finding : facts.findings) {
    if (finding.kind == Conflict::symbol_clash && is_due_to_wrong_copy(finding, facts))
      return due_to(finding, symbol_clash,
                    "Two libraries export the same function, and a call went to the wrong one.",
                    " If it crashes in the other order too, the clash is harmless.");
    const auto binds_there = [&](const Binding& one) {
      return contains(finding.libraries, one.provider, &Library::path);
    };
    if (finding.kind == Conflict::split_allocator && died_of_bad_memory(facts.ending) &&
        touches(finding, facts.ending) && std::ranges::any_of(facts.process->allocators, binds_there))
      return due_to(finding, symbol_clash, "Memory from one allocator was given back to another.");
  }
  return {};
}

Found extension_for_other_release(const Facts& facts) {
  const auto own = has_crash_stack(facts) && facts.ending.signal == SIGSEGV
                       ? own_frames(facts.culprit->frames)
                       : std::vector<Frame>{};
  for (const auto& finding : facts.findings) {
    if (finding.kind == Conflict::old_extension && !own.empty() &&
        own.front().path == finding.libraries.front().path)
      return due_to(finding, incompatible_extension,
                    "The fault is in an extension that does not fit the library that it is loaded with.");
  }
  return {};
}

Found misused_heap(const Facts& facts) {
  const Ending& ending = facts.ending;
  const bool damaged = has_damaged_heap(ending);
  if (ending.outcome != Outcome::crashed || (!damaged && !has_bad_free(ending))) return {};
  const std::string seen = ending.message.empty() ? "The fault is in the allocator itself"
                                                  : fmt::format("The allocator said \"{}\"",
                                                                one_line(ending.message, quoted_width));
  const std::string check = "--diagnose reruns it under a memory checker, to name the code that is to blame.";
  const bool may_be_race = has_second_caller(ending);
  const auto* beside =
      may_be_race ? ", and another thread was at work in the same code, so it may be a race" : "";
  const std::string advice = check + (may_be_race ? " See also whether it stops when no two threads share an "
                                                    "object, or with a lock around those calls."
                                                  : "");
  static const Pattern in_free("^_*(GI_+)?(libc_)?c?free$");
  const bool is_bad_free =
      !damaged || (facts.culprit != nullptr && in_free.found_in(facts.culprit->frames.front().function));
  const bool is_victim = !is_bad_free && !may_be_race;
  return Cause{
      .kind = heap_corruption,
      .what = is_bad_free ? "A block was freed twice, was never allocated, or had its header overwritten."
                          : "Something wrote outside its block of memory, or to one that was freed.",
      .evidence =
          seen +
          (is_victim ? ", so the damage was done earlier, and this stack is only the victim" : beside) + ".",
      .advice = advice,
      .stack_is_victim = is_victim,
      .quotes_message = ending.message.size() <= quoted_width};
}

Found bad_mapping(const Facts& facts) {
  if (!has_crash_stack(facts) || !facts.process->mapped_file) return {};
  const auto& [path, offset, size, has_no_room] = *facts.process->mapped_file;
  if (offset >= size)
    return Cause{mapped_file_cut_short,
                 "A file was cut short while it was mapped into memory, or was mapped past its end.",
                 fmt::format("The fault is at byte {} of {}, which by then had {}.", offset, path,
                             counted(size, "byte")),
                 "Write to a new file and rename it over the old one, or read the file without mapping it."};
  if (!has_no_room) return {};
  return Cause{no_room_for_mapping, "A mapped file could not be written to, because its file system is full.",
               fmt::format("The fault is within {}, where no space was left.", path),
               "Free some space there. For /dev/shm in a container, raise --shm-size."};
}

Found refused_instruction(const Facts& facts) {
  // Outside any file, it is more likely a jump into data.
  if (!has_crash_stack(facts) || !facts.process->instruction || facts.culprit->frames.front().path.empty())
    return {};
  const auto& [is_trap, family] = *facts.process->instruction;
  const Frame& top = facts.culprit->frames.front();
  if (is_trap)
    return Cause{
        deliberate_trap, "The code stopped itself with an instruction that is meant as a trap.",
        fmt::format("Compilers put one where a check fails or where the code should never get to, and this "
                    "one is in {}.",
                    short_name(top)),
        "Look at that place for a failed check or a missing return. Another processor will not help."};
  if (family.empty()) return {};
  return Cause{illegal_instruction, "The code was built for a processor with features that this one lacks.",
               fmt::format("It refused an instruction of {} in {}.", family, module_of(top)),
               "Install a build for older processors, or build it on this machine."};
}

Found panic_in_rust(const Facts& facts) {
  constexpr int panic_exit_code = 101;
  const Ending& ending = facts.ending;
  if (!ending.message.starts_with("panicked at ") ||
      (!crashed_with(facts, SIGABRT) && ending.exit_code != panic_exit_code))
    return {};
  // A panic that was caught leaves its message too, and other code may abort later.
  static const Pattern panicking("rust_panic|panicking::");
  if (facts.culprit != nullptr && !passes_through(*facts.culprit, panicking)) {
    const auto caller = std::ranges::find_if_not(facts.culprit->frames, is_in_runtime_library);
    if (caller != facts.culprit->frames.end() && !caller->function.empty()) return {};
  }
  constexpr std::size_t width = 160;
  return Cause{
      .kind = rust_panic,
      .what = "Rust code panicked, and nothing caught the panic.",
      .evidence = fmt::format("It {}.", one_line(ending.message, width)),
      .advice = "The message names the check that failed. Pass --env RUST_BACKTRACE=1 for Rust's own stack.",
      .quotes_message = ending.message.size() <= width};
}

Found exception_not_caught(const Facts& facts) {
  static const Pattern thrown("^__cxa_(re)?throw|^std::rethrow_exception");
  // Code that calls std::terminate itself, within a catch block, gets the same message.
  static const Pattern unwinding("call_terminate|^__gxx_personality|^_Unwind_");
  const std::string& message = facts.ending.message;
  if (!crashed_with(facts, SIGABRT) || facts.ending.is_secondhand ||
      contains(message, "without an active exception"))
    return {};
  const bool says_so = trim(message).starts_with("what()") || contains(message, "after throwing an instance");
  const bool is_throwing = facts.culprit != nullptr && is_inside(*facts.culprit, thrown);
  const bool stack_agrees = facts.culprit == nullptr || passes_through(*facts.culprit, unwinding);
  if (!is_throwing && (!says_so || !stack_agrees)) return {};
  return Cause{uncaught_exception, "A C++ exception was thrown where nothing could catch it.",
               fmt::format("The runtime then ended the program{}{}.",
                           is_throwing && !in_own_code(*facts.culprit).empty() ? "; it was thrown" : "",
                           is_throwing ? in_own_code(*facts.culprit) : ""),
               "The exception's message is the real error, so start from that. An exception cannot leave a "
               "destructor or a thread."};
}

}  // namespace

std::span<const CauseRule> crash_rules() {
  static constexpr std::array rules{reported_by_sanitizer,
                                    overflowed_stack,
                                    second_openmp,
                                    clashing_symbols,
                                    extension_for_other_release,
                                    misused_heap,
                                    bad_mapping,
                                    refused_instruction,
                                    panic_in_rust,
                                    exception_not_caught};
  return rules;
}

}  // namespace crashrate
