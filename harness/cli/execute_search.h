#pragma once

#include "cli/options.h"
#include "searches/any_search.h"

namespace crashrate {

/// Carries out a new search, presents it, and gives its exit code.
ExitCode execute_search(const Invocation& invocation, AnySearch search, std::optional<Seconds> budget);

/// The same for a run that the store may already hold part of. None of its finished trials is repeated.
ExitCode execute_search(const Invocation& invocation, AnySearch search, Store& store, Run run,
                        std::optional<Seconds> budget);

/// Carries out a search on this machine, and shows only its progress. Returns its run.
Run carry_out_unseen(const Invocation& invocation, Search& search, Store& store, Run run,
                     std::optional<Seconds> budget);

/// What to do about a run that is unfinished, inconclusive or clean. Empty for any other.
std::string next_step_text(const Invocation& invocation, const Search& search, const Run& run);

/// The arms with that name, variant or place from 1; all for an empty name. Throws InputError.
std::vector<int> arms_named(const Run& run, const std::string& name);

/// The cases that a command's targets stand for, with what follows its `--` as their arguments; or else that
/// as a command. Throws InputError.
std::vector<Case> chosen_cases(const Invocation& invocation, const Words& targets, bool all_variants = false);

}  // namespace crashrate
