#pragma once

#include <string>

#include "base/time.h"
#include "model/library.h"
#include "model/packages.h"

namespace crashrate {

inline constexpr int automatic_jobs = 0;

/// How reports show one condition.
struct Shown {
  std::string_view label;      ///< In lists. Empty if it is not listed.
  std::string_view phrase;     ///< In a sentence, with {} for its value. Empty if sentences leave it out.
  std::string_view otherwise;  ///< The phrase for when it is off or empty.
  bool in_summary = true;      ///< Whether the line under each result has the phrase.
  bool splits_history = true;  ///< Whether the phrase is among the settings that name a series of runs.
};

// The flags that change how a trial runs. One entry gives the flag, the case key, the stored field, the JSON
// field and the words in reports. The value reaches a supervisor in `Launch::options`, and a bundle's replay.
//
// OPTION(type, key, default, its parser in cases/settings.cpp, flag, value's name, help, the fields of Shown)
// clang-format off
#define CRASHRATE_TRIAL_OPTIONS(OPTION) \
  OPTION(int, jobs, 1, parse_jobs, "-j,--jobs", "N|auto", \
         "Trials at once (1). This can move a rate, so it is recorded", "at a time", "{} at a time") \
  OPTION(bool, trace, true, on_or_off, "--trace", "on|off", \
         "With off, there are no stacks, and crashes in child processes are not detected (on)", \
         "traced", "traced", "not traced") \
  OPTION(Seconds, timeout, 600, parse_duration, "--timeout", "TIME", \
         "End a trial as hung after this long (10m)", .label = "timeout", .phrase = "timeout {}", .in_summary = false) \
  OPTION(bool, root_only, false, on_or_off, "--root-only", "", \
         "Do not count a crash in a child process, unless the first process reports it", "root only", "root only") \
  OPTION(bool, fast_start, false, on_or_off, "--fast-start", "", \
         "Make CUDA start faster. This can move a rate, so it is recorded", "fast start", "fast start") \
  OPTION(bool, gpu_dump, false, on_or_off, "--gpu-dump", "", \
         "Have the driver name a faulting kernel as it faults", "GPU dumps", "GPU dumps on") \
  OPTION(std::string, check_output, "", parse_pattern, "--check-output", "REGEX", \
         "A trial is wrong if its lines that match differ from those of most plain trials", "checked output", "checking lines with {}") \
  OPTION(bool, check_nan, false, on_or_off, "--check-nan", "", \
         "A trial is wrong if a torch operator makes a NaN that matters", "NaNs checked", "checking for NaNs") \
  OPTION(std::string, provoke, "", parse_recipe, "--provoke", "RECIPE|auto|mix", \
         "Delay threads or streams so that a rare fault shows sooner; auto searches for a recipe first", "provoked with", "provoked with {}")

// The other conditions, which follow from the case and the machine. CONDITION(type, key, the fields of Shown)
#define CRASHRATE_FOUND_CONDITIONS(CONDITION) \
  CONDITION(int, gpus_spread_over, "spread over", "over {} GPUs") \
  CONDITION(bool, slurm, "Slurm", "on Slurm") \
  CONDITION(bool, warm, "warm starts", "started warm") \
  CONDITION(std::string, fence, "fence", "fenced by {}") /* Its kind. */ \
  CONDITION(std::string, gpu, .label = "GPU", .phrase = "{}", .otherwise = "no GPU", .splits_history = false) \
  CONDITION(int, gpus, "GPUs") \
  CONDITION(std::string, driver, .label = "driver", .phrase = "driver {}", .splits_history = false) \
  CONDITION(int, driver_cuda, "") /* As in GpuInventory. */ \
  CONDITION(std::string, architecture, "architecture") /* As in os/processor.h. */ \
  CONDITION(std::string, cpu, "CPU") \
  CONDITION(int, cpus, "CPUs") \
  CONDITION(double, load, "load at start") /* Not part of the id. */ \
  CONDITION(std::string, kernel, "kernel") \
  CONDITION(std::string, environment, "environment") /* Its prefix. */ \
  CONDITION(std::string, workload, "the case's source") /* A hash. */ \
  CONDITION(Variables, built_with, "built with") \
  CONDITION(UserParams, params, "parameter") \
  CONDITION(UserCommand, arguments, "argument") \
  CONDITION(std::string, input, "standard input") /* A hash. */ \
  CONDITION(UserVariables, variables, "variable") /* Also some inherited. */ \
  CONDITION(Strings, preload, "preload") /* The files that were found. */ \
  CONDITION(Strings, imports, "import") \
  CONDITION(Strings, counting, "counts") /* --match, --reached */
// clang-format on

struct TrialOptions {
#define MEMBER(Type, key, initial, ...) Type key{initial};
  CRASHRATE_TRIAL_OPTIONS(MEMBER)  // NOLINT(readability-redundant-string-init)
#undef MEMBER
};

/// What a rate was measured under. Results under different conditions are never pooled.
struct Conditions {
  /// As they took effect: `jobs` is a number, and `trace` is off where tracing was refused.
  TrialOptions options{.trace = false, .timeout = {}};
#define MEMBER(Type, key, ...) Type key{};
  CRASHRATE_FOUND_CONDITIONS(MEMBER)  // NOLINT(readability-redundant-member-init)
#undef MEMBER
  std::vector<Package> packages;   ///< If the workload is Python or uses torch, or names an environment.
  std::vector<Library> libraries;  ///< All that any traced trial had mapped, by path.
};

/// Calls visit(key, value, shown) for each condition other than the packages and libraries.
void for_each_condition(auto& conditions, auto visit){
#define OPTION(Type, key, initial, parser, flag, value_name, help, ...) \
  visit(#key, conditions.options.key, Shown{__VA_ARGS__});
#define CONDITION(Type, key, ...) visit(#key, conditions.key, Shown{__VA_ARGS__});
    CRASHRATE_TRIAL_OPTIONS(OPTION) CRASHRATE_FOUND_CONDITIONS(CONDITION)
#undef OPTION
#undef CONDITION
}

std::string id_of(const Conditions& conditions);

/// Whether an inherited variable is among the conditions. It is an allow-list, so that no secret in the
/// caller's environment reaches the store.
bool is_recorded_variable(const std::string& name);

/// The keys of the conditions that differ, among those that are known before any trial. A variable is named.
Strings differing_settings(const Conditions& a, Conditions b);

}  // namespace crashrate
