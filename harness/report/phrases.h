#pragma once

#include <string>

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
Words caveats(const Arm& arm);

/// Its path, its package, and its version unless one of those shows it.
std::string describe(const Library& library);

std::string describe(const Diagnosis& diagnosis);

/// How most of the trials ended that neither passed nor were the fault; empty if there are none.
std::string other_ending(const Arm& arm);

/// Why the arm has no trials.
std::string skip_reason(const Arm& arm);

}  // namespace crashrate
