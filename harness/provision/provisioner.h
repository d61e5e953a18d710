#pragma once

#include <map>

#include "model/conditions.h"
#include "model/gpu.h"
#include "model/launch.h"
#include "provision/compile.h"

namespace crashrate {

struct Prepared {
  Launch launch;
  Conditions conditions;
  Words notes;  ///< What its trials will not be able to show, as sentences.
};

/// Turns cases into something that can be started. It remembers what it has learnt of the machine.
class Provisioner {
 public:
  explicit Provisioner(Notify notify) : notify_(std::move(notify)) {}

  /// Activates, compiles and checks all that the case's trials need, so that none of it happens while they
  /// run. Throws Unavailable if this machine cannot run the case, and InputError if no machine could.
  Prepared prepare(const Case& spec);

  /// Throws as `prepare` would, as far as can be told without building anything.
  void check(const Case& spec);

 private:
  /// What was found for a case.
  struct Survey {
    Environment environment;
    GpuInventory inventory;
    Words preload;
    std::optional<Compiler> compiler;
    Sdk sdk;
  };

  Survey survey(const Case& spec);
  [[nodiscard]] Words source_command(const Case& spec, const Survey& found) const;

  [[nodiscard]] std::string obstacle_to_tracing(const Launch& launch);

  Notify notify_;
  std::optional<std::string> trace_refusal_;  ///< Empty if ptrace works; nothing until that has been tried.
  std::map<std::filesystem::path, Environment> environments_;
  std::map<Variables, GpuInventory> inventories_;
  std::map<std::pair<std::vector<Use>, Variables>, Sdk> sdks_;
};

}  // namespace crashrate
