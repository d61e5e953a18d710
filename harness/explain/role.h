#pragma once

#include <span>

#include "model/run.h"

namespace crashrate {

// What an ending means for the case that it is a trial of.

/// Matches of one kind are alternatives, and every kind that is named must hold. None select nothing.
bool selects(std::span<const Match> matches, const Ending& ending, const Strings& texts_seen);

/// Whether they select any of the trial's crashes.
bool selects(std::span<const Match> matches, const TrialRecord& trial);

/// It is the fault if any of its crashes is.
Role role_of(const TrialRecord& trial, const Case& spec);

/// A group of one for each of the trial's endings. `role` is the whole trial's.
std::vector<Group> groups_in(const TrialRecord& trial, Role role, const Case& spec);

}  // namespace crashrate
