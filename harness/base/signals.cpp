#include "base/signals.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <csignal>

#include "base/text.h"

namespace crashrate {

bool is_crash_signal(int signal) {
  constexpr std::array crashes{SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
  return contains(crashes, signal);
}

bool is_processor_fault(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL;
}

std::string signal_name(int signal) {
  // Linux's numbering. sigabbrev_np would need glibc 2.32, which many clusters lack.
  constexpr std::array spellings{"HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
                                 "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
                                 "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
                                 "XFSZ", "VTALRM", "PROF", "WINCH", "IO",   "PWR",  "SYS"};
  const bool known = signal >= 1 && signal <= std::ssize(spellings);
  return "SIG" + (known ? spellings.at(signal - 1) : std::to_string(signal));
}

std::optional<int> parse_signal(std::string_view text) {
  const std::string upper = boost::to_upper_copy(std::string(text));
  for (int signal = 1; signal < NSIG; ++signal) {
    const std::string name = signal_name(signal);
    if (upper == name || upper == name.substr(3) || upper == std::to_string(signal)) return signal;
  }
  return std::nullopt;
}

}  // namespace crashrate
