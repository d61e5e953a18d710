#include "races.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <memory>
#include <string>
#include <thread>

namespace victim {
namespace {

/// It is opened beforehand, since a traced program can open nothing while its tracer is stopped.
class Status {
 public:
  explicit Status(pid_t tid) : file_(open(("/proc/" + std::to_string(tid) + "/status").c_str(), O_RDONLY)) {}
  Status(const Status&) = delete;
  Status& operator=(const Status&) = delete;
  ~Status() { close(file_); }

  void wait_for(const std::string& line) const {
    for (std::string text(8192, '\0'); text.find(line) == std::string::npos; std::this_thread::yield())
      std::ignore = pread(file_, text.data(), text.size(), 0);
  }

 private:
  int file_;
};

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
    if (tid != gettid()) Status(tid).wait_for("State:\tS");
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

  const Status of_tracer(tracer);
  const Status of_self(self);
  const Status of_faulting(faulting);
  const pid_t helper = fork();
  if (helper == 0) {
    prctl(PR_SET_NAME, "ready");
    of_tracer.wait_for("State:\tT");
    of_self.wait_for("State:\tt");
    kill(tracer, SIGCONT);
    pause();
  }
  Status(helper).wait_for("Name:\tready");
  of_tracer.wait_for("ShdPnd:\t0000000000000000");
  of_tracer.wait_for("State:\tS");
  kill(tracer, SIGSTOP);
  of_tracer.wait_for("State:\tT");
  target = nullptr;
  of_faulting.wait_for("State:\tt");
  // The kernel sends the SIGCHLD just after the thread's state has changed.
  of_tracer.wait_for("ShdPnd:\t0000000000010000");
  _exit(0);
}

}  // namespace victim
