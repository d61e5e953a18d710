#pragma once

#include "model/stack.h"

// What a process had given the GPU when that faulted, or the process stalled.
namespace crashrate {

/// Innermost first. A thread that was running Python has no native frames.
struct CallStack {
  std::vector<CodePlace> python;
  std::vector<Frame> native;
};

NAMED_ENUM(WorkKind, kernel, copy, graph)

/// One piece of work, as the recorder noted it.
struct GpuLaunch {
  WorkKind kind = WorkKind::kernel;
  Identifier name;  ///< The kernel's, if the driver could tell it. For other work, the driver's function.
  Identifier stream;
  std::vector<std::uint32_t> sizes;           ///< Of its grid, and of a block.
  std::size_t stack = 0;                      ///< In GpuWork::stacks.
  Identifier backward_step;                   ///< In torch's backward pass, such as "MulBackward0"...
  std::size_t forward = 0;                    ///< ...and the stack that made that step.
  bool has_ended = false;                     ///< A later wait came back with no error.
  bool is_marked = false;                     ///< The GPU has yet to reach a mark just after it.
  std::optional<bool> has_dumped_parameters;  ///< Nothing if its own or those of the dump are not known.
};

/// What the driver's dump says of the kernel that faulted.
struct DumpedKernel {
  Identifier name;
  std::vector<std::uint32_t> sizes;  ///< Empty if its launch had ended by the time of the dump.
  SourceLine line;                   ///< Of the instruction that faulted, if its code has line information.
};

struct GpuWork {
  int pid = 0;
  std::uint64_t oldest_open = 0;  ///< The number of the first launch that has not ended; 0 if all have.
  bool has_error = false;         ///< The driver has reported the fault to this process.
  std::optional<DumpedKernel> dumped;
  std::vector<GpuLaunch> launches;   ///< Oldest first: all that have not ended, and the last few.
  std::vector<GpuLaunch> in_graphs;  ///< The kernels that were captured, in any graph.
  bool has_all_in_graphs = true;
  std::vector<CallStack> stacks{{}};  ///< The first is empty.
};

/// How many launches a report lists.
inline constexpr std::size_t listed_launches = 20;

/// A launch, as far as its reader needs it.
struct LaunchPlace {
  Identifier kernel;
  Identifier stream;
  /// The innermost in the user's own code, or else the library's function that made the call. It may be
  /// empty.
  CodePlace place;
  bool is_users = false;
  Identifier backward_step;  ///< If it is set, the place is in the forward pass.
  CodePlace graph_launch;    ///< For a kernel that was captured at that place, where its graph was launched.
  bool is_captured = false;
};

}  // namespace crashrate
