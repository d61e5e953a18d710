#include "explain/blame.h"

#include <csignal>

#include "explain/mechanism.h"
#include "explain/own_code.h"
#include "explain/waits.h"

namespace crashrate {
namespace {

/// What a rule of blame may look at.
struct Fault {
  const Ending& ending;
  const Conditions& conditions;
  std::optional<Cause> cause;
  const Diagnosis* diagnosis;  ///< Null unless this bug was rerun under a checker.
  const Thread* culprit;

  [[nodiscard]] bool is(CauseKind kind) const { return cause && cause->kind == kind; }
  [[nodiscard]] const CodePlace* hazard(Hazard kind) const {
    return ending.own_code ? hazard_in(*ending.own_code, kind) : nullptr;
  }
  [[nodiscard]] bool was_called_by_user() const {
    return culprit != nullptr &&
           python_author(ending, ending.processes.front(), *culprit, conditions).is_user;
  }
  [[nodiscard]] Blame on_user(const std::string& evidence) const {
    return {Party::user, evidence, {}, location_of(ending, conditions)};
  }
};

/// The packages that the user's own code imports.
std::vector<InstalledPackage> imported_packages(const Fault& fault) {
  std::vector<InstalledPackage> packages;
  for (const auto& module : fault.ending.own_code.value_or(OwnCode{}).imports) {
    const auto package = package_of_module(module, fault.conditions);
    if (package && !contains(packages, *package) && module != "pytest") packages.push_back(*package);
  }
  return packages;
}

/// Libraries for arrays often take indexes and sizes unchecked, by design.
bool has_arrays(const Conditions& conditions) {
  static const Pattern core(R"(/_multiarray_umath\.|/libtorch_cpu\.|/libarrow\.)");
  return std::ranges::any_of(conditions.libraries,
                             [](const Library& one) { return core.found_in(one.path); });
}

/// A package is to blame for what happens in it only if the caller had no means to break it.
Blame unless_misused(const Fault& fault, const std::optional<InstalledPackage>& package,
                     const std::string& fact, bool may_be_bad_index) {
  if (!package || !fault.ending.own_code) return {};
  const auto& hazards = fault.ending.own_code->hazards;
  const CodePlace* use = has_second_caller(fault.ending) ? fault.hazard(Hazard::threads) : nullptr;
  if (use == nullptr && !hazards.empty()) use = &hazards.front();
  if (use != nullptr)
    return {.evidence =
                fmt::format("Your code uses {} at {}:{}, with which a program can break a correct library.",
                            use->function, use->file, use->line)};
  if (may_be_bad_index && has_arrays(fault.conditions))
    return {.evidence =
                "Libraries for arrays often take indexes and sizes unchecked, so check those that you pass."};
  return {Party::package,
          fact + ", and your code is plain Python, with no pointers, threads or freeing by hand.", package};
}

std::optional<Blame> named_by_rerun(const Fault& fault) {
  if (fault.diagnosis == nullptr || fault.is(CauseKind::crash_in_test_report)) return {};
  const Diagnosis& found = *fault.diagnosis;
  const Location line{found.line.file, found.line.line};
  if (line.line > 0)
    return Blame{
        Party::user, fmt::format("A rerun with {} stopped there: {}", found.method, found.error), {}, line};
  if (!found.culprit) return {};
  const Author author = native_author(*found.culprit, fault.conditions);
  const auto& [file, number] = found.culprit->source;
  if (author.is_user)
    return Blame{Party::user, "Valgrind caught the bad access there.", {}, Location{file, number}};
  if (const CodePlace* use = fault.hazard(Hazard::foreign_call); use != nullptr && found.is_foreign_call)
    return Blame{Party::user,
                 "Valgrind caught the bad access in a call through ctypes or cffi, which pass on whatever "
                 "they are given.",
                 {},
                 Location{use->file, use->line}};
  return unless_misused(fault, author.package, "Valgrind caught the bad access in it",
                        !contains(found.report, "free'd"));
}

/// Each of two libraries that do not fit together may be right.
std::optional<Blame> in_clash(const Fault& fault) {
  if (!fault.is(CauseKind::two_openmp_runtimes) && (!fault.cause || fault.cause->conflict == nullptr))
    return {};
  return Blame{.evidence = "It comes of loading these libraries together."};
}

std::optional<Blame> in_compiled_python(const Fault& fault) {
  if (!is_in_generated_code(fault.ending)) return {};
  // Other compilers of Python promise that their output is safe.
  if (!uses_numba(fault.ending) || !fault.was_called_by_user()) return Blame{};
  if (fault.diagnosis != nullptr && fault.diagnosis->obstacle.empty())
    return Blame{.evidence =
                     "It died in code compiled from your function, but a rerun found no mistake in that."};
  return fault.on_user(
      "It died in code compiled from a function of yours, in which nothing checks indexes or the depth of "
      "calls. --diagnose looks for the line.");
}

std::optional<Blame> across_foreign_call(const Fault& fault) {
  // A package may hand out functions or take callbacks that it has made with ctypes itself.
  const bool is_users =
      fault.ending.own_code ? fault.hazard(Hazard::foreign_call) != nullptr : fault.was_called_by_user();
  const auto makes_callback = [](const CodePlace& use) {
    return use.function.ends_with("FUNCTYPE") || use.function.ends_with("callback(");
  };
  if (fault.is(CauseKind::dead_callback)) {
    const bool is_maker = fault.ending.own_code
                              ? std::ranges::any_of(fault.ending.own_code->hazards, makes_callback)
                              : is_users;
    return is_maker ? fault.on_user("Your code makes callbacks, and their maker must keep them alive.")
                    : Blame{};
  }
  const auto depth = fault.culprit == nullptr ? std::nullopt : depth_in_foreign_call(fault.culprit->frames);
  if (!depth || !fault.was_called_by_user()) return {};
  const bool is_bad_call = (fault.ending.signal == SIGSEGV && !fault.cause) || has_bad_free(fault.ending) ||
                           fault.is(CauseKind::gil_not_held);
  if (*depth == 0 && is_users && is_bad_call)
    return fault.on_user(
        "It died in the C library or Python, which your code called through ctypes or cffi. Those check no "
        "argument.");
  return Blame{
      .evidence =
          "Your code called it through ctypes or cffi, so check the types and lifetimes of what it passed."};
}

std::optional<Blame> in_own_native_code(const Fault& fault) {
  const bool is_elsewhere = fault.cause && fault.cause->stack_is_victim;
  const auto own = fault.culprit == nullptr ? std::vector<Frame>{} : own_frames(fault.culprit->frames);
  // With no cause, another library may have given it a bad pointer.
  if (own.empty() || is_elsewhere || !fault.cause || fault.is(CauseKind::illegal_instruction) ||
      fault.is(CauseKind::no_room_for_mapping) || !native_author(own.front(), fault.conditions).is_user)
    return {};
  return fault.on_user("That happened in code that was built from your own sources.");
}

std::optional<Blame> past_own_limit(const Fault& fault) {
  const CodePlace* limit = fault.hazard(Hazard::recursion);
  if (!fault.is(CauseKind::stack_overflow) || limit == nullptr) return {};
  if (!own_frames(fault.culprit == nullptr ? std::vector<Frame>{} : fault.culprit->frames).empty()) return {};
  return Blame{Party::user,
               fmt::format("Your code calls {}, which lifts Python's guard against this.", limit->function),
               {},
               Location{limit->file, limit->line}};
}

std::optional<Blame> in_waits(const Fault& fault) {
  if (fault.ending.outcome != Outcome::hung) return {};
  if (!fault.is(CauseKind::deadlock) && !fault.is(CauseKind::endless_wait)) return Blame{};
  const auto package = package_of(fault.ending, fault.conditions);
  if (const auto knot = gil_knot_in(fault.ending.processes.front());
      knot && package &&
      (knot->keeper->lock_holder == 0 || entered_code(*knot->keeper) == entered_code(*knot->waiter)) &&
      fault.hazard(Hazard::foreign_call) == nullptr)
    return Blame{Party::package, "Both threads are in it, and only it can release the GIL before it waits.",
                 package};
  std::size_t culprits = 0;
  for (const auto& process : fault.ending.processes) {
    for (const auto& thread : process.threads) {
      culprits += thread.is_culprit ? thread.ids.size() : 0;
      const Author author = python_author(fault.ending, process, thread, fault.conditions);
      const bool is_in_library =
          author.package ||
          (author.is_user && !std::ranges::all_of(own_frames(thread.frames), comes_with_python));
      if (thread.is_culprit && is_in_library) return Blame{};
    }
  }
  // What one thread waits for in vain may be a package's to do.
  if (culprits == 1 && (!fault.ending.own_code || !imported_packages(fault).empty())) return Blame{};
  return fault.was_called_by_user()
             ? fault.on_user("The waits are your code's own, with no package in between.")
             : Blame{};
}

std::optional<Blame> under_plain_python(const Fault& fault) {
  const auto imported = imported_packages(fault);
  const auto package = package_of(fault.ending, fault.conditions);
  if (fault.is(CauseKind::python_used_after_exit) && package)
    return Blame{Party::package, "That destructor is its own.", package};
  if (fault.cause && fault.cause->stack_is_victim)
    return imported.size() == 1
               ? unless_misused(fault, imported.front(), "It is the only package that your code imports",
                                fault.is(CauseKind::heap_corruption))
               : Blame{};
  // A library that stops of its own accord may be refusing what it was given.
  const bool is_memory_error = fault.is(CauseKind::heap_corruption) || fault.is(CauseKind::gil_not_held) ||
                               fault.is(CauseKind::stack_overflow) ||
                               (!fault.cause && fault.ending.signal == SIGSEGV && !fault.ending.was_sent);
  // What comes from another package may have been damaged there. NumPy's arrays are too well tried for that.
  const auto is_other = [&](const InstalledPackage& one) {
    return one != package && normal_name(one.name) != "numpy";
  };
  if (!is_memory_error || std::ranges::any_of(imported, is_other)) return {};
  return unless_misused(fault, package, "It died in that package",
                        fault.cause ? fault.is(CauseKind::heap_corruption) : !is_near_null(fault.ending));
}

Blame by_the_fault(const Arm& arm, const Group& group) {
  const Ending& ending = group.ending;
  if (ending.outcome != Outcome::crashed && ending.outcome != Outcome::hung) return {};
  const Fault fault{ending, arm.conditions, cause_of(arm, group), diagnosis_of(arm, group),
                    culprit_of(ending)};
  if (fault.cause && fault.cause->kind >= CauseKind::out_of_memory) return {};
  for (const auto rule : {named_by_rerun, in_clash, in_waits, in_compiled_python, in_own_native_code,
                          across_foreign_call, past_own_limit, under_plain_python}) {
    if (auto blame = rule(fault)) return *blame;
  }
  return {};
}

}  // namespace

Blame blame_of(const Arm& arm, const Group& group) {
  Blame blame = by_the_fault(arm, group);
  const auto fixed = arm.details.release_matters_in.empty()
                         ? std::nullopt
                         : package_of_module(arm.details.release_matters_in, arm.conditions);
  if (blame.party != Party::unknown || !fixed || arm.groups.empty() || group.bug != arm.groups.front().bug)
    return blame;
  return {Party::package, "The same program passes with another release of it.", fixed};
}

}  // namespace crashrate
