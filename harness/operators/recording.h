#pragma once

#include "model/launch.h"
#include "operators/replay.h"

// Has a trial write down its torch operators, and reads which of them it died in.
namespace crashrate {

NAMED_ENUM(OperatorLevel,
           dispatch,  ///< Those that reach a kernel.
           function   ///< Those that the program calls, which may die before they get there.
)

/// Changes the launch so that its trial records into the folder. The inputs of the operator `with_values`
/// are saved too.
void record_operators(Launch& launch, const fs::path& folder, OperatorLevel level,
                      const std::string& with_values = "");

/// The operator that a trial died in.
struct Suspect {
  std::optional<OperatorCall> call;     ///< Nothing if it died between the operators of a backward step.
  std::optional<OperatorCall> forward;  ///< That made the step, in the backward pass.
  std::vector<OperatorCall> earlier;
  OperatorLevel level = OperatorLevel::dispatch;
  std::string exception;  ///< That it raised, and its message.
  std::string message;
  std::string values;  ///< How the paths of its saved values start. Each ends in the number of a storage.

  /// For a report: with the pass that it is in, and the line of its forward.
  [[nodiscard]] OperatorCall at_fault() const;
};

struct Recording {
  bool has_calls = false;
  bool uses_compile = false;
  std::optional<Suspect> suspect;
};

Recording read_recording(const fs::path& folder, OperatorLevel level, const Ending& ending);

/// The replays that are worth trying, the simplest first. None has real values.
std::vector<OperatorReplay> replays_of(const Suspect& suspect);
/// The suspect alone, with the values that were saved.
OperatorReplay replay_with_values(const Suspect& suspect);
/// What keeps a call from being written down; empty if nothing does.
std::string obstacle_in(const OperatorCall& call);

}  // namespace crashrate
