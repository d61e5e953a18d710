#pragma once

#include <set>

#include "model/gpu_trace.h"

namespace crashrate {

using Sites = std::set<std::uint64_t>;

/// Two lines whose calls use the same memory, with nothing that orders them.
struct Race {
  GpuMistake mistake;
  Sites sites;
  std::int64_t count = 0;
  bool is_exposed = false;  ///< The earlier call's stream was late, and the other's was not.
};

/// The likeliest first. It leaves out those in which both sides are known only to read.
std::vector<Race> find_races(const std::vector<GpuTrace>& traces);

/// Whether a side is known to write, or is the host.
bool is_certain(const Race& race);

/// The sites of one line.
struct SiteGroup {
  Side side;
  Sites sites;
};

/// In the order in which each first allocated.
std::vector<SiteGroup> allocating_lines(const std::vector<GpuTrace>& traces);

/// The work that used the blocks from those sites, by site, in the order in which each first did.
std::vector<SiteGroup> users_of(const Sites& allocating, const std::vector<GpuTrace>& traces);

}  // namespace crashrate
