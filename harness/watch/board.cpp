#include "watch/board.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "os/files.h"
#include "supervise/capture.h"

namespace crashrate {

Board::Board(const fs::path& file) : file_(file) {
  const os::Fd opened(open(file.c_str(), O_RDWR | O_CLOEXEC), "open " + file.string());
  if (os::size_of_file(file) != sizeof(WatchBoard)) throw Error("{} is of another release", file.string());
  void* mapped = mmap(nullptr, sizeof(WatchBoard), PROT_READ | PROT_WRITE, MAP_SHARED, opened.get(), 0);
  if (mapped == MAP_FAILED) os::throw_errno("map " + file.string());
  shared_.reset(static_cast<WatchBoard*>(mapped), [](WatchBoard* all) { munmap(all, sizeof *all); });
}

Board Board::create(const fs::path& file) {
  // A hole would kill the job when the disk is full.
  os::write_file(file, std::string(sizeof(WatchBoard), '\0'));
  Board board(fs::canonical(file));
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    if (struct stat info{}; fstat(descriptor, &info) == 0)
      board->outputs[descriptor - STDOUT_FILENO] = {info.st_dev, info.st_ino};
  }
  return board;
}

void Board::ring() const {
  ++std::atomic_ref(shared_->bell);
  syscall(SYS_futex, &shared_->bell, FUTEX_WAKE, 1);
}

void Board::wait(std::uint32_t bell, Seconds timeout) const {
  const auto nanoseconds = std::chrono::duration_cast<std::chrono::nanoseconds>(timeout).count();
  const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  syscall(SYS_futex, &shared_->bell, FUTEX_WAIT, bell, &limit);
}

std::string Board::output_since(std::uint64_t start) const {
  const std::uint64_t end = shared_->output_end;
  const std::uint64_t size = std::min<std::uint64_t>(end - std::min(start, end), board_tail_bytes);
  const std::string_view ring(shared_->tail, board_tail_bytes);
  std::string text(ring.substr((end - size) % board_tail_bytes, size));
  return text.append(ring.substr(0, size - text.size()));
}

Output Board::output() const {
  const std::uint64_t end = shared_->output_end;
  Output output{.head = {shared_->head, std::min<std::uint64_t>(end, board_head_bytes)}};
  const std::uint64_t start = std::max(output.head.size(), end - std::min(end, Capture::tail_size));
  output.omitted = static_cast<std::int64_t>(start - output.head.size());
  output.tail = output_since(start);
  return output;
}

std::string Board::last_burst() const {
  return board_time() - shared_->last_write > board_pause_milliseconds ? ""
                                                                       : output_since(shared_->burst_start);
}

std::int64_t board_time() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

}  // namespace crashrate
