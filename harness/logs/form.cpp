#include "logs/form.h"

#include <csignal>

namespace crashrate::logs {

LogEvent& add_event(const Passage& passage, EventKind kind, LogRecord& log) {
  return log.events.emplace_back(LogEvent{.kind = kind,
                                          .origin = passage.origin,
                                          .file = passage.file,
                                          .order = passage.order,
                                          .progress = passage.progress,
                                          .before = passage.before,
                                          .text = passage.text,
                                          .is_mixed = passage.is_mixed});
}

int signal_described(std::string_view text) {
  // strsignal would answer in this machine's language.
  for (const auto& [words, signal] : {std::pair("Segmentation fault", SIGSEGV),
                                      {"Aborted", SIGABRT},
                                      {"Bus error", SIGBUS},
                                      {"Floating point exception", SIGFPE},
                                      {"Floating-point exception", SIGFPE},
                                      {"Illegal instruction", SIGILL},
                                      {"Trace/breakpoint trap", SIGTRAP},
                                      {"Bad system call", SIGSYS},
                                      {"Killed", SIGKILL},
                                      {"Terminated", SIGTERM},
                                      {"Interrupt", SIGINT}}) {
    if (text.starts_with(words)) return signal;
  }
  return 0;
}

std::optional<std::int64_t> id_from(std::string_view digits) {
  constexpr std::size_t most_digits = 9;
  return digits.size() > most_digits ? std::nullopt : to_integer(digits);
}

ExitStatus status_from(const std::string& code) {
  constexpr int most = 255;
  const auto number = to_integer(code);
  if (!number || *number > most || *number <= -NSIG) return {};
  return *number < 0 ? ExitStatus{.signal = static_cast<int>(-*number)}
                     : ExitStatus{static_cast<int>(*number)};
}

}  // namespace crashrate::logs
