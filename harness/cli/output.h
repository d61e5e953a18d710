#pragma once

#include <string_view>

#include "cli/options.h"
#include "privacy/mask.h"
#include "report/history.h"
#include "report/json.h"
#include "store/store.h"

// The only ways out to the user. Each makes its text safe for a terminal.
namespace crashrate {

bool under_github_actions();

/// Text that neither a terminal nor a CI runner obeys.
std::string harmless(std::string_view text);

/// A line on standard error, under the program's name.
void say(std::string_view message);

/// Text on standard output, or on standard error if `--json -` has taken that.
void print(const Invocation& invocation, std::string_view text);

/// Throws if any of that was lost, as on a full disk. A reader that has left, such as `head`, is no loss.
void require_printed();

/// Under GitHub Actions, passes workflow commands to the runner. No other output can.
void annotate(const Invocation& invocation, std::string_view commands);

/// Shows what is about to be run. Throws InputError unless the user agrees.
void require_consent(const Invocation& invocation, std::string_view plan);

/// Shows what is about to be done, and whether the user agrees, by --yes or by a reply.
bool confirm(const Invocation& invocation, std::string_view plan);

/// A command's result, as text and, if it was asked for, as JSON.
void present(const Invocation& invocation, std::string_view text, const Json& fields);

/// Presents a stored run. For a file, `fields` gets the run without its secrets, and a mask for whatever
/// else it adds. For standard output, which is the user's own, it gets the run as it is and no mask.
using JsonOfRun = std::function<Json(const Run&, Mask*)>;
void present(const Invocation& invocation, std::string_view text, const Store& store, const Run& run,
             const JsonOfRun& fields);

void declare_summary_flag(Flags& flags, CiFiles& files);
/// Declares `--summary`, `--junit` and `--bundles`.
void declare_ci_flags(Flags& flags, CiFiles& files);

/// These write the files that were asked for, and under GitHub Actions its summary and annotations.
void write_for_ci(const Invocation& invocation, const Store& store, const Run& run, bool no_skips);
void write_for_ci(const Invocation& invocation, const History& history);

}  // namespace crashrate
