#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace crashrate {

/// Whether dying of this signal is a crash: SEGV, BUS, ABRT, FPE, ILL, TRAP or SYS.
bool is_crash_signal(int signal);

/// Whether the processor raises it for a bad instruction: SEGV, BUS, FPE or ILL.
bool is_processor_fault(int signal);

/// "SIGSEGV".
std::string signal_name(int signal);

/// Reads "SIGSEGV", "segv" or "11".
std::optional<int> parse_signal(std::string_view text);

}  // namespace crashrate
