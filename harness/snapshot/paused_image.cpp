#include "snapshot/paused_image.h"

#include "snapshot/python_frames.h"

namespace crashrate {
namespace {

/// A main thread that has ended before the others has no memory to read through.
pid_t living_thread_of(pid_t pid) {
  return os::proc::status(pid).state == 'Z' && !os::proc::threads(pid).empty() ? os::proc::threads(pid).back()
                                                                               : pid;
}

}  // namespace

PausedImage::PausedImage(pid_t pid) : LiveImage(pid, living_thread_of(pid)) {
  // It reads through this image, so every member must be there first.
  python_ = find_python(*this);
}

void PausedImage::copy(std::vector<os::PausedThread> threads) {
  // The frames further out are older, and are seldom gone by the time that they are read.
  constexpr std::size_t inner_part = 64 << 10;
  constexpr std::size_t red_zone = 128;
  threads_ = std::move(threads);
  for (const auto& thread : threads_) {
    const std::uint64_t start = thread.registers.sp() - red_zone;
    // libc keeps its record of a thread at the top of that thread's stack.
    stacks_[start] = LiveImage::read(start, std::min(inner_part, thread.registers.thread_pointer - start));
  }
  python_stacks_ = read_python_stacks(*this, python_);
}

std::string PausedImage::read(std::uint64_t address, std::size_t size) const {
  const auto stack = stacks_.lower_bound(address);
  if (stack == stacks_.end() || address - stack->first >= stack->second.size() ||
      size > stack->second.size() - (address - stack->first))
    return LiveImage::read(address, size);
  return stack->second.substr(address - stack->first, size);
}

}  // namespace crashrate
