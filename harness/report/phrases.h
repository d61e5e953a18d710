#pragma once

#include <string>
#include <vector>

#include "model/fence.h"
#include "report/conditions.h"
#include "report/estimate.h"

// The words for results, shared by every kind of report. They hold no markup.
namespace crashrate {

/// "crashed with SIGSEGV", "failed with exit code 1".
std::string describe(const Ending& ending, const Conditions& conditions);

/// "3 of 30 trials (10.0%, 95% interval 2.1% to 26.5%)".
std::string describe(const Estimate& estimate, double confidence);

/// The arm's result in a sentence or two. A clean one always carries its bound.
std::string headline(const Arm& arm, double confidence);

/// The headline, after what its gate or its case makes of that.
std::string status_sentence(const Arm& arm, double confidence);

/// What a reader must know before acting on the headline.
Strings caveats(const Arm& arm);

/// Its path, its package, and its version unless one of those shows it.
std::string describe(const Library& library);

std::string describe(const Diagnosis& diagnosis);

/// "commit 1a2b3c4d5e", and whether it had changes.
std::string describe(const Revision& revision);

/// When the arm's case began to fail, and the command that takes it from there. None if it never passed.
Strings onset_sentences(const Arm& arm);

/// Where the trial stood that was cut short. None if there is no such trial.
Strings cut_sentences(const Arm& arm);

/// How most of the trials ended that neither passed nor were the fault; empty if there are none.
std::string other_ending(const Arm& arm);

/// Why the arm has no trials.
std::string skip_reason(const Arm& arm);

/// What the fence refused, and the flags that would allow it. None if it refused nothing.
Strings refusal_sentences(const std::vector<Refusal>& refusals);

/// A phrase for each kind of refusal, with no full stop.
Strings refusal_phrases(const std::vector<Refusal>& refusals);

}  // namespace crashrate
