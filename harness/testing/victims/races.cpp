#include "races.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <thread>

namespace victim {
namespace {

void wait_for_status(pid_t tid, const std::string& line) {
  for (std::string status; status.find(line) == std::string::npos; std::this_thread::yield()) {
    std::getline(std::ifstream("/proc/" + std::to_string(tid) + "/status"), status, '\0');
  }
}

struct Registry {
  std::atomic<int*> counter{new int(0)};
  ~Registry() { counter = nullptr; }
};

}  // namespace

void count_for_ever(const Registry* registry) {
  while (true) ++*registry->counter.load();
}

void fault_when_told(const std::atomic<int*>* target, std::atomic<pid_t>* id) {
  *id = gettid();
  while (true) ++*target->load();
}

void wait_until_other_threads_sleep() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const pid_t tid = std::stoi(task.path().filename());
    if (tid != gettid()) wait_for_status(tid, "State:\tS");
  }
}

void outlive_a_static(int main_returns_after_ms) {
  static const Registry registry;
  std::thread(count_for_ever, &registry).detach();
  std::this_thread::sleep_for(std::chrono::milliseconds(main_returns_after_ms));
}

void fault_and_lose_to_exit() {
  const pid_t tracer = getppid();
  const pid_t self = getpid();
  int counter = 0;
  std::atomic<int*> target = &counter;
  std::atomic<pid_t> faulting = 0;
  std::thread(fault_when_told, &target, &faulting).detach();
  while (faulting == 0) std::this_thread::yield();

  const pid_t helper = fork();
  if (helper == 0) {
    prctl(PR_SET_NAME, "ready");
    wait_for_status(tracer, "State:\tT");
    wait_for_status(self, "State:\tt");
    kill(tracer, SIGCONT);
    pause();
  }
  wait_for_status(helper, "Name:\tready");
  wait_for_status(tracer, "ShdPnd:\t0000000000000000");
  wait_for_status(tracer, "State:\tS");
  kill(tracer, SIGSTOP);
  wait_for_status(tracer, "State:\tT");
  target = nullptr;
  wait_for_status(faulting, "State:\tt");
  // The kernel sends the SIGCHLD just after the thread's state has changed.
  wait_for_status(tracer, "ShdPnd:\t0000000000010000");
  _exit(0);
}

}  // namespace victim
