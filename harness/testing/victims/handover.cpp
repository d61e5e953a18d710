// Usage: handover MODE. Threads hand work to each other: rightly, or in a model of a rare bug.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "races.h"

namespace handover {

std::mutex lock;
std::condition_variable changed;  // NOLINT(bugprone-throwing-static-initialization)

struct Log {
  std::atomic<int*> lines{new int(0)};
  ~Log() { lines = nullptr; }
};

/// The worker says that it is done, and only then writes to a static. The main thread takes far longer to
/// exit.
void finish_late(bool* done) {
  static const Log log;
  victim::wait_until_other_threads_sleep();
  {
    const std::scoped_lock guard(lock);
    *done = true;
    changed.notify_one();
  }
  ++*log.lines.load();
}

int leave_worker() {
  static bool done = false;
  std::thread(finish_late, &done).detach();
  std::unique_lock guard(lock);
  changed.wait(guard, [] { return done; });
  guard.unlock();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return 0;
}

int sum_through_queue() {
  constexpr int items = 100;
  std::deque<std::unique_ptr<int>> queue;
  const auto produce = [&] {
    for (int item = 0; item < items; ++item) {
      const std::scoped_lock guard(lock);
      queue.push_back(std::make_unique<int>(item));
      changed.notify_all();
    }
  };
  const std::jthread one(produce);
  auto other = std::async(std::launch::async, produce);
  int sum = 0;
  for (int taken = 0; taken < 2 * items; ++taken) {
    std::unique_lock guard(lock);
    changed.wait(guard, [&] { return !queue.empty(); });
    sum += *queue.front();
    queue.pop_front();
  }
  other.get();
  return sum == items * (items - 1) ? 0 : 1;
}

int sum_in_both_processes() {
  int status = sum_through_queue();
  if (status != 0 || fork() == 0) return status + sum_through_queue();
  wait(&status);
  return status == 0 ? 0 : 1;
}

/// The main thread never blocks, so a worker that is held sleeps hundreds of times. Fails if it was held.
int spin_for_worker() {
  std::atomic<long> sleeps = -1;
  const std::jthread worker([&] {
    for (int round = 0; round < 20000; ++round) changed.notify_one();
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    sleeps = usage.ru_nvcsw;
  });
  while (sleeps < 0) std::this_thread::yield();
  return sleeps < 20 ? 0 : 1;
}

void lock_nothing(std::mutex* nothing) {
  victim::wait_until_other_threads_sleep();
  nothing->lock();
}

}  // namespace handover

int main(int /*argc*/, char** argv) {
  const std::string mode = argv[1];
  if (mode == "leave-worker") return handover::leave_worker();
  if (mode == "spin") return handover::spin_for_worker();
  if (mode == "lock-nothing") std::thread(handover::lock_nothing, nullptr).join();
  return handover::sum_in_both_processes();
}
