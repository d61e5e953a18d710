#include "explain/stream_races.h"

#include <ranges>

#include "explain/launches.h"

namespace crashrate {
namespace {

using StreamId = std::pair<std::uint64_t, int>;  // Its context, and its number.

/// For each stream, its last step that comes before some point.
class Clock : public std::map<StreamId, std::uint64_t> {
 public:
  void take_in(const Clock& other) {
    for (const auto& [stream, step] : other) (*this)[stream] = std::max((*this)[stream], step);
  }
};

/// The order that CUDA promises. All threads count as one host, which can hide a race, and never makes one.
class Order {
 public:
  /// Returns what comes before the step in its stream.
  Clock& add(const GpuStep& step) {
    const StreamId id{step.context, step.stream};
    Clock& own = streams_[id];
    own.take_in(host_);
    if (step.is_blocking || step.stream == 0) blocking_.insert(id);
    for (const auto& other : blocking_.contains(id) ? blocking_ : std::set<StreamId>{}) {
      if (other.first == id.first && (other.second == 0) != (id.second == 0)) own.take_in(streams_[other]);
    }
    if (step.kind == StepKind::work) own[id] = step.number;
    if (step.kind == StepKind::set_event) events_[step.event] = own;
    if (step.kind == StepKind::stream_waits) own.take_in(events_[step.event]);
    if (step.kind == StepKind::stream_done) host_.take_in(own);
    return own;
  }

  void add_wait(const GpuStep& step) {
    if (step.kind == StepKind::event_done) host_.take_in(events_[step.event]);
    for (const auto& [id, clock] : streams_) {
      if (step.kind == StepKind::all_done && id.first == step.context) host_.take_in(clock);
    }
  }

 private:
  Clock host_;
  std::map<StreamId, Clock> streams_;
  std::map<std::uint64_t, Clock> events_;
  std::set<StreamId> blocking_;
};

/// Which allocation each address belongs to.
class Blocks {
 public:
  struct Block {
    std::uint64_t end = 0;
    const GpuStep* allocation = nullptr;  ///< Null once it is released.
  };

  void add(const GpuStep& step) {
    if (step.uses.empty()) return;
    const auto& [start, size, access] = step.uses.front();
    if (step.kind == StepKind::release && blocks_.contains(start)) blocks_[start].allocation = nullptr;
    if (step.kind != StepKind::allocate) return;
    // A pool's blocks take the place of the larger one that it has from the driver.
    if (Block* earlier = at(start)) earlier->end = start;
    blocks_.erase(blocks_.lower_bound(start), blocks_.lower_bound(start + size));
    blocks_[start] = {start + size, &step};
  }

  Block* at(std::uint64_t address) {
    const auto after = blocks_.upper_bound(address);
    return after == blocks_.begin() || std::prev(after)->second.end <= address ? nullptr
                                                                               : &std::prev(after)->second;
  }

 private:
  std::map<std::uint64_t, Block> blocks_;
};

Side side_of(const GpuStep& step, Access access, const GpuTrace& trace) {
  Side side{place_of_launch(step.launch, trace.stacks), access};
  if (step.kind == StepKind::work && step.launch.kind != WorkKind::kernel) side.launch.kernel.clear();
  return side;
}

auto likelihood(const Race& race) {
  const GpuMistake& mistake = race.mistake;
  const bool has_reader = mistake.first.access == Access::reads || mistake.second->access == Access::reads;
  return std::tuple{is_certain(race), mistake.kind == MistakeKind::pinned_memory,
                    race.is_exposed,  mistake.kind == MistakeKind::no_wait,
                    has_reader,       race.count};
}

class RaceFinder {
 public:
  explicit RaceFinder(const GpuTrace& trace) : trace_(trace) {}

  void add_to(std::vector<Race>& races) {
    for (const auto& step : trace_.steps) {
      if (step.kind == StepKind::allocate || step.kind == StepKind::release) {
        blocks_.add(step);
      } else if (step.kind == StepKind::event_done || step.kind == StepKind::all_done) {
        order_.add_wait(step);
      } else if (step.kind == StepKind::host_access) {
        add_host_access(step);
      } else if (Clock& before = order_.add(step); step.kind == StepKind::work) {
        add_work(step, before);
      }
    }
    for (const auto& [sites, pair] : pairs_) add_pair(pair, races);
  }

 private:
  struct Use {
    const GpuStep* step;
    MemoryUse memory;
    const GpuStep* allocation;
  };
  struct Pair {
    Use first, second;
    std::int64_t count = 0;
  };

  void note(const Use& first, const Use& second) {
    const auto key = std::tuple(first.step->site, second.step->site, first.memory.access,
                                second.memory.access, first.allocation == second.allocation);
    ++pairs_.try_emplace(key, Pair{first, second}).first->second.count;
  }

