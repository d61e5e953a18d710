// The recorder's file, and the texts in it.

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "recorder.h"

enum { known_slots = 1 << 15, slots_per_key = 4, longest_text = 8192 };

struct Ring* ring;

static char path_start[PATH_MAX];
static pthread_once_t opening = PTHREAD_ONCE_INIT;

/// Threads write these without a lock. `check` is the key and the text together, so a torn pair fits no key.
static struct Known {
  uint64_t check;
  RingText text;
} known[known_slots + slots_per_key];

/// A forked child cannot use its parent's CUDA.
static void stop_recording(void) {
  ring = NULL;
}

static void make_file(void) {
  char path[sizeof path_start + 8];
  struct rlimit limit;
  // Past the limit, or on a full disk, a write would kill the program.
  if (path_start[0] == '\0' || getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < sizeof *ring) return;
  snprintf(path, sizeof path, "%sXXXXXX", path_start);
  const int file = mkostemp(path, O_CLOEXEC);
  if (file < 0) return;
  struct Ring* mapped = posix_fallocate(file, 0, sizeof *ring) == 0
                            ? mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                            : MAP_FAILED;
  close(file);
  if (mapped == MAP_FAILED) return;
  mapped->pid = getpid();
  mapped->text_end = sizeof(RingText);
  pthread_atfork(NULL, NULL, stop_recording);
  ring = mapped;
}

bool open_ring(void) {
  pthread_once(&opening, make_file);
  return ring != NULL;
}

/// The program may clear its variables, or change them in another thread.
__attribute__((constructor)) static void read_variable(void) {
  const char* value = getenv(RING_VARIABLE);
  snprintf(path_start, sizeof path_start, "%s", value != NULL ? value : "");
}

RingText known_text(uint64_t key) {
  for (const struct Known *slot = &known[key % known_slots], *end = slot + slots_per_key; slot < end;
       ++slot) {
    const RingText text = __atomic_load_n(&slot->text, __ATOMIC_RELAXED);
    if ((__atomic_load_n(&slot->check, __ATOMIC_RELAXED) ^ text) != key) continue;
    // A stack can be this old, and its frames twice as old, and half of the ring is still to come.
    if (ring->text_end - text < ring_text_bytes / 4) return text;
  }
  return 0;
}

RingText remember(uint64_t key, RingText text) {
  struct Known* oldest = &known[key % known_slots];
  for (struct Known *slot = oldest, *end = slot + slots_per_key; slot < end; ++slot) {
    if (slot->text < oldest->text) oldest = slot;
  }
  __atomic_store_n(&oldest->text, text, __ATOMIC_RELAXED);
  __atomic_store_n(&oldest->check, key ^ text, __ATOMIC_RELAXED);
  return text;
}

RingText add_text(const void* bytes, size_t length) {
  const uint64_t kept = length < longest_text ? length : longest_text;
  const uint64_t room = sizeof kept + ((kept + 7) & ~7U);
  RingText text = 0;
  do {
    text = __atomic_fetch_add(&ring->text_end, room, __ATOMIC_RELAXED);
  } while ((text % ring_text_bytes) + room > ring_text_bytes);
  unsigned char* place = ring->text + (text % ring_text_bytes);
  memcpy(place, &kept, sizeof kept);
  memcpy(place + sizeof kept, bytes, kept);
  return text;
}

RingText add_frame(uint64_t number, const char* function, const char* file) {
  struct {
    uint64_t number;
    char names[PATH_MAX];
  } frame;
  frame.number = number;
  const size_t length = snprintf(frame.names, sizeof frame.names, "%s%c%s", function, 0, file);
  return add_text(&frame, sizeof number + (length < sizeof frame.names ? length : sizeof frame.names));
}

RingText constant_text(const char* text) {
  const uint64_t key = mixed(1, (uintptr_t)text);
  const RingText found = known_text(key);
  return found != 0 ? found : remember(key, add_text(text, strlen(text)));
}

struct RingEntry* add_entry(struct RingEntry* entries, size_t size,
                            uint64_t* count,  // NOLINT(*-non-const-parameter)
                            const struct RingEntry* entry) {
  const uint64_t index = __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
  entries[index % size] = *entry;
  __atomic_store_n(&entries[index % size].number, index + 1, __ATOMIC_RELEASE);
  // The ring is larger than a processor's own cache.
  __builtin_prefetch(&entries[(index + 1) % size], 1);
  __builtin_prefetch(&entries[(index + 1) % size].thread, 1);
  return &entries[index % size];
}
