#pragma once

#include "workload/kind.h"

namespace crashrate {

/// Any command. A kind for one family of commands derives from this.
class CommandKind : public WorkloadKind {
 public:
  bool takes(const Workload& /*work*/) const override { return true; }
  void check_settings(const Case& spec) const override;
  std::vector<fs::path> sources(const Case& spec) const override;
  bool runs_python(const Case& spec) const override;
  Starter starter(const Case& spec, const Host& host) const override;
  Strings modules(const Workload& work) const override;
  ManualSteps by_hand(const Arm& /*arm*/, const Workload& work) const override { return {work.command}; }
};

/// The case's command with its placeholders filled in, and paths beside its file made absolute. Throws
/// InputError.
Strings plain_command(const Case& spec);

}  // namespace crashrate
