// Has the GPU say now and then how far it has got, so that a kernel that never ends can be told from those
// before it. A mark is a write of the stream's own to the host's memory: no kernel, and nothing to wait for.

#include <sys/mman.h>
#include <time.h>

#include "recorder.h"

/// Marks may come in a burst, and then only so often, which keeps their cost under a hundredth.
enum { most_in_burst = 32, nanoseconds_a_mark = 400000 };
enum { most_contexts = 32, page_bytes = 4096, portable_and_mapped = 3 };

static struct {
  int (*share)(void* memory, size_t size, unsigned flags);
  int (*address_of)(uintptr_t* on_device, void* memory, unsigned flags);
  int (*write)(uintptr_t stream, uintptr_t on_device, uint32_t value, unsigned flags);
  bool is_off, is_held;
  int64_t paid_until;
  uint32_t count;
  /// A page belongs to the context that has shared it, and is lost with that.
  struct Page {
    uint64_t context;
    uint32_t* words;
  } pages[most_contexts];
} marks;

static bool take_turn(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = (time.tv_sec * 1000000000LL) + time.tv_nsec;
  const int64_t paid_until = __atomic_load_n(&marks.paid_until, __ATOMIC_RELAXED);
  if (paid_until - now > (int64_t)most_in_burst * nanoseconds_a_mark) return false;
  __atomic_store_n(&marks.paid_until, (paid_until > now ? paid_until : now) + nanoseconds_a_mark,
                   __ATOMIC_RELAXED);
  return true;
}

/// Null if the driver cannot make marks, or there are too many contexts.
static uint32_t* page_of(uint64_t context) {
  if (marks.write == NULL) {
    *(void**)&marks.share = driver_function("cuMemHostRegister_v2");
    *(void**)&marks.address_of = driver_function("cuMemHostGetDevicePointer_v2");
    *(void**)&marks.write = driver_function("cuStreamWriteValue32_v2");
  }
  if (marks.share == NULL || marks.address_of == NULL || marks.write == NULL) return NULL;
  lock(&marks.is_held);
  struct Page* page = marks.pages;
  while (page < marks.pages + most_contexts && page->words != NULL && page->context != context) ++page;
  if (page < marks.pages + most_contexts && page->words == NULL) {
    // After a fork, a private page could be replaced by a copy that the GPU does not know.
    void* words = mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *page = (struct Page){context, words == MAP_FAILED ? NULL : words};
  }
  unlock(&marks.is_held);
  return page < marks.pages + most_contexts ? page->words : NULL;
}

struct Mark prepare_mark(const struct RingEntry* work) {
  const struct Mark none = {NULL, 0};
  if (marks.is_off || work->context == 0 || is_any_captured() || !take_turn()) return none;
  const struct Stream* stream = stream_of(work);
  uint32_t* words = page_of(work->context);
  uintptr_t on_device = 0;
  // Asking each time notices a context that has been reset.
  if (words != NULL && marks.address_of(&on_device, words, 0) != 0) {
    marks.share(words, page_bytes, portable_and_mapped);
    if (marks.address_of(&on_device, words, 0) != 0) on_device = 0;
  }
  if (on_device == 0) marks.is_off = true;
  if (on_device == 0 || stream == NULL) return none;
  return (struct Mark){words + stream->number, on_device + (stream->number * sizeof *words)};
}

void add_mark(struct Mark mark, const struct RingEntry* work) {
  const struct RingEntry entry = {.kind = ring_mark,
                                  .context = work->context,
                                  .stream = work->stream,
                                  .thread = work->thread,
                                  .event = (uintptr_t)mark.word,
                                  .began = work->returned,
                                  .parameters = __atomic_add_fetch(&marks.count, 1, __ATOMIC_RELAXED)};
  if (marks.write(work->stream, mark.on_device, (uint32_t)entry.parameters, 0) == 0)
    add_entry(ring->entries, ring_entries, &ring->entry_count, &entry);
}
