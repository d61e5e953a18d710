// The return addresses of the calling thread. Unwinding takes longer than a launch, so it is done only to
// learn the size of each frame. After that, a walk is one step for each.

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <unwind.h>

#include "recorder.h"

enum { size_slots = 1 << 15, size_bits = 16, outermost = 1, changing = 2 };

/// A return address, and in the low bits how many words it is from there to the next, plus `changing`.
static uint64_t sizes[size_slots];

static struct {
  __typeof__(_Unwind_Backtrace)* backtrace;
  __typeof__(_Unwind_GetIP)* address;
  __typeof__(_Unwind_GetCFA)* frame;
} unwinder;

struct Walk {
  uintptr_t addresses[most_frames];
  int count;
  const uintptr_t* start;  ///< Where the first address is kept.
  const uintptr_t* last;
};

static uint64_t* slot_for(uintptr_t address) {
  return &sizes[mixed(3, address) % size_slots];
}

/// 0 if it is not known.
static uint64_t size_at(uintptr_t address) {
  const uint64_t known = __atomic_load_n(slot_for(address), __ATOMIC_RELAXED);
  return known >> size_bits == address ? known % (1 << size_bits) : 0;
}

/// A function that calls alloca, or aligns its stack, has no one size.
static void learn_size(uintptr_t address, uint64_t size) {
  const uint64_t before = size_at(address);
  if ((before != 0 && before != size) || size >> size_bits != 0) size = changing;
  __atomic_store_n(slot_for(address), (address << size_bits) | size, __ATOMIC_RELAXED);
}

static _Unwind_Reason_Code learn_frame(struct _Unwind_Context* context, void* argument) {
  struct Walk* walk = argument;
  const uintptr_t address = unwinder.address(context);
  const uintptr_t* place = (const uintptr_t*)unwinder.frame(context) - 1;  // NOLINT(*-int-to-ptr)
  if (place < walk->start || address == 0) return _URC_NO_REASON;
  // Where a processor keeps the address elsewhere in the frame, every walk unwinds.
  if (walk->count > 0)
    learn_size(walk->addresses[walk->count - 1], changing + (*place == address ? place - walk->last : 0));
  walk->last = place;
  walk->addresses[walk->count++] = address;
  return walk->count < most_frames ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/// As glibc's backtrace does, so that a program that launches nothing does not get this library.
static void find_unwinder(void) {
  void* library = dlopen("libgcc_s.so.1", RTLD_NOW);
  if (library == NULL) return;
  *(void**)&unwinder.address = find_symbol(library, "_Unwind_GetIP");
  *(void**)&unwinder.frame = find_symbol(library, "_Unwind_GetCFA");
  *(void**)&unwinder.backtrace = find_symbol(library, "_Unwind_Backtrace");
}

static void walk_slowly(struct Walk* walk) {
  // Not under pthread_once, since a thread that holds the loader's lock may launch too.
  if (unwinder.backtrace == NULL) find_unwinder();
  walk->count = 0;
  if (unwinder.backtrace != NULL) unwinder.backtrace(learn_frame, walk);
  if (walk->count > 0 && walk->count < most_frames) learn_size(walk->addresses[walk->count - 1], outermost);
}

static bool walk_quickly(struct Walk* walk) {
  static THREAD_LOCAL void* bottom;
  static THREAD_LOCAL size_t length;
  pthread_attr_t attributes;
  if (length == 0 && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &bottom, &length);
    pthread_attr_destroy(&attributes);
  }
  // A coroutine's stack may end anywhere.
  for (const uintptr_t* place = walk->start; (uintptr_t)place - (uintptr_t)bottom < length;) {
    const uint64_t size = size_at(walk->addresses[walk->count++] = *place);
    if (size == outermost || walk->count == most_frames) return true;
    if (size <= changing) break;
    place += size - changing;
  }
  return false;
}

__attribute__((noinline)) static RingText frame_at(uintptr_t address) {
  const uint64_t key = mixed(4, address);
  const RingText found = known_text(key);
  if (found != 0) return found;
  Dl_info file;
  struct link_map* loaded = NULL;
  // A return address can lie on the line after the call.
  if (dladdr1((void*)(address - 1), &file, (void**)&loaded, RTLD_DL_LINKMAP) == 0)  // NOLINT(*-int-to-ptr)
    return remember(key, add_frame(address, "", ""));
  char path[PATH_MAX] = "";
  if (realpath(loaded->l_name[0] != '\0' ? loaded->l_name : "/proc/self/exe", path) == NULL) path[0] = '\0';
  return remember(key, add_frame(address - 1 - (uintptr_t)file.dli_fbase, "", path));
}

__attribute__((noinline)) RingText native_stack(void) {
  struct Walk walk;
  walk.count = 0;
  walk.start = (const uintptr_t*)__builtin_frame_address(0) + 1;
  if (!walk_quickly(&walk)) walk_slowly(&walk);
  uint64_t key = 5;
  for (int index = 0; index < walk.count; ++index) key = mixed(key, walk.addresses[index]);
  const RingText found = known_text(key);
  if (found != 0) return found;
  RingText texts[most_frames];
  for (int index = 0; index < walk.count; ++index) texts[index] = frame_at(walk.addresses[index]);
  return remember(key, add_text(texts, walk.count * sizeof *texts));
}
