#pragma once

#include "base/text.h"

namespace crashrate {

/// Whether the program is known to use ptrace, as debuggers, compute-sanitizer and LeakSanitizer do. A
/// process can have only one tracer, so it breaks if it or its children are traced.
bool is_tracer(const fs::path& program);

/// Whether it could call ptrace. Many programs link that for a crash handler that never runs.
bool imports_ptrace(const fs::path& program);

/// Whether these variables put LeakSanitizer into any program.
bool preloads_tracer(const Variables& variables);

/// Whether the program changes its user or group, which the kernel does not do for a traced process.
bool is_privileged(const fs::path& program);

/// Whether it was built with ASan, TSan, UBSan or their kin.
bool has_sanitizer(const fs::path& program);

}  // namespace crashrate
