// Notes in the ring what a program gives the GPU, from where, and what has ended since. Unless a lever
// is on, it gives the GPU nothing but marks, and never waits for it.

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "recorder.h"

// NOLINTBEGIN(performance-no-int-to-ptr)
static struct {
  int (*context)(uint64_t*);
  /// A launch takes a function's handle or a kernel's, so there are two of each.
  int (*name[2])(const char**, uintptr_t);
  int (*parameter[2])(uintptr_t, size_t, size_t*, size_t*);
  int (*is_capturing)(uintptr_t, int*);
  bool blocks;  ///< Each launch waits for its kernel.
  bool dumps;   ///< Only a dump has parameters to compare with.
  bool was_asked;
} driver;

static int captures_begun;
static uint64_t unloads;  ///< After one, another kernel can get the same handle.

/// The start of CUlaunchConfig.
struct LaunchConfig {
  uint32_t grid[3], block[3], shared_bytes;
  uintptr_t stream;
};

static void ask_driver(void) {
  const char* blocking = getenv("CUDA_LAUNCH_BLOCKING");
  driver.blocks = blocking != NULL && strcmp(blocking, "1") == 0;
  driver.dumps = getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") != NULL;
  *(void**)&driver.context = driver_function("cuCtxGetCurrent");
  *(void**)&driver.is_capturing = driver_function("cuStreamIsCapturing");
  // These came with CUDA 12.3 and 12.4.
  *(void**)&driver.name[0] = driver_function("cuFuncGetName");
  *(void**)&driver.name[1] = driver_function("cuKernelGetName");
  *(void**)&driver.parameter[0] = driver_function("cuFuncGetParamInfo");
  *(void**)&driver.parameter[1] = driver_function("cuKernelGetParamInfo");
  __atomic_store_n(&driver.was_asked, true, __ATOMIC_RELEASE);
}

__attribute__((noinline)) static void ask_about(uintptr_t kernel, struct RingEntry* entry) {
  enum { most_parameters = 512 };
  const char* name = "";
  uint32_t layout[most_parameters][2];
  size_t count = 0;
  for (int kind = 0; kind < 2; ++kind) {
    if (driver.name[kind] == NULL || driver.name[kind](&name, kernel) != 0) continue;
    for (size_t offset = 0, size = 0; count < most_parameters && driver.parameter[kind] != NULL &&
                                      driver.parameter[kind](kernel, count, &offset, &size) == 0;
         ++count) {
      layout[count][0] = (uint32_t)offset;
      layout[count][1] = (uint32_t)size;
    }
    break;
  }
  entry->name = add_text(name, name != NULL ? strlen(name) : 0);
  entry->layout = add_text(layout, count * sizeof *layout);
}

/// The parameters come one by one, or in a buffer that `extra` names first.
static void describe_kernel(uintptr_t kernel, const char* const* parameters, const char* const* extra,
                            struct RingEntry* entry, struct Watched* watched) {
  const uint64_t key = mixed(6 + unloads, kernel);
  entry->kind = ring_kernel;
  entry->name = known_text(key);
  if (entry->name != 0 && !driver.dumps && watched == NULL) return;
  entry->layout = known_text(key + 1);
  if (entry->name == 0 || entry->layout == 0) {
    ask_about(kernel, entry);
    remember(key, entry->name);
    remember(key + 1, entry->layout);
  }
  const bool has_buffer = extra != NULL && (uintptr_t)extra[0] == 1 && (uintptr_t)extra[2] == 2;
  const uint32_t* layout = (const uint32_t*)(ring->text + (entry->layout % ring_text_bytes));
  for (size_t index = 0; index < layout[0] / 8; ++index) {
    const uint32_t offset = layout[2 + (2 * index)];
    const uint32_t size = layout[3 + (2 * index)];
    const char* bytes = parameters != NULL ? parameters[index] : NULL;
    if (has_buffer && offset + size <= *(const size_t*)extra[3]) bytes = extra[1] + offset;
    if (bytes == NULL) continue;
    entry->parameters = with_parameter(entry->parameters, bytes, size);
    for (uintptr_t at = 0, word = 0; watched != NULL && at + sizeof word <= size; at += sizeof word) {
      memcpy(&word, bytes + at, sizeof word);
      add_use(watched, word, 1, ring_uses);
    }
  }
}

