#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "watcher.h"

struct WatchBoard* board;

/// Under Yama, only a process's ancestors may read it, unless it names another. A fork forgets that.
static void admit_keeper(void) {
  const int saved_errno = errno;
  prctl(PR_SET_PTRACER, board->keeper);
  errno = saved_errno;
}

__attribute__((constructor)) static void start(void) {
  const int saved_errno = errno;
  prepare_output();
  const char* path = getenv(BOARD_VARIABLE);
  const int file = path == NULL ? -1 : open(path, O_RDWR | O_CLOEXEC);
  void* mapped = file >= 0 && lseek(file, 0, SEEK_END) == sizeof *board
                     ? mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  if (file >= 0) close(file);
  if (mapped != MAP_FAILED) {
    board = mapped;
    admit_keeper();
    pthread_atfork(NULL, NULL, admit_keeper);
    give_main_thread_a_signal_stack();
    catch_crashes();
  }
  errno = saved_errno;
}
