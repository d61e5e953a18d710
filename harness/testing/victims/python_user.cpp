// A library for ctypes that calls Python at bad times, as an extension's threads and destructors do.

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <thread>

#include "races.h"

extern "C" int PyGILState_Ensure();             // NOLINT(readability-identifier-naming)
extern "C" void PyGILState_Release(int state);  // NOLINT(readability-identifier-naming)

namespace {

int* volatile nowhere = nullptr;
std::atomic<bool> exiting = false;
std::atomic<bool> held = false;
std::mutex own_lock;

void release_object() noexcept {
  PyGILState_Ensure();
}

/// Takes the GIL back within a guard, as a thread does that had let go of it for a system call.
void return_to_guard() {
  const std::shared_ptr<void> guard(nullptr, [](void* /*nothing*/) { PyGILState_Release(0); });
  PyGILState_Ensure();
}

void write_to_null() {
  *nowhere = 1;
}

void after_exit_begins(void (*work)()) {
  std::atexit([] {
    exiting = true;
    sleep(5);
  });
  std::thread([work] {
    while (!exiting) std::this_thread::yield();
    work();
  }).detach();
}

}  // namespace

extern "C" {

void take_gil_late() {
  after_exit_begins(release_object);
}

void release_gil_late() {
  after_exit_begins(return_to_guard);
}

void release_gil_not_taken() {
  std::thread(PyGILState_Release, 0).join();
}

void fault_late() {
  after_exit_begins(write_to_null);
}

void fault_once_main_sleeps() {
  std::thread([] { victim::wait_until_other_threads_sleep(), write_to_null(); }).detach();
}

void call_python_in_destructor() {
  std::atexit(release_object);
}

void fault_in_destructor() {
  std::atexit(write_to_null);
}

/// To be called with the GIL.
void cross_lock_and_gil() {
  std::thread([] {
    own_lock.lock();
    held = true;
    release_object();
  }).detach();
  while (!held) std::this_thread::yield();
  own_lock.lock();
}
}
