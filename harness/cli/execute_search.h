#pragma once

#include "cli/options.h"
#include "searches/search.h"

namespace crashrate {

/// Carries out a new search, presents it, and gives its exit code.
ExitCode execute_search(const Invocation& invocation, Search& search, std::optional<Seconds> budget);

/// Takes a run to its end and presents it. No trial that the store already holds is repeated.
ExitCode execute_search(const Invocation& invocation, Search& search, Store& store, Run run,
                        std::optional<Seconds> budget);

/// What to do about a run that is unfinished, inconclusive or clean. Empty for any other.
std::string next_step_text(const Invocation& invocation, const Search& search, const Run& run);

/// The arms with that name, variant or place from 1; all for an empty name. Throws InputError.
std::vector<int> arms_named(const Run& run, const std::string& name);

/// The cases that a command's targets stand for, with what follows its `--` as their arguments; or else that
/// as a command. Throws InputError.
std::vector<Case> chosen_cases(const Invocation& invocation, const Strings& targets,
                               bool all_variants = false);

/// The one case that the targets stand for, with the flags applied. Throws InputError, which names `verb`.
std::vector<Case> one_case(const Invocation& invocation, const Strings& targets, const CaseFlags& flags,
                           std::string_view verb);

/// For a command that is to use the same store.
Strings store_flag(const Invocation& invocation);

}  // namespace crashrate
