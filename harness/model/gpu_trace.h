#pragma once

#include "model/gpu_work.h"

// What a process did with the GPU's memory, in a rerun that studies a fault; and the mistake that this shows.
namespace crashrate {

/// The driver is not told what a kernel does with an address.
NAMED_ENUM(Access, uses, reads, writes)

struct MemoryUse {
  std::uint64_t address = 0;
  std::uint64_t size = 1;  ///< Of a kernel's, only the start is known.
  Access access = Access::uses;
};

NAMED_ENUM(StepKind, work, set_event, stream_waits, event_done, stream_done, all_done, allocate, release,
           host_access  ///< The host used pinned memory while a copy had it. That copy is the step's `event`.
)

struct GpuStep {
  StepKind kind = StepKind::work;
  std::uint64_t number = 0;
  std::uint64_t context = 0;
  int stream = 0;            ///< 0 is the default one, and the others count from 1 as they get work.
  bool is_blocking = false;  ///< Its stream and the default one wait for each other.
  bool is_late = false;
  std::uint64_t event = 0;
  std::uint64_t site = 0;  ///< The same for each call from one stack, also in another trial.
  std::vector<MemoryUse> uses;
  GpuLaunch launch;
};

struct GpuTrace {
  std::vector<GpuStep> steps;              ///< The latest, oldest first.
  std::vector<GpuStep> first_allocations;  ///< One from each site, however long ago.
  std::vector<CallStack> stacks{{}};
};

/// One of the two sides of a mistake.
struct Side {
  LaunchPlace launch;  ///< For the host or an allocation, only its place is set.
  Access access = Access::uses;
};

NAMED_ENUM(MistakeKind, no_wait, reused_memory, pinned_memory, unwritten_memory)

struct GpuMistake {
  MistakeKind kind = MistakeKind::no_wait;
  Side first;                  ///< In the program's order. For unwritten memory, its allocation.
  std::optional<Side> second;  ///< Nothing if what reads unwritten memory was not found.
  std::int64_t others = 0;     ///< The other pairs of lines that race.
};

}  // namespace crashrate
