#pragma once

#include "environments/environment.h"
#include "model/run.h"
#include "workload/reducible.h"

namespace crashrate {

/// Where a workload is to run.
struct Host {
  Environment environment;
  PythonInfo python;   ///< Empty unless the workload uses Python's packages.
  Strings preload;     ///< The files that were found.
  int capability = 0;  ///< The lowest of its GPUs.
};

/// How a workload is started on one host.
struct Starter {
  std::function<Strings(const Notify&)> command;  ///< It first builds whatever the command needs.
  Variables built_with;
  Strings build_flags;  ///< As in ArmDetails.
};

/// How a maintainer runs a workload without crashrate.
struct ManualSteps {
  Strings command;
  std::string build;  ///< Lines for a shell.
};

/// One kind of thing that a user can give as a target. It knows how that is launched, cut into parts and
/// written down. A new kind is a file that derives from this, and a line in kind.cpp.
class WorkloadKind {
 public:
  virtual ~WorkloadKind() = default;

  /// The extensions of its sources, the usual one first. A kind with none overrides `takes`.
  [[nodiscard]] virtual Strings extensions() const { return {}; }
  [[nodiscard]] virtual bool takes(const Workload& work) const;
  /// If the case's command only runs a source of this kind, gives the case that source in its place.
  virtual void take_from_command(Case& /*spec*/) const {}
  /// These two throw InputError.
  virtual void check_source(const fs::path& /*file*/) const {}
  virtual void check_settings(const Case& /*spec*/) const {}

  /// Its text files, the main one first.
  [[nodiscard]] virtual std::vector<fs::path> sources(const Case& spec) const { return {spec.work.source}; }
  [[nodiscard]] virtual std::vector<Use> uses(const Case& spec) const {
    return spec.work.uses.value_or(std::vector<Use>{});
  }
  [[nodiscard]] virtual bool runs_python(const Case& spec) const = 0;
  [[nodiscard]] virtual bool is_compiled() const { return false; }
  /// Whether imports and preloads can be written into its source, so that the source runs by itself.
  [[nodiscard]] virtual bool takes_imports() const { return false; }
  /// Finds the tools that it needs, and builds nothing. Throws Unavailable.
  [[nodiscard]] virtual Starter starter(const Case& spec, const Host& host) const = 0;

  /// What `parts` cuts it into; nothing if it cannot be cut.
  [[nodiscard]] virtual std::optional<Unit> unit() const { return std::nullopt; }
  [[nodiscard]] virtual std::unique_ptr<Reducible> parts(const ReductionSite& /*site*/) const {
    return nullptr;
  }
  /// Whether a trial that failed in this way has still done all its work, and so could have shown a fault.
  [[nodiscard]] virtual bool has_run_through(const Ending& /*ending*/) const { return false; }

  /// The Python modules that it needs, besides those that its sources import.
  [[nodiscard]] virtual Strings modules(const Workload& work) const { return work.imports; }
  /// `work` is the arm's, with its source as a reader sees it from the folder that it runs in.
  [[nodiscard]] virtual ManualSteps by_hand(const Arm& arm, const Workload& work) const = 0;
};

const WorkloadKind& kind_of(const Workload& work);

/// How many sources are compiled side by side.
int compiles_at_once();

bool is_source(const fs::path& file);
/// ".cpp, .cu, .py or .ipynb".
std::string source_extensions();
/// Makes the file the case's workload. Throws InputError.
void set_source(Case& spec, const fs::path& file);
/// `-- python3 x.py ARGS` becomes `x.py -- ARGS`, which runs the same and can be cut into parts.
void take_source_from_command(Case& spec);

/// What the case's own placeholders stand for: its parameters, and {case_dir}.
Variables placeholders_of(const Case& spec);
/// The text with the case file's folder for {case_dir}. A ".." after it is taken at once, since a checkout or
/// a bundle may not have that folder.
std::string with_case_folder(std::string text, const Case& spec);

/// The text, with any {trial}, {seed} or {tmp} escaped that is only part of the name of one of the case's
/// paths.
std::string with_literal_paths(std::string text, const Case& spec);

/// The case's variables, with only a trial's own placeholders left in them.
Variables variables_of(const Case& spec);

/// What a source is given: its arguments and then its parameters, with `values` for their placeholders.
Strings arguments_of(const Workload& work, const Variables& values = {});
/// Whether pytest takes it for a module of tests, or of their fixtures.
bool is_test_module(const fs::path& file);

/// Whether the fence shows a reduced source at its `place`. Otherwise it runs where it lies.
bool runs_in_its_place(const Case& spec);
inline fs::path source_to_run(const Case& spec) {
  return runs_in_its_place(spec) ? spec.work.place : spec.work.source;
}

}  // namespace crashrate
