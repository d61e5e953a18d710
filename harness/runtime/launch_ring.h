// The file in which a process keeps its latest work for the GPU. The launch recorder writes it, and
// snapshot/launch_reader.cpp reads it. It never leaves a trial, so it is no stored format.
#pragma once

// C reads this too.
// NOLINTBEGIN(modernize-*,performance-enum-size)
#include <stdint.h>
#include <string.h>

/// Names the start of the file's path. Without it, nothing is recorded.
#define RING_VARIABLE "CRASHRATE_LAUNCHES"

/// Set for a study: a rerun that also notes the memory that each call uses. Its value is empty, or else sites
/// in hexadecimal, parted by commas, as are those of the next two.
/// - The work of these sites runs alone, and is watched for what it writes.
#define STUDY_VARIABLE "CRASHRATE_STUDY"
/// - Only these sites get the poison, and all others zeros.
#define POISONED_VARIABLE "CRASHRATE_POISONED"
/// - Before the work of these, what is left of the poison turns into zeros.
#define WIPING_VARIABLE "CRASHRATE_WIPING"

enum {
  ring_entries = 16384,  ///< The driver blocks a host that is about a thousand launches ahead of a stream.
  ring_captures = 16384,
  ring_text_bytes = 4 << 20,
};

enum RingKind {
  ring_kernel,
  ring_copy,  ///< Or a fill.
  ring_graph,
  ring_refused,  ///< One of those, for which the driver returned an error.
  ring_event_set,
  // These say that earlier work has ended well.
  ring_event_done,
  ring_stream_done,
  ring_context_done,
  // Only a study has these.
  ring_stream_waits,
  ring_allocated,
  ring_released,
  ring_host_access,
  /// The GPU writes `parameters` to the address `event`, in the process's own memory, once the work of the
  /// stream has ended up to the call `began`. A later mark of that stream writes a larger number there.
  ring_mark,
};

/// Where a text is, counted from the first byte that was ever written. 0 stands for none. A text is 8 bytes
/// of length and then:
/// - for a name, its letters;
/// - for a frame, 8 bytes of line, its function, a zero and its file. A native frame has an offset in place
/// of
///   the line, and no function;
/// - for a stack, the RingText of each frame, innermost first.
typedef uint64_t RingText;

struct RingEntry {
  uint64_t number;  ///< From 1. It is 0 while the rest is written.
  uint64_t context;
  uint64_t stream;
  uint64_t event;
  /// Calls are counted as they return. A wait covers only work whose call had returned when the wait began,
  /// which another thread's may not have.
  uint64_t began;
  uint64_t returned;    ///< 0 until it has.
  RingText name;        ///< The kernel's, or for other work the driver's function.
  RingText stack;       ///< Of the thread that launched it.
  RingText node;        ///< In torch's backward pass: the type of the step...
  RingText forward;     ///< ...and the stack that made that step.
  RingText layout;      ///< Pairs of 32 bits: the offset and the size of each of the kernel's parameters.
  uint64_t parameters;  ///< What with_parameter makes of them all, from 0.
  RingText detail;      ///< In a study: a RingDetail, up to its last use.
  uint32_t grid[3];
  uint16_t block[3];
  uint16_t kind;
  uint32_t thread;  ///< Set if the stream is the thread's own.
};

enum RingAccess { ring_uses, ring_reads, ring_writes };
enum { ring_most_uses = 128 };

struct RingDetail {
  uint64_t site;
  uint32_t stream_number;
  uint16_t is_blocking;
  uint16_t is_late;
  struct RingUse {
    uint64_t address;
    uint64_t size;
    uint64_t access;
  } uses[ring_most_uses];
};

struct Ring {
  uint64_t pid;
  uint64_t
      error;  ///< The fault on the device that a call has reported, or 0. Nothing is recorded after that.
  uint64_t entry_count;
  uint64_t capture_count;
  uint64_t text_end;
  uint64_t returns;
  uint64_t unused[2];  ///< So that each entry fills two lines of the cache.
  struct RingEntry entries[ring_entries];
  struct RingEntry
      captures[ring_captures];  ///< The kernels that went into graphs, and each site's first allocation.
  unsigned char text[ring_text_bytes];
};

static inline uint64_t mixed(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 32);
}

/// Only a digest is kept, which is enough to find the launch that a dump is of.
static inline uint64_t with_parameter(uint64_t digest, const char* bytes, uint32_t size) {
  uint64_t sum = size;
  uint32_t at = 0;
  for (uint64_t word = 0; at + sizeof word <= size; at += sizeof word) {
    memcpy(&word, bytes + at, sizeof word);
    sum += mixed(at, word);
  }
  for (; at < size; ++at) sum = (sum * 257) + (unsigned char)bytes[at];
  return mixed(digest, sum);
}
// NOLINTEND(modernize-*,performance-enum-size)
