// Usage: mistakes NAME. Each makes one well-known mistake for real, or ends in a way that only looks like it.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <latch>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>

#include "races.h"

namespace mistakes {

// NOLINTBEGIN(clang-analyzer-*)
int* volatile nowhere = nullptr;
volatile std::size_t small_block = 2000;
std::mutex first;
std::mutex second;
std::atomic<bool> exiting = false;

void write_to_null() {
  *nowhere = 1;
}

[[noreturn]] void sleep_for_ever() {
  while (true) pause();
}

void once_exiting(void (*work)()) {
  while (!exiting) std::this_thread::yield();
  work();
}

void leave_thread(void (*work)()) {
  std::atexit([] {
    exiting = true;
    sleep_for_ever();
  });
  std::thread(once_exiting, work).detach();
}

void join_thread_at_exit() {
  static std::thread worker([] {
    while (!exiting) std::this_thread::yield();
    victim::wait_until_other_threads_sleep();
    write_to_null();
  });
  std::atexit([] {
    exiting = true;
    worker.join();
  });
}

void wait_for_thread_at_exit() {
  static std::promise<void> done;
  std::thread(once_exiting, [] { victim::wait_until_other_threads_sleep(), write_to_null(); }).detach();
  std::atexit([] {
    exiting = true;
    done.get_future().wait();
  });
}

void spoil_block(char* block) {
  for (std::size_t at = 0; at < small_block + 24; ++at) block[at] = 'x';
}

void free_innocently(void* block) {
  std::free(block);
}

void overrun_block() {
  auto* block = static_cast<char*>(std::malloc(small_block));
  void* next = std::malloc(small_block);
  spoil_block(block);
  free_innocently(block);
  free_innocently(next);
}

void free_twice() {
  void* volatile block = std::malloc(16);
  std::free(block);
  free_innocently(block);
}

void in_child(void (*work)()) {
  if (fork() == 0) work();
  wait(nullptr);
}

void take_first() {
  first.lock();
}

void start_holder() {
  static std::latch held(1);
  std::thread([] {
    take_first();
    held.count_down();
    sleep_for_ever();
  }).detach();
  held.wait();
}

void in_parallel() {
#pragma omp parallel num_threads(2)
  small_block = 1;
}

void in_critical_section(void (*work)()) {
#pragma omp critical
  work();
}

void relock_in_openmp() {
  in_critical_section([] { in_critical_section(write_to_null); });
}

void wait_for_pool_after_fork() {
  static std::promise<void> job;
  static std::promise<void> done;
  std::thread([] {
    job.get_future().wait();
    done.set_value();
  }).detach();
  victim::wait_until_other_threads_sleep();
  in_child([] {
    job.set_value();
    done.get_future().wait();
  });
}

void take_both(std::mutex* one, std::mutex* other) {
  static std::latch both(2);
  one->lock();
  both.arrive_and_wait();
  other->lock();
}

void cross_locks() {
  std::thread(take_both, &first, &second).detach();
  std::thread(take_both, &second, &first).detach();
  while (true) std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

int descend(int depth) {
  return depth < 0 ? 0 : descend(depth + 1) + 1;
}

volatile char* mapped_file(int& file) {
  file = open("mapped", O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, 1 << 20) != 0) std::abort();
  return static_cast<char*>(mmap(nullptr, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
}

void cut_file() {
  int file = 0;
  const volatile char* bytes = mapped_file(file);
  if (ftruncate(file, 100) == 0) small_block = bytes[getpagesize()] == 0 ? 0 : 1;
}

void fill_file() {
  int file = 0;
  volatile char* bytes = mapped_file(file);
  for (int at = 0; at < 1 << 20; at += 4096) bytes[at] = 1;
}

void free_twice_beside_thread() {
  static std::atomic<bool> spinning = false;
  std::thread([] {
    while (true) spinning = true;
  }).detach();
  while (!spinning) std::this_thread::yield();
  free_twice();
}

void drop_thread() {
  const std::thread running(sleep_for_ever);
}

void throw_error() {
  throw std::runtime_error("no such shape");
}

void drop_thread_in_handler() {
  try {
    throw_error();
  } catch (const std::exception&) {
    drop_thread();
  }
}

void throw_through_noexcept() noexcept {  // NOLINT(bugprone-exception-escape)
  [] {
    const std::scoped_lock released_by_unwinding(first);
    throw_error();
  }();
}

void say_and_abort(const char* words) {
  std::fputs(words, stderr);
  std::abort();
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const std::map<std::string, void (*)()> all{
    {"leave-thread", [] { leave_thread(write_to_null); }},
    {"abort-at-exit", [] { leave_thread(std::abort); }},
    {"fork-own-wait",
     [] {
       start_holder(), in_child([] {
         std::promise<void> never;
         never.get_future().wait();
       });
     }},
    {"free-wild", [] { free_innocently(nowhere + 0x48d0); }},
    {"join-thread-at-exit", join_thread_at_exit},
    {"wait-for-thread-at-exit", wait_for_thread_at_exit},
    {"free-twice-beside-thread", free_twice_beside_thread},
    {"fork-own-openmp-lock", [] { start_holder(), in_child(relock_in_openmp); }},
    {"fork-own-holder",
     [] { start_holder(), in_child([] { std::thread([] { second.lock(); }).join(), second.lock(); }); }},
    {"overrun", overrun_block},
    {"free-twice", free_twice},
    {"null-after-malloc", [] { nowhere = std::malloc(1) == nullptr ? nowhere : nullptr, write_to_null(); }},
    {"fork-openmp", [] { in_parallel(), in_child(in_parallel); }},
    {"fork-lock", [] { start_holder(), in_child(take_first); }},
    {"fork-pool", wait_for_pool_after_fork},
    {"fork-sleep", [] { in_parallel(), in_child(sleep_for_ever); }},
    {"fork-relock", [] { in_parallel(), in_child([] { take_first(), take_first(); }); }},
    {"cross-locks", cross_locks},
    {"sleeping-holder", [] { start_holder(), take_first(); }},
    {"recurse", [] { descend(0); }},
    {"null", write_to_null},
    {"cut-file", cut_file},
    {"fill-file", fill_file},
    {"raise-bus", [] { std::raise(SIGBUS); }},
#ifdef __x86_64__
    {"not-an-instruction", [] { asm volatile(".byte 6"); }},
    // Of AMD's 3DNow!, which no processor has had since 2012.
    {"old-instruction", [] { asm volatile("femms"); }},
#else
    {"not-an-instruction", [] { asm volatile(".inst 0"); }},
    // Of SME, which needs a mode that is off.
    {"old-instruction", [] { asm volatile(".inst 0x80800000"); }},
#endif
    {"trap", [] { __builtin_trap(); }},
    {"raise-ill", [] { std::raise(SIGILL); }},
    {"throw", throw_error},
    {"throw-through-noexcept", throw_through_noexcept},
    {"drop-thread", drop_thread},
    {"drop-thread-in-handler", drop_thread_in_handler},
    {"say-corrupted", [] { say_and_abort("corrupted input file\n"); }},
    {"say-assertion", [] { say_and_abort("a: pool_malloc.c:7: take: Assertion `size > 0' failed.\n"); }},
    {"say-what", [] { say_and_abort("  what():  an old message\n"); }},
    {"say-panic", [] { say_and_abort("thread 'main' panicked at a.rs:1:1:\nit was caught\n"); }},
};
// NOLINTEND(clang-analyzer-*)

}  // namespace mistakes

int main(int /*argc*/, char** argv) {
  mistakes::all.at(argv[1])();
}
