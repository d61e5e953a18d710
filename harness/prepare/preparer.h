#pragma once

#include <map>

#include "environments/environment_cache.h"
#include "inspect/gpu.h"
#include "model/conditions.h"
#include "model/launch.h"
#include "model/machine.h"
#include "model/run.h"
#include "workload/kind.h"

namespace crashrate {

struct Prepared {
  Launch launch;
  Conditions conditions;
  ArmDetails details;          ///< What is known before any trial.
  std::shared_ptr<void> hold;  ///< Keeps its environment in the cache.
};

/// What the case asks to have installed; nothing if it uses an existing environment. Throws InputError.
std::optional<Requirements> requirements_of(const Case& spec);

/// Turns cases into something that can be started. It remembers what it has learnt of the machine.
class Preparer {
 public:
  /// Describes the machine that trials with these variables will run on.
  using Surveyor = std::function<Machine(const Variables&)>;

  explicit Preparer(Dialogue dialogue, Surveyor surveyor = survey_machine)
      : dialogue_(std::move(dialogue)), surveyor_(std::move(surveyor)) {}

  /// Activates, compiles and checks all that the case's trials need, so that none of it happens while they
  /// run. Throws Unavailable if this machine cannot run the case, and InputError if no machine could.
  Prepared prepare(const Case& spec);

  /// Compiles the cases' C++ repros side by side, so that `prepare` finds them built. Errors are left to
  /// that.
  void compile_ahead(const std::vector<Case>& cases);

  /// Throws as `prepare` would, as far as can be told without building anything. Returns whether it would
  /// have to install an environment.
  bool check(const Case& spec);

  /// The case's environment, built if need be, with those of the case's variables that are the same in every
  /// trial.
  std::pair<Environment, std::shared_ptr<void>> environment_for(const Case& spec);

 private:
  /// What was found for a case.
  struct Survey {
    Host host;
    std::shared_ptr<void> hold;
    Environment owner;  ///< The one whose packages it uses.
    Machine machine;
    Starter starter;
  };

  const PythonInfo& python_in(const Environment& environment);
  void build_once(const Case& spec, const Environment& environment);
  Prepared prepare_in_place(const Case& spec);
  Survey survey(const Case& spec);
  const Machine& machine_for(const Case& spec, const Variables& variables);

  Dialogue dialogue_;
  Surveyor surveyor_;
  std::map<fs::path, Environment> environments_;
  std::map<Variables, Machine> machines_;
  std::map<std::pair<fs::path, Variables>, PythonInfo> pythons_;
  std::map<std::pair<fs::path, std::string>, std::string>
      builds_;  ///< By folder and command, why each failed, if it did.
};

}  // namespace crashrate
