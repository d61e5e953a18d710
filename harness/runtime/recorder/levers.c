// The levers that act on the GPU. Each does only what CUDA allows, so a correct program stays correct.

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "recorder.h"

enum { most_streams = 256, most_delays = 4, poison = 0xff };

bool has_lever;

static struct {
  bool is_late, poisons;
  char stream[8];
  long nap;  ///< In microseconds.
  uint64_t seed;
  double until;  ///< On the monotonic clock. After it, the levers let go.
} lever = {.nap = 5000};

static const char* value_or(const char* name, const char* otherwise) {
  const char* value = getenv(name);
  return value != NULL ? value : otherwise;
}

__attribute__((constructor)) static void read_recipe(void) {
  const char* recipe = value_or("CRASHRATE_PROVOKE", "");
  lever.is_late = strstr(recipe, "late-stream") != NULL;
  lever.poisons = strstr(recipe, "gpu-poison") != NULL;
  has_lever = lever.is_late || lever.poisons;
  const char* word = strstr(recipe, "stream=");
  if (word != NULL) memcpy(lever.stream, word + 7, strcspn(word + 7, ",") % sizeof lever.stream);
  char* unit = strstr(recipe, "nap=");
  if (unit != NULL) lever.nap = strtol(unit + 4, &unit, 10), lever.nap *= *unit == 'm' ? 1000 : 1;
  lever.seed = strtoull(value_or("CRASHRATE_SEED", "0"), NULL, 10);
  lever.until = strtod(value_or("CRASHRATE_PROVOKE_UNTIL", "inf"), NULL);
}

static bool may_act(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec < lever.until && !is_any_captured() && own_calls() != NULL;
}

static bool is_chosen(const struct Stream* stream) {
  const bool is_default = stream->handle <= own_stream;
  const bool is_drawn = lever.stream[0] == '\0';
  if (is_drawn ? lever.seed % 4 == 0 : lever.stream[0] == 'd') return is_default;
  if (is_drawn ? lever.seed % 4 == 1 : lever.stream[0] == 'o') return !is_default;
  return is_drawn ? mixed(mixed(1, lever.seed), stream->number) % 2 == 0
                  : stream->number == strtoul(lever.stream, NULL, 10);
}

struct Stream* stream_of(const struct RingEntry* entry) {
  static struct Stream streams[most_streams];
  static uint32_t numbers;
  static bool is_held;
  lock(&is_held);
  struct Stream* found = streams;
  while (
      found < streams + most_streams && found->handle != 0 &&
      (found->handle != entry->stream || found->context != entry->context || found->thread != entry->thread))
    ++found;
  const bool is_new = found < streams + most_streams && found->handle == 0;
  if (is_new) {
    *found = (struct Stream){entry->context, entry->stream, entry->thread,
                             entry->stream == legacy_stream ? 0 : ++numbers};
    found->is_late = lever.is_late && is_chosen(found);
  }
  unlock(&is_held);
  unsigned flags = 0;
  if (is_new && is_study && own_calls() != NULL && own_calls()->stream_flags(found->handle, &flags) == 0)
    found->is_blocking = flags % 2 == 0;
  return found < streams + most_streams ? found : NULL;
}

/// The driver runs this on a thread of its own, and the stream waits for it.
static void take_nap(void* stream) {
  nanosleep(&(struct timespec){0, lever.nap * 1000}, NULL);
  __atomic_sub_fetch(&((struct Stream*)stream)->delays, 1, __ATOMIC_RELAXED);
}

/// One delay holds back all the work behind it. So a stream needs another only once it has caught up, or
/// behind a wait for another stream, which may outlast the first.
void delay_if_late(struct Stream* stream) {
  const int delays = __atomic_load_n(&stream->delays, __ATOMIC_RELAXED);
  if (!stream->is_late || delays >= (stream->has_waited ? most_delays : 1) || !may_act()) return;
  stream->has_waited = false;
  __atomic_add_fetch(&stream->delays, 1, __ATOMIC_RELAXED);
  if (own_calls()->run_in_stream(stream->handle, take_nap, stream) != 0)
    __atomic_sub_fetch(&stream->delays, 1, __ATOMIC_RELAXED);
}

/// The poison is a NaN in every usual floating type, and -1 as a signed index.
void note_block(uintptr_t address, size_t size, uintptr_t stream) {
  uint64_t site = 0;
  if (is_study) record_memory(ring_allocated, 0, (struct RingUse){address, size}, &site);
  if (!lever.poisons || size == 0 || !may_act()) return;
  const bool is_poisoned =
      !is_study || getenv(POISONED_VARIABLE) == NULL || is_listed(POISONED_VARIABLE, site);
  if (is_study && is_poisoned) keep_poisoned(address, size);
  // The stream may still use the block for its last owner. And another may be the first to use it for the
  // next.
  if (own_calls()->fill(address, is_poisoned ? poison : 0, size, stream) == 0)
    own_calls()->wait_for_stream(stream);
}

void note_release(uintptr_t address) {
  uint64_t site = 0;
  if (!is_study) return;
  record_memory(ring_released, 0, (struct RingUse){address}, &site);
  keep_poisoned(address, 0);
}
