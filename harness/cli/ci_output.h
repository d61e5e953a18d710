#pragma once

#include "cli/options.h"
#include "report/history.h"
#include "store/store.h"

namespace crashrate {

void declare_summary_flag(Flags& flags, CiFiles& files);
/// That one, `--junit` and `--bundles`.
void declare_ci_flags(Flags& flags, CiFiles& files);

/// These write the files that were asked for, and under GitHub Actions its summary and annotations.
void write_for_ci(const Invocation& invocation, const Store& store, const Run& run, bool no_skips);
void write_for_ci(const Invocation& invocation, const History& history);

}  // namespace crashrate
