#pragma once

#include "evidence/masked_run.h"
#include "evidence/repro.h"
#include "explain/owner.h"
#include "report/history.h"
#include "searches/search.h"
#include "store/store.h"

namespace crashrate {

/// A counted trial, as much as a plot needs.
struct Mark {
  Outcome outcome = Outcome::passed;
  bool is_fault = false;
};

/// All that a report for upstream says, gathered and already masked.
struct Evidence {
  Run run;
  int subject = 0;               ///< The arm that shows the fault best.
  std::vector<int> stored_arms;  ///< For each arm of `run`, its place in the store.
  std::vector<Mark> marks;       ///< The subject's trials, in order.
  Repro repro;
  std::optional<TrialRecord> example;  ///< The first trial of the subject's leading group.
  std::optional<Arm> untraced;         ///< The same case with --trace off, if the store has it.
  std::optional<InstalledPackage>
      package;             ///< The suspect. There is none if the user's own code is to blame.
  bool is_blamed = false;  ///< Evidence shows that the mistake is the suspect's.
  std::string tracker;
  std::vector<Package> needed;
  std::optional<Strings> findings;  ///< Those of a Lead, of whose search `run` may be a stage.
  std::string collect_env;
  std::optional<Revision> commit;  ///< Of the code that ran.
  std::string project;             ///< The name of the project that was built, if the fault is in its code.
  std::string faulting_lines;      ///< That place in its source, and what surrounds it.
  std::string diffstat;            ///< As in Lead.
  Identifier raised_before;
  stats::Count unpinned;
  Strings masked;  ///< The kinds of thing that were masked.

  /// Where no package is known, a workload that imports torch is.
  [[nodiscard]] bool is_for_pytorch() const {
    const auto is_torch = [](const std::string& name) {
      return name == "torch" || name == "pytorch" || name == "libtorch";
    };
    return package ? is_torch(package->name) : std::ranges::any_of(needed, is_torch, &Package::name);
  }
  [[nodiscard]] const Arm& arm() const { return run.arms.at(subject); }
};

/// The group that a report is about: a new crash rather than a known one, or else the largest. May be null.
inline const Group* leading_group(const Arm& arm) {
  const Group* surprise = arm.spec.schedule.searched ? nullptr : surprising_group(arm);
  return surprise != nullptr || arm.groups.empty() ? surprise : &arm.groups.front();
}

/// All of it is masked. It is about the arm that shows the fault best, unless one is chosen. For a bug of
/// torch's, this runs collect_env.
Evidence gather(const Store& store, const Run& run, std::optional<int> chosen, Mask& mask,
                const FileChoice& choice = {});

/// The plain runs of the named cases, or of all, masked. Throws InputError for a name that has none.
History gather_history(const Store& store, const Strings& cases, double confidence);

}  // namespace crashrate
