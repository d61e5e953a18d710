#pragma once

#include "model/run.h"

namespace crashrate {

/// Reads valgrind's XML logs, which may be cut short, for the error that best explains damage to the heap: a
/// bad write or free before a bad read. The error is empty if there is none.
Diagnosis read_heap_report(const Words& logs);

}  // namespace crashrate
