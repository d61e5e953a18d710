#include "watch/visitor.h"

#include <thread>

#include "model/serial.h"
#include "os/deadline.h"
#include "os/files.h"
#include "os/proc.h"
#include "os/signals.h"
#include "os/tree.h"
#include "watch/board.h"

namespace crashrate {
namespace {

std::optional<Board> board_of(pid_t pid) {
  const fs::path file = os::lookup(os::proc::variables(pid), BOARD_VARIABLE);
  if (os::size_of_file(file) != sizeof(WatchBoard) || !os::can_write(file)) return std::nullopt;
  return Board(file);
}

}  // namespace

std::optional<pid_t> job_watched_by(pid_t pid) {
  for (const pid_t child : os::descendants({}, pid)) {
    if (const auto board = board_of(child); board && (*board)->relay == pid) return (*board)->job;
  }
  return std::nullopt;
}

std::optional<Sighting> ask_keeper_of(pid_t pid) {
  const auto board = board_of(pid);
  if (!board) return std::nullopt;
  fs::remove(board->answer_file());
  std::atomic_ref((*board)->looks_wanted) = 1;
  board->ring();
  for (const os::Deadline deadline(Seconds(60));
       !deadline.passed() && !os::proc::status((*board)->keeper).has_ended();
       std::this_thread::sleep_for(Seconds(0.01))) {
    os::throw_if_interrupted();
    if (const auto answer = os::try_read_file(board->answer_file())) return from_wire<Sighting>(*answer);
  }
  return std::nullopt;
}

}  // namespace crashrate