  void add_host_access(const GpuStep& step) {
    const auto copy = std::ranges::lower_bound(trace_.steps, step.event, {}, &GpuStep::number);
    if (copy == trace_.steps.end() || copy->number != step.event || step.uses.empty()) return;
    for (const auto& use : copy->uses) {
      if (step.uses.front().address - use.address < use.size)
        note({&*copy, use, nullptr}, {&step, step.uses.front(), nullptr});
    }
  }

  /// With the nearest use in the other stream that it may conflict with.
  void look_back(const Use& use, const std::vector<Use>& others, std::uint64_t ordered) {
    for (const auto& other : others | std::views::reverse) {
      if (other.step->number <= ordered) return;
      const bool overlap = other.memory.address < use.memory.address + use.memory.size &&
                           use.memory.address < other.memory.address + other.memory.size;
      if (!overlap || (other.memory.access == Access::reads && use.memory.access == Access::reads)) continue;
      note(other, use);
      if (other.memory.access == Access::writes || use.memory.access == Access::writes) return;
    }
  }

  void add_work(const GpuStep& step, Clock& before) {
    const StreamId id{step.context, step.stream};
    for (const MemoryUse& memory : step.uses) {
      const Blocks::Block* block = blocks_.at(memory.address);
      // The padding of a kernel's parameters can hold an old address.
      if (block != nullptr && block->allocation == nullptr) continue;
      const Use use{&step, memory, block == nullptr ? nullptr : block->allocation};
      for (const auto& [other, uses] : uses_) {
        if (other != id) look_back(use, uses, before[other]);
      }
      uses_[id].push_back(use);
    }
  }

  void add_pair(const Pair& pair, std::vector<Race>& races) const {
    const auto& [first, second, count] = pair;
    MistakeKind kind =
        first.allocation == second.allocation ? MistakeKind::no_wait : MistakeKind::reused_memory;
    if (second.step->kind == StepKind::host_access) kind = MistakeKind::pinned_memory;
    const Race found{{kind, side_of(*first.step, first.memory.access, trace_),
                      side_of(*second.step, second.memory.access, trace_)},
                     {first.step->site, second.step->site},
                     count,
                     first.step->is_late && !second.step->is_late};
    const auto lines = [](const Race& race) {
      return std::pair(line_of(race.mistake.first.launch), line_of(race.mistake.second->launch));
    };
    const auto same = std::ranges::find(races, lines(found), lines);
    if (same == races.end()) {
      races.push_back(found);
      return;
    }
    Sites sites = found.sites;
    sites.merge(same->sites);
    if (likelihood(found) > likelihood(*same)) *same = found;
    same->sites = sites;
  }

  const GpuTrace& trace_;
  Order order_;
  Blocks blocks_;
  std::map<StreamId, std::vector<Use>> uses_;
  std::map<std::tuple<std::uint64_t, std::uint64_t, Access, Access, bool>, Pair> pairs_;
};

}  // namespace

bool is_certain(const Race& race) {
  return race.mistake.first.access == Access::writes || race.mistake.second->access == Access::writes;
}

std::vector<Race> find_races(const std::vector<GpuTrace>& traces) {
  std::vector<Race> races;
  for (const auto& trace : traces) RaceFinder(trace).add_to(races);
  std::ranges::stable_sort(races, std::greater(), likelihood);
  return races;
}

std::vector<SiteGroup> allocating_lines(const std::vector<GpuTrace>& traces) {
  std::vector<SiteGroup> lines;
  std::map<LineId, std::size_t> places;
  for (const auto& trace : traces) {
    for (const auto& step : trace.first_allocations) {
      const Side side = side_of(step, Access::uses, trace);
      const auto [place, is_new] = places.try_emplace(line_of(side.launch), lines.size());
      if (is_new) lines.push_back({side});
      lines[place->second].sites.insert(step.site);
    }
  }
  return lines;
}

std::vector<SiteGroup> users_of(const Sites& allocating, const std::vector<GpuTrace>& traces) {
  std::vector<SiteGroup> users;
  Sites seen;
  for (const auto& trace : traces) {
    Blocks blocks;
    const auto is_theirs = [&](const MemoryUse& use) {
      const Blocks::Block* block = blocks.at(use.address);
      return block != nullptr && block->allocation != nullptr && allocating.contains(block->allocation->site);
    };
    for (const auto& step : trace.steps) {
      blocks.add(step);
      if (step.kind == StepKind::work && std::ranges::any_of(step.uses, is_theirs) &&
          seen.insert(step.site).second)
        users.push_back({side_of(step, Access::reads, trace), {step.site}});
    }
  }
  return users;
}

}  // namespace crashrate
