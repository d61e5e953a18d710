// The file that all the processes of a watched job share with `watch`. It never leaves the machine, so it is
// no stored format.
#pragma once

// C reads this too.
// NOLINTBEGIN(modernize-*,performance-enum-size)
#include <stdint.h>

/// Names the file. Without it, the library changes nothing.
#define BOARD_VARIABLE "CRASHRATE_WATCH"

enum {
  board_notices = 32,
  board_head_bytes = 16 << 10,
  board_tail_bytes = 256 << 10,  ///< A launcher prints much after the error that matters.
  board_signals = 65,
};

enum NoticeState { notice_free, notice_claimed, notice_posted, notice_taken };

/// A thread that a signal is about to kill, and that waits until its notice is free again.
struct Notice {
  uint32_t state;
  int32_t pid;
  int32_t tid;
  int32_t signal;
  uint64_t info;  ///< The addresses of its handler's arguments.
  uint64_t context;
};

struct FileIdentity {
  uint64_t device;
  uint64_t inode;
};

struct WatchBoard {
  uint32_t bell;  ///< A futex, which is raised after any change that the keeper should see at once.
  int32_t keeper;
  int32_t relay;
  int32_t job;
  int32_t has_ended;
  int32_t status;  ///< As wait gave it.
  int32_t relay_is_stopped;
  int32_t looks_wanted;              ///< By `inspect`, where it may not trace the job itself.
  int64_t witnessed[board_signals];  ///< When the keeper last got each signal, on the monotonic clock.
  struct Notice notices[board_notices];

  struct FileIdentity outputs[2];  ///< What the job was given as standard output and standard error.
  uint64_t output_end;             ///< All the bytes that have been written to those.
  uint64_t burst_start;            ///< Where the output began again after its last pause.
  int64_t last_write;              ///< In milliseconds, on the monotonic clock.
  char head[board_head_bytes];
  char tail[board_tail_bytes];
};

enum { board_pause_milliseconds = 1000 };
// NOLINTEND(modernize-*,performance-enum-size)