bool is_any_captured(void) {
  return captures_begun > 0;
}

static bool is_captured(uint64_t stream) {
  int status = 0;
  return captures_begun > 0 && stream != legacy_stream && driver.is_capturing != NULL &&
         driver.is_capturing(stream, &status) == 0 && status != 0;
}

static struct RingEntry* add(const struct RingEntry* entry) {
  return add_entry(ring->entries, ring_entries, &ring->entry_count, entry);
}

static struct RingEntry entry_for(const struct Call* call, const uintptr_t* arguments) {
  static uint32_t threads;
  static THREAD_LOCAL uint32_t thread;
  struct RingEntry entry = {.stream = call->stream < 0 ? 0 : arguments[call->stream],
                            .began = __atomic_load_n(&ring->returns, __ATOMIC_ACQUIRE)};
  if (call->action == launch_with_config && arguments[0] != 0) {
    const struct LaunchConfig* config = (const struct LaunchConfig*)arguments[0];
    entry.stream = config->stream;
    memcpy(entry.grid, config->grid, sizeof entry.grid);
    for (int index = 0; index < 3; ++index) entry.block[index] = (uint16_t)config->block[index];
  }
  for (int index = 0; call->action <= launch_cooperative && index < 3; ++index) {
    entry.grid[index] = (uint32_t)arguments[1 + index];
    entry.block[index] = (uint16_t)arguments[4 + index];
  }
  if (entry.stream == 0) entry.stream = call->has_own_stream ? own_stream : legacy_stream;
  if (entry.stream == own_stream && thread == 0) thread = __atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED);
  if (entry.stream == own_stream) entry.thread = thread;
  if (call->action == wait_for_given_context) entry.context = arguments[0];
  if (entry.context == 0 && driver.context != NULL) driver.context(&entry.context);
  if (call->action == set_event || call->action == wait_for_event || call->action == ask_event)
    entry.event = arguments[0];
  if (call->action == make_stream_wait) entry.event = arguments[1];
  return entry;
}

static void describe_work(const struct Call* call, const uintptr_t* arguments, struct RingEntry* entry,
                          struct Watched* watched) {
  const char* const* const* lists = (const char* const* const*)arguments;
  if (call->action == launch_with_config) {
    describe_kernel(arguments[1], lists[2], lists[3], entry, watched);
  } else if (call->action <= launch_cooperative) {
    describe_kernel(arguments[0], lists[9], call->action == launch ? lists[10] : NULL, entry, watched);
  } else {
    entry->kind = call->action == launch_graph ? ring_graph : ring_copy;
    entry->name = constant_text(call->name);
    if (watched != NULL && entry->kind == ring_copy) add_copied(watched, call, arguments);
  }
  add_backward_step(entry);
  // In the backward pass, only Python can be the user's own.
  entry->stack = entry->node != 0 ? python_stack() : calling_stack();
}

/// The errors after which a context is of no more use.
static bool is_fault(int status) {
  return status == 226 || status == 700 || status == 702 || status == 710 || (status >= 714 && status <= 721);
}

static void note_end(enum Action action, struct RingEntry* entry) {
  const bool was_blocking = action <= launch_with_config;
  if (action == set_event || (action == make_stream_wait && is_study)) {
    entry->kind = action == set_event ? ring_event_set : ring_stream_waits;
    if (is_captured(entry->stream)) return;
  } else if (action == wait_for_event || (action == ask_event && is_study)) {
    entry->kind = ring_event_done;
  } else if (action == wait_for_stream || action == copy_and_wait || (was_blocking && driver.blocks) ||
             (action == ask_stream && is_study)) {
    entry->kind = ring_stream_done;
    if (action <= copy_and_wait) entry->began = entry->returned;  // It has waited for its own work too.
  } else if (action == wait_for_context || action == wait_for_given_context ||
             (action == release && is_study)) {
    entry->kind = ring_context_done;
  } else {
    return;
  }
  add(entry);
}

void record_memory(enum RingKind kind, uint64_t event, struct RingUse use, uint64_t* site) {
  if (ring == NULL && !open_ring()) return;
  struct RingEntry entry = {.kind = (uint16_t)kind, .event = event};
  add_backward_step(&entry);
  if (kind != ring_released) entry.stack = entry.node != 0 ? python_stack() : calling_stack();
  struct Watched watched = {.detail = {.site = site_of(&entry), .uses = {use}}, .count = 1};
  entry.detail = detail_of(&watched, NULL);
  add(&entry);
  *site = watched.detail.site;
  if (kind != ring_allocated || known_text(*site) != 0) return;
  remember(*site, entry.detail);
  add_entry(ring->captures, ring_captures, &ring->capture_count, &entry);
}

