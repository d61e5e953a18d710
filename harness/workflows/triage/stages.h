#pragma once

#include <string>

#include "workflows/triage/triage.h"

namespace crashrate {

/// Carries out a triage's stages. Each takes at most a share of the time that is left, so that none starves
/// the rest.
class TriageStages {
 public:
  TriageStages(Triage& triage, Campaign& campaign)
      : triage_(triage), answer_(triage.answer), campaign_(campaign) {}

  Stage carry_out(StageName name);
  /// The best report so far, not verified. It does nothing until there is a fault.
  void write_report();

  /// Runs the search as the stage `name`, for at most `budget`.
  Run run_stage(Search& search, const std::string& name, Seconds budget);
  [[nodiscard]] Arm arm_at(const ArmAddress& address) const;
  [[nodiscard]] Seconds time_left() const;

 private:
  Stage measure();
  Stage follow_exception(const Ending& ending);
  Stage provoke();
  std::optional<Stage> pin_seeds(const Arm& plain);
  /// Nothing if the fault is in no torch operator, or does not show with that alone.
  std::optional<Stage> reduce_to_operator();
  Stage reduce();
  Stage diagnose();
  Stage bisect();
  Stage bisect_commits(const Arm& best);
  Identifier exception_at(const std::string& commit);
  Stage report();

  /// The best case so far, looking for its own bug.
  [[nodiscard]] Case best_case() const;
  [[nodiscard]] bool is_device_fault() const;
  std::string try_without_delays();

  Triage& triage_;
  TriageAnswer& answer_;
  Campaign& campaign_;
};

/// Finds whether the newest release of the suspected package has the arm's bug, and since or until which one.
/// `answer` gets what that shows. `sources` are the workload's files.
Stage search_releases(TriageStages& stages, const Arm& arm, const std::vector<Source>& sources,
                      TriageAnswer& answer);

}  // namespace crashrate
