// Usage: victim MODE [ARGUMENT] [MODE [ARGUMENT]]...
// Each mode ends in its own bad way, by a real fault where there is one.

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>

#include "races.h"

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

int pong(int depth);
int ping(int depth) {
  return zero == 1 ? 0 : pong(depth + 1) + 1;
}
int pong(int depth) {
  return ping(depth + 1) + 1;
}

void handle_with(int signal, void (*handler)(int), int flags) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(signal, &action, nullptr);
}

/// Each is how some real framework's handler ends.
void install_handler(Text style) {
  const std::map<std::string, std::pair<void (*)(int), int>> handlers{
      {"raise", {[](int signal) { std::raise(signal); }, SA_RESETHAND | SA_NODEFER}},
      {"raise-later", {[](int signal) { std::raise(signal); }, SA_RESETHAND}},
      {"kill", {[](int signal) { kill(getpid(), signal); }, SA_RESETHAND}},
      {"return", {[](int) {}, SA_RESETHAND}},
      {"abort", {[](int) { std::abort(); }, 0}},
      {"fault", {[](int) { read_past_end_of_file(); }, 0}},
      {"exit-139", {[](int) { _exit(139); }, 0}},
      {"exit-1", {[](int) { _exit(1); }, 0}},
  };
  handle_with(SIGSEGV, handlers.at(style).first, handlers.at(style).second);
}

/// As a JVM or a garbage collector does.
void survive_a_fault(Text /*unused*/) {
  static sigjmp_buf safety;
  handle_with(SIGSEGV, [](int) { siglongjmp(safety, 1); }, SA_RESETHAND);
  if (sigsetjmp(safety, 1) == 0) *nowhere = 2;
}

void start_sleepers(Text count) {
  for (int i = 0; i < std::stoi(count); ++i) std::thread(sleep_for_ever).detach();
  wait_until_other_threads_sleep();
}

/// The child goes on with the next modes, and the parent ignores how it ends.
void fork_and_ignore(Text /*unused*/) {
  if (fork() == 0) return;
  wait(nullptr);
  _exit(0);
}

void* latest_library = nullptr;

void load(Text path, int scope) {
  latest_library = dlopen(path.c_str(), RTLD_NOW | scope);
  if (latest_library == nullptr) throw std::runtime_error(dlerror());
}

/// Runs a shell command in which ptrace is refused, as in a locked-down container.
void without_ptrace(Text command) {
  std::array<sock_filter, 4> rules{
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog filter{rules.size(), rules.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
    std::abort();
  execlp("sh", "sh", "-c", command.c_str(), nullptr);
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const std::map<std::string, void (*)(Text)> modes{
    {"overflow", [](Text) { zero = ping(0); }},
    {"call-null", [](Text) { reinterpret_cast<void (*)()>(nowhere)(); }},
    {"in-thread",
     [](Text) {
       // A creator that is still inside clone has no stack that can be unwound.
       std::thread([] {
         wait_until_other_threads_sleep();
         write_to_null();
       }).join();
     }},
    {"spin",
     [](Text) {
       while (zero == 0) {
       }
     }},
    {"stop", [](Text) { std::raise(SIGSTOP); }},
    {"handler", install_handler},
    {"survive", survive_a_fault},
    {"sleepers", start_sleepers},
    {"fork", fork_and_ignore},
    {"load", [](Text path) { load(path, RTLD_LOCAL); }},
    {"load-global", [](Text path) { load(path, RTLD_GLOBAL); }},
    {"call", [](Text name) { reinterpret_cast<void (*)()>(dlsym(latest_library, name.c_str()))(); }},
    {"without-ptrace", without_ptrace},
    {"outlive-static", [](Text milliseconds) { outlive_a_static(std::stoi(milliseconds)); }},
    {"lose-to-exit", [](Text) { fault_and_lose_to_exit(); }},
    {"segv", [](Text) { write_to_null(); }},
    {"bus", [](Text) { read_past_end_of_file(); }},
    // Dividing by zero does not trap on Arm.
    {"fpe", [](Text) { zero = getpid() / zero, std::raise(SIGFPE); }},
#ifdef __x86_64__
    {"ill", [](Text) { __builtin_trap(); }},
#else
    {"ill", [](Text) { asm volatile(".inst 0"); }},
#endif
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
  for (int next = 1; next < argc; ++next) {
    const auto mode = victim::modes.at(argv[next]);
    const bool has_argument = next + 1 < argc && !victim::modes.contains(argv[next + 1]);
    mode(has_argument ? argv[++next] : "");
  }
}
