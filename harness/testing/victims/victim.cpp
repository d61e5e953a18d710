// Usage: victim MODE [ARGUMENT]. Each mode ends in its own bad way, by a real fault where there is one.

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>

namespace victim {

using Text = const std::string&;

int* volatile nowhere = nullptr;
volatile int zero = 0;

void write_to_null() {
  *nowhere = 1;
}

void read_past_end_of_file() {
  const auto* page =
      static_cast<volatile char*>(mmap(nullptr, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0));
  zero = page[0] == 0 ? 0 : 1;
}

[[noreturn]] void sleep_for_ever() {
  while (true) pause();
}

/// Leaves a grandchild in a session of its own, which ignores SIGTERM and holds the output open.
void leave_daemon(Text pid_file) {
  int ready[2];  // NOLINT(*-avoid-c-arrays)
  char byte = 0;
  if (pipe(ready) != 0) std::abort();
  if (fork() == 0) {
    setsid();
    if (fork() != 0) _exit(0);
    std::signal(SIGTERM, SIG_IGN);
    std::ofstream(pid_file, std::ios::app) << getpid() << '\n';
    if (write(ready[1], &byte, 1) == 1) sleep_for_ever();
  }
  if (read(ready[0], &byte, 1) != 1) std::abort();
}

const std::map<std::string, void (*)(Text)> modes{
    {"segv", [](Text) { write_to_null(); }},
    {"bus", [](Text) { read_past_end_of_file(); }},
    {"fpe", [](Text) { zero = getpid() / zero; }},
    {"ill", [](Text) { __builtin_trap(); }},
    {"throw", [](Text message) { throw std::runtime_error(message); }},
    {"hang", [](Text) { sleep_for_ever(); }},
    {"every",
     [](Text period) {
       if (std::stoi(std::getenv("CRASHRATE_TRIAL")) % std::stoi(period) == 0) write_to_null();
     }},
    {"segv-at-exit", [](Text) { std::atexit(write_to_null); }},
    {"handled",
     [](Text) {
       std::signal(SIGSEGV, [](int) { _exit(0); });
       write_to_null();
     }},
    {"daemon", leave_daemon},
    {"daemon-and-hang",
     [](Text pid_file) {
       std::signal(SIGTERM, SIG_IGN);
       leave_daemon(pid_file);
       sleep_for_ever();
     }},
};

}  // namespace victim

int main(int argc, char** argv) {
  victim::modes.at(argc > 1 ? argv[1] : "")(argc > 2 ? argv[2] : "");
}
