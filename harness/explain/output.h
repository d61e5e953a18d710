#pragma once

#include <optional>
#include <string_view>

#include "model/run.h"
#include "model/snapshot.h"

// What a trial's output says of its end.
namespace crashrate {

inline constexpr std::string_view traceback_heading = "Traceback (most recent call last):";

/// What the C, C++ and Rust runtimes say as they abort. Any other last line is unrelated to a crash.
std::string abort_message(const Output& output);

/// The last exception, or else the last line: frameworks follow an exception with advice.
std::string failure_message(const Output& output);

/// The type of the exception that ended it, in Python or C++; empty if it names none.
std::string exception_in(const Output& output);

/// The last few lines of what a process wrote as it died, without faulthandler's report.
std::string last_words_in(const std::string& burst);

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

/// A sanitizer's first report of an error that is no signal.
struct SanitizerReport {
  std::string error;  ///< As in Ending::sanitizer.
  std::string message;
  std::vector<Frame> frames;
};

std::optional<SanitizerReport> find_sanitizer_report(const Output& output);

/// Reads the first error in compute-sanitizer's log, a kernel's failed assertion, or what the driver says as
/// it writes a GPU core dump. The kernel is empty if none of them names one.
Diagnosis read_kernel_report(std::string_view text);

/// At most `most` lines from `first` on.
std::string excerpt(const Strings& lines, std::size_t first, std::size_t most);

/// Reads valgrind's XML logs, which may be cut short, for the error that best explains damage to the heap: a
/// bad write or free before a bad read. The error is empty if there is none.
Diagnosis read_heap_report(const Strings& logs);

/// Whether a traceback with this first line has come through a program's outermost frame, as that of an
/// exception does that nothing caught.
bool is_outermost_frame(std::string_view line);

/// The stack that gdb, UCX or Open MPI printed of the thread that faulted, without the frames of a handler.
std::vector<Frame> native_stack_in(const std::string& report);

/// Adds what Python itself printed of the ending: faulthandler's stack of a crash, or the traceback of an
/// exception, and the test that pytest-xdist blames.
void add_python_report(const Output& output, Ending& ending);

/// The first report of a sticky error in some whole lines of output, by name, by number in CUDA's own words,
/// as a kernel's failed assertion, or as the exception of a GPU core dump.
std::optional<StickyError> find_sticky_error(std::string_view lines);

/// Every such report has one of these, in upper or lower case.
Strings sticky_error_hints();

/// Whether they report an uncorrectable error of the GPU's memory or links, which no program causes.
bool reports_hardware_error(std::string_view lines);

}  // namespace crashrate
