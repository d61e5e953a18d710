// The job writes to its own terminal or files, with nothing in between. A copy of the start and the end of
// what it writes goes onto the board.

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "watcher.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)
int __vfprintf_chk(FILE* stream, int flag, const char* format, va_list arguments);

static void *next_write, *next_writev, *next_fwrite, *next_fputs, *next_fputc, *next_putc, *next_vfprintf,
    *next___vfprintf_chk;

void prepare_output(void) {
  (void)NEXT(write);
  (void)NEXT(writev);
}

/// What a child writes to its parent, such as a password, is not the job's output.
static bool is_jobs_output(int descriptor) {
  if (board == NULL || (descriptor != STDOUT_FILENO && descriptor != STDERR_FILENO)) return false;
  const int saved_errno = errno;
  struct statx file;
  // On NFS, a plain fstat would write the file out.
  const bool is_known = statx(descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &file) == 0;
  errno = saved_errno;
  for (int index = 0; is_known && index < 2; ++index) {
    if (board->outputs[index].inode == file.stx_ino &&
        board->outputs[index].device == makedev(file.stx_dev_major, file.stx_dev_minor))
      return true;
  }
  return false;
}

static size_t least(size_t a, size_t b) {
  return a < b ? a : b;
}

static void keep(const char* bytes, size_t size) {
  uint64_t at = __atomic_fetch_add(&board->output_end, size, __ATOMIC_RELAXED);
  struct timespec clock;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &clock);
  const int64_t now = (clock.tv_sec * 1000) + (clock.tv_nsec / 1000000);
  if (now - board->last_write > board_pause_milliseconds) board->burst_start = at;
  board->last_write = now;
  if (at < board_head_bytes) memcpy(board->head + at, bytes, least(size, board_head_bytes - at));
  const uint64_t end = at + size;
  for (at = end - least(size, board_tail_bytes); at < end;) {
    const size_t part = least(end - at, board_tail_bytes - (at % board_tail_bytes));
    memcpy(board->tail + (at % board_tail_bytes), bytes + size - (end - at), part);
    at += part;
  }
}

EXPORTED ssize_t write(int descriptor, const void* bytes, size_t size) {
  yield_to_crash();
  const ssize_t written = NEXT(write)(descriptor, bytes, size);
  if (written > 0 && is_jobs_output(descriptor)) keep(bytes, written);
  return written;
}

EXPORTED ssize_t writev(int descriptor, const struct iovec* parts, int count) {
  yield_to_crash();
  const ssize_t written = NEXT(writev)(descriptor, parts, count);
  for (size_t left = written > 0 && is_jobs_output(descriptor) ? written : 0; left > 0; ++parts) {
    keep(parts->iov_base, least(left, parts->iov_len));
    left -= least(left, parts->iov_len);
  }
  return written;
}

// libc's streams do not call the two above. These are what C and C++ report their errors with.

static bool is_jobs_errors(const FILE* stream) {
  return stream == stderr && is_jobs_output(STDERR_FILENO);
}

EXPORTED size_t fwrite(const void* bytes, size_t size, size_t count, FILE* stream) {
  const size_t written = NEXT(fwrite)(bytes, size, count, stream);
  if (is_jobs_errors(stream)) keep(bytes, size * written);
  return written;
}

EXPORTED int fputs(const char* text, FILE* stream) {
  if (is_jobs_errors(stream)) keep(text, strlen(text));
  return NEXT(fputs)(text, stream);
}

EXPORTED int fputc(int letter, FILE* stream) {
  if (is_jobs_errors(stream)) keep(&(char){(char)letter}, 1);
  return NEXT(fputc)(letter, stream);
}

EXPORTED int putc(int letter, FILE* stream) {
  if (is_jobs_errors(stream)) keep(&(char){(char)letter}, 1);
  return NEXT(putc)(letter, stream);
}

__attribute__((noinline)) static void keep_formatted(const char* format, va_list arguments) {
  char text[1024];
  va_list copy;
  va_copy(copy, arguments);
  const int size = vsnprintf(text, sizeof text, format, copy);
  va_end(copy);
  if (size > 0) keep(text, least(size, sizeof text - 1));
}

EXPORTED int vfprintf(FILE* stream, const char* format, va_list arguments) {
  if (is_jobs_errors(stream)) keep_formatted(format, arguments);
  return NEXT(vfprintf)(stream, format, arguments);
}

EXPORTED int __vfprintf_chk(FILE* stream, int flag, const char* format, va_list arguments) {
  if (is_jobs_errors(stream)) keep_formatted(format, arguments);
  return NEXT(__vfprintf_chk)(stream, flag, format, arguments);
}

EXPORTED int fprintf(FILE* stream, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = vfprintf(stream, format, arguments);
  va_end(arguments);
  return result;
}

EXPORTED int __fprintf_chk(FILE* stream, int flag, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = __vfprintf_chk(stream, flag, format, arguments);
  va_end(arguments);
  return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)
