// What a study adds to the ring: the memory that each call uses. Its variables are in launch_ring.h.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recorder.h"

enum { most_poisoned = 1024 };

bool is_study;

/// The latest blocks that were poisoned, and have not been released.
static struct RingUse poisoned[most_poisoned];

__attribute__((constructor)) static void read_study(void) {
  is_study = getenv(STUDY_VARIABLE) != NULL;
}

static uint64_t with_text(uint64_t digest, RingText text) {
  const char* start = (const char*)ring->text + (text % ring_text_bytes);
  return text == 0 ? digest : with_parameter(digest, start + 8, *(const uint32_t*)start);
}

uint64_t site_of(const struct RingEntry* entry) {
  uint64_t site = with_text(with_text(1, entry->name), entry->node);
  for (int pass = 0; pass < 2; ++pass) {
    const RingText stack = pass == 0 ? entry->stack : entry->forward;
    const uint64_t* words = (const uint64_t*)(ring->text + (stack % ring_text_bytes));
    for (size_t index = 1; stack != 0 && index <= words[0] / 8; ++index) site = with_text(site, words[index]);
  }
  return (site >> 24) | (1ULL << 39);  // Ten digits, so that a variable has room for many.
}

bool is_listed(const char* variable, uint64_t site) {
  char word[20];
  snprintf(word, sizeof word, "%llx", (unsigned long long)site);
  const char* list = getenv(variable);
  return list != NULL && strstr(list, word) != NULL;
}

enum Memory memory_at(uintptr_t address) {
  enum { memory_type = 2 };
  unsigned type = 0;
  if (address < (1ULL << 20) || address >= (1ULL << 49) || own_calls() == NULL ||
      own_calls()->attribute(&type, memory_type, address) != 0)
    return unknown_memory;
  return type <= device_memory ? (enum Memory)type : unknown_memory;
}

void add_use(struct Watched* watched, uintptr_t address, size_t size, enum RingAccess access) {
  for (size_t index = 0; index < watched->count; ++index) {
    if (watched->detail.uses[index].address == address) return;
  }
  if (watched->count < ring_most_uses && size > 0 && memory_at(address) != unknown_memory)
    watched->detail.uses[watched->count++] = (struct RingUse){address, size, access};
}

void add_copied(struct Watched* watched, const struct Call* call, const uintptr_t* arguments) {
  if (strstr(call->name, "cpy2D") != NULL || strstr(call->name, "cpy3D") != NULL) return;
  const bool is_fill = strstr(call->name, "Memset") != NULL;
  const bool has_contexts = strstr(call->name, "Peer") != NULL;
  const size_t size = arguments[has_contexts ? 4 : 2] * (strstr(call->name, "D32") != NULL ? 4 : 1);
  add_use(watched, arguments[0], size, ring_writes);
  // A copy into ordinary memory of the host's returns only once it has ended.
  watched->blocks_host = watched->count == 0 && size > 0;
  watched->is_queued = call->stream >= 0 && !watched->blocks_host;
  if (!is_fill) add_use(watched, arguments[has_contexts ? 2 : 1], size, ring_reads);
}

void keep_poisoned(uintptr_t address, size_t size) {
  static unsigned count;
  for (struct RingUse* block = poisoned; block < poisoned + most_poisoned; ++block) {
    if (block->address == address) block->size = 0;
  }
  if (size > 0)
    poisoned[__atomic_fetch_add(&count, 1, __ATOMIC_RELAXED) % most_poisoned] =
        (struct RingUse){address, size};
}

static void wipe(struct RingUse block) {
  uint16_t* halves = malloc(block.size);
  if (halves != NULL && own_calls()->read(halves, block.address, block.size) == 0) {
    for (size_t index = 0; index < block.size / 2; ++index)
      halves[index] = halves[index] == 0xffff ? 0 : halves[index];
    own_calls()->write(block.address, halves, block.size);
  }
  free(halves);
}

static void wipe_what_it_uses(const struct Watched* watched) {
  own_calls()->wait_for_context();
  for (const struct RingUse* block = poisoned; block < poisoned + most_poisoned; ++block) {
    bool is_used = false;
    for (size_t index = 0; index < watched->count; ++index)
      is_used |= watched->detail.uses[index].address - block->address < block->size;
    if (is_used) wipe(*block);
  }
  own_calls()->wait_for_context();
}

/// Of the bytes up to the next place at which a pool could start another block.
static uint64_t digest_at(uintptr_t address) {
  enum { smallest_block = 512 };
  char bytes[smallest_block];
  size_t size = smallest_block - (address % smallest_block);
  while (size > 0 && own_calls()->read(bytes, address, size) != 0) size /= 2;
  return with_parameter(0, bytes, (uint32_t)size);
}

void before_work(struct Watched* watched, const struct RingEntry* entry) {
  watched->detail.site = site_of(entry);
  if (own_calls() == NULL || is_any_captured()) return;
  if (is_listed(WIPING_VARIABLE, watched->detail.site)) wipe_what_it_uses(watched);
  watched->runs_alone =
      is_listed(STUDY_VARIABLE, watched->detail.site) && own_calls()->wait_for_context() == 0;
  for (size_t index = 0; watched->runs_alone && index < watched->count; ++index) {
    const struct RingUse* use = &watched->detail.uses[index];
    if (use->access == ring_uses) watched->digests[index] = digest_at(use->address);
  }
}

RingText detail_of(struct Watched* watched, const struct Stream* stream) {
  if (stream != NULL) {
    watched->detail.stream_number = stream->number;
    watched->detail.is_blocking = stream->is_blocking;
    watched->detail.is_late = stream->is_late;
  }
  return add_text(&watched->detail,
                  offsetof(struct RingDetail, uses) + (watched->count * sizeof(struct RingUse)));
}

bool finish_watching(struct Watched* watched, const struct Stream* stream, struct RingEntry* entry,
                     struct RingEntry* work) {
  if (watched->runs_alone) own_calls()->wait_for_context();
  for (size_t index = 0; work != NULL && index < watched->count; ++index) {
    struct RingUse* use = &watched->detail.uses[index];
    if (watched->runs_alone && use->access == ring_uses) {
      use->access = digest_at(use->address) == watched->digests[index] ? ring_reads : ring_writes;
    } else if (work->kind == ring_copy && watched->is_queued && !watched->runs_alone && !is_any_captured() &&
               memory_at(use->address) == pinned_memory) {
      guard_pinned(*use, entry->stream, work->number);
    }
  }
  entry->detail = detail_of(watched, stream);
  if (work != NULL) work->detail = entry->detail;
  return watched->blocks_host;
}
