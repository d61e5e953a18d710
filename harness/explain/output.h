#pragma once

#include "model/run.h"

// What a trial's output says of its end.
namespace crashrate {

/// What the C, C++ and Rust runtimes say as they abort. Any other last line is unrelated to a crash.
std::string abort_message(const Output& output);

/// The last exception, or else the last line: frameworks follow an exception with advice.
std::string failure_message(const Output& output);

/// What of the ending's message tells its bug from others, without the numbers and names that vary. Empty if
/// its stack says more.
std::string gist_of(const Ending& ending);

/// How a sanitizer, Go or the JVM reports a fatal signal, before it exits with a code of its own.
struct SignalReport {
  int signal = 0;
  std::optional<std::uint64_t> address;
  bool stack_overflow = false;
  std::string message;
  std::vector<Frame> frames;
};

std::optional<SignalReport> find_signal_report(const Output& output);

/// Reads the first error in compute-sanitizer's log, a kernel's failed assertion, or what the driver says as
/// it writes a GPU core dump. The kernel is empty if none of them names one.
Diagnosis read_kernel_report(std::string_view text);

/// At most `most` lines from `first` on.
std::string excerpt(const Words& lines, std::size_t first, std::size_t most);

}  // namespace crashrate