static void note_effects(const struct Call* call, const uintptr_t* arguments, const struct RingEntry* entry) {
  const enum Action action = call->action;
  if (action == allocate)
    note_block(*(const uintptr_t*)arguments[0], arguments[1], call->stream < 0 ? own_stream : entry->stream);
  if (action == release) note_release(arguments[0]);
  if (action == begin_capture || action == end_capture)
    __atomic_add_fetch(&captures_begun, action == begin_capture ? 1 : -1, __ATOMIC_RELAXED);
}

static struct Stream* use_levers(enum Action action, const struct RingEntry* entry, bool is_work,
                                 struct Watched* watched) {
  struct Stream* stream = stream_of(entry);
  if (is_work && watched != NULL) before_work(watched, entry);
  if (is_work && stream != NULL) delay_if_late(stream);
  if (action == make_stream_wait && stream != NULL) stream->has_waited = true;
  return stream;
}

/// `watched` is null unless this is a study.
static int make_call(const struct Call* call, const uintptr_t* arguments, struct Watched* watched,
                     int saved_errno) {
  const enum Action action = call->action;
  // The process may die within the call, so work is noted before it.
  struct RingEntry entry = entry_for(call, arguments);
  struct RingEntry* noted = NULL;
  const bool is_work = action <= copy_and_wait;
  const bool goes_into_graph = is_work && is_captured(entry.stream);
  if (is_work) describe_work(call, arguments, &entry, goes_into_graph ? NULL : watched);
  // A graph may be captured once and launched for days, so its kernels are kept apart.
  if (goes_into_graph && entry.kind == ring_kernel)
    add_entry(ring->captures, ring_captures, &ring->capture_count, &entry);
  if (is_work && !goes_into_graph) noted = add(&entry);
  const struct Stream* stream = has_lever ? use_levers(action, &entry, noted != NULL, watched) : NULL;
  const bool may_mark = noted != NULL && action <= launch_graph && !has_lever && !is_study && !driver.blocks;
  const struct Mark mark = may_mark ? prepare_mark(&entry) : (struct Mark){NULL, 0};

  errno = saved_errno;
  const int status = call_driver(call, arguments);
  entry.returned = __atomic_add_fetch(&ring->returns, 1, __ATOMIC_ACQ_REL);
  if (noted != NULL) noted->returned = entry.returned;
  if (is_fault(status)) ring->error = status;
  // A call that is refused gave the GPU nothing. It is often the one that reports an earlier fault.
  if (status != 0 && noted != NULL && !(is_fault(status) && driver.blocks)) noted->kind = ring_refused;
  if (status != 0 || goes_into_graph) return status;
  if (mark.word != NULL) add_mark(mark, &entry);
  const bool has_waited = watched != NULL && finish_watching(watched, stream, &entry, noted);
  if (action != copy_and_wait || arguments[2] != 0) note_end(has_waited ? copy_and_wait : action, &entry);
  note_effects(call, arguments, &entry);
  return status;
}

__attribute__((noinline)) static int study_call(const struct Call* call, const uintptr_t* arguments,
                                                int saved_errno) {
  struct Watched watched = {.count = 0};
  is_in_driver = true;
  const int status = make_call(call, arguments, &watched, saved_errno);
  is_in_driver = false;
  return status;
}

int record_call(const struct Call* call, const uintptr_t* arguments) {
  const int saved_errno = errno;
  if (call->action == unload) __atomic_add_fetch(&unloads, 1, __ATOMIC_RELAXED);
  if (call->action == unload || (call->action > look_up && !has_lever) || (ring == NULL && !open_ring()) ||
      ring->error != 0) {
    errno = saved_errno;
    return call_driver(call, arguments);
  }
  if (!__atomic_load_n(&driver.was_asked, __ATOMIC_ACQUIRE)) ask_driver();
  return is_study ? study_call(call, arguments, saved_errno) : make_call(call, arguments, NULL, saved_errno);
}
// NOLINTEND(performance-no-int-to-ptr)
