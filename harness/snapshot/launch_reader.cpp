#include "snapshot/launch_reader.h"

#include <boost/core/demangle.hpp>
#include <ranges>

#include "explain/rank_stand.h"
#include "inspect/elf_file.h"
#include "model/launch.h"
#include "model/provocation.h"
#include "os/files.h"
#include "os/proc.h"
#include "os/ptrace.h"
#include "runtime/launch_ring.h"
#include "snapshot/gpu_dump.h"

namespace crashrate {
namespace {

constexpr auto ring_name = ".crashrate-launches-";

/// Knows which work has ended, from the waits that came back with no error, and from marks.
class Progress {
 public:
  /// Marks can be read only in a process that is alive.
  explicit Progress(pid_t alive) : alive_(alive) {}

  void add(const RingEntry& entry) {
    if (entry.kind == ring_mark && alive_ != 0) add_mark(entry);
    if (entry.kind == ring_event_set) events_[entry.event].push_back(entry);
    if (entry.kind == ring_context_done) raise(contexts_[entry.context], entry.began);
    if (entry.kind == ring_stream_done) raise(streams_[stream_of(entry)], entry.began);
    if (entry.kind != ring_event_done) return;
    // Another thread may have set it again during the wait.
    for (const auto& set : events_[entry.event] | std::views::reverse) {
      if (set.returned > entry.began) continue;
      raise(streams_[stream_of(set)], set.began);
      break;
    }
  }

  bool has_ended(const RingEntry& entry) {
    return entry.returned != 0 &&
           entry.returned <= std::max(contexts_[entry.context], streams_[stream_of(entry)]);
  }

  [[nodiscard]] bool is_marked(const RingEntry& entry) const { return marked_.contains(entry.returned); }

 private:
  void add_mark(const RingEntry& mark) {
    const auto [word, is_new] = words_.try_emplace(mark.event);
    if (is_new) word->second = os::ptrace::read_bytes(alive_, mark.event, 4);
    if (word->second.empty()) return;
    if (static_cast<std::int32_t>(value_in<std::uint32_t>(word->second) - mark.parameters) >= 0) {
      raise(streams_[stream_of(mark)], mark.began);
    } else {
      marked_.insert(mark.began);
    }
  }

  using Stream = std::array<std::uint64_t, 3>;
  static Stream stream_of(const RingEntry& entry) { return {entry.context, entry.stream, entry.thread}; }
  static void raise(std::uint64_t& mark, std::uint64_t to) { mark = std::max(mark, to); }

  pid_t alive_;
  std::map<std::uint64_t, std::string> words_;  ///< By address.
  std::set<std::uint64_t> marked_;
  std::map<std::uint64_t, std::uint64_t> contexts_;
  std::map<Stream, std::uint64_t> streams_;
  std::map<std::uint64_t, std::vector<RingEntry>> events_;
};

template <typename Number>
std::vector<Number> numbers_in(std::string_view bytes) {
  std::vector<Number> numbers(bytes.size() / sizeof(Number));
  bytes.copy(reinterpret_cast<char*>(numbers.data()), numbers.size() * sizeof(Number));
  return numbers;
}

/// Oldest first, without one that a thread was writing as it died.
std::vector<RingEntry> entries_in(std::span<const RingEntry> slots, std::uint64_t count) {
  std::vector<RingEntry> entries;
  for (std::uint64_t index = count - std::min<std::uint64_t>(count, slots.size()); index < count; ++index) {
    if (slots[index % slots.size()].number == index + 1) entries.push_back(slots[index % slots.size()]);
  }
  return entries;
}

std::string stream_name(const RingEntry& entry) {
  if (entry.thread != 0) return fmt::format("thread {}", entry.thread);
  return entry.stream == 1 ? "default" : fmt::format("{:#x}", entry.stream);
}

/// The process could write anywhere in its ring, so nothing in it is trusted to be in range.
class RingReader {
 public:
  RingReader(const Ring& ring, const std::optional<GpuDump>& dump, Symbols& symbols)
      : ring_(ring), parameters_(dump ? dump->parameters : ""), symbols_(symbols) {
    work_.pid = static_cast<int>(ring.pid);
    work_.has_error = ring.error != 0;
    if (dump) work_.dumped = dump->kernel;
  }

  GpuWork read(bool is_alive = false) && {
    auto entries = entries_in(ring_.entries, ring_.entry_count);
    Progress progress(is_alive ? work_.pid : 0);
    for (const auto& entry : entries) progress.add(entry);
    std::erase_if(entries, [](const RingEntry& entry) { return entry.kind > ring_graph; });
    for (std::size_t left = entries.size(); const auto& entry : entries) {
      const bool has_ended = progress.has_ended(entry);
      if (left-- > listed_launches && has_ended) continue;
      work_.launches.push_back(launch_of(entry, has_ended));
      work_.launches.back().is_marked = progress.is_marked(entry);
      if (!has_ended && work_.oldest_open == 0) work_.oldest_open = entry.number;
    }
    for (const auto& entry : entries_in(ring_.captures, ring_.capture_count)) {
      if (entry.kind == ring_kernel) work_.in_graphs.push_back(launch_of(entry, false));
    }
    work_.has_all_in_graphs = ring_.capture_count <= ring_captures;
    return std::move(work_);
  }

  GpuTrace trace() && {
    GpuTrace trace;
    for (const auto& entry : entries_in(ring_.entries, ring_.entry_count)) {
      // Without a wait that has been lost, the work before it would seem to race.
      if (entry.detail != 0 && text(entry.detail).empty()) trace.steps.clear();
      if (entry.kind != ring_refused && !text(entry.detail).empty()) trace.steps.push_back(step_of(entry));
    }
    for (const auto& entry : entries_in(ring_.captures, ring_.capture_count)) {
      if (entry.kind == ring_allocated && !text(entry.detail).empty())
        trace.first_allocations.push_back(step_of(entry));
    }
    trace.stacks = std::move(work_.stacks);
    return trace;
  }

 private:
  GpuStep step_of(const RingEntry& entry) {
    using enum StepKind;
    constexpr std::array kinds{work,        work,     work,         work,     set_event, event_done,
                               stream_done, all_done, stream_waits, allocate, release,   host_access};
    static_assert(kinds.size() == ring_host_access + 1);
    RingDetail detail{};
    const std::size_t size = text(entry.detail).copy(reinterpret_cast<char*>(&detail), sizeof detail);
    GpuStep step{kinds.at(entry.kind % kinds.size()),
                 entry.number,
                 entry.context,
                 static_cast<int>(detail.stream_number),
                 detail.is_blocking != 0,
                 detail.is_late != 0,
                 entry.event,
                 detail.site,
                 {},
                 launch_of(entry, false)};
    const bool is_work = step.kind == work;
    step.launch.stream = !is_work ? "" : std::to_string(step.stream);
    if (is_work && step.stream == 0) step.launch.stream = "default";
    for (std::size_t at = 0; offsetof(RingDetail, uses) + ((at + 1) * sizeof *detail.uses) <= size; ++at) {
      const auto& [address, bytes, access] = detail.uses[at];
      step.uses.push_back({address, bytes, static_cast<Access>(access % (ring_writes + 1))});
    }
    return step;
  }

  /// Empty if it has been overwritten.
  [[nodiscard]] std::string_view text(RingText at) const {
    if (at == 0 || ring_.text_end - at > ring_text_bytes) return {};
    const std::string_view rest = std::string_view(reinterpret_cast<const char*>(ring_.text), ring_text_bytes)
                                      .substr(at % ring_text_bytes);
    const auto length = numbers_in<std::uint64_t>(rest.substr(0, 8));
    return length.empty() ? "" : rest.substr(8, length.front());
  }

  void add_frame(std::string_view frame, CallStack& stack) {
    const std::size_t end = frame.find('\0', 8);
    const std::uint64_t number = numbers_in<std::uint64_t>(frame).front();
    const std::string function(frame.substr(8, end - 8));
    const std::string file(frame.substr(end + 1));
    if (!function.empty()) stack.python.push_back({function, file, static_cast<int>(number)});
    if (!function.empty() || file.empty() || is_our_preload(file)) return;
    Symbols::Table& table = tables_[file];
    if (!table) table = symbols_.table_of(file);
    auto place = table(number);
    stack.native.push_back({file, number, place.function, place.source, place.inlined});
  }

  std::size_t stack_at(RingText at) {
    const auto [known, is_new] = stacks_.try_emplace(at, 0);
    if (!is_new) return known->second;
    CallStack stack;
    for (const RingText frame : numbers_in<RingText>(text(at))) {
      // Without this frame, one further out would pass for the place.
      if (text(frame).find('\0', 8) == std::string_view::npos) return 0;
      add_frame(text(frame), stack);
    }
    work_.stacks.push_back(std::move(stack));
    return known->second = work_.stacks.size() - 1;
  }

  [[nodiscard]] std::optional<bool> has_dumped_parameters(const RingEntry& entry) const {
    const auto layout = numbers_in<std::uint32_t>(text(entry.layout));
    if (layout.empty() || parameters_.empty()) return std::nullopt;
    std::uint64_t digest = 0;
    for (std::size_t index = 0; index + 1 < layout.size(); index += 2) {
      if (std::size_t{layout[index]} + layout[index + 1] > parameters_.size()) return false;
      digest = with_parameter(digest, parameters_.data() + layout[index], layout[index + 1]);
    }
    return digest == entry.parameters;
  }

  GpuLaunch launch_of(const RingEntry& entry, bool has_ended) {
    const auto [name, is_new] = names_.try_emplace(entry.name);
    if (is_new) name->second = demangle(std::string(text(entry.name)));
    const std::string step = boost::core::demangle(std::string(text(entry.node)).c_str());
    static_assert(ring_copy == static_cast<int>(WorkKind::copy) &&
                  ring_graph == static_cast<int>(WorkKind::graph));
    return {.kind = static_cast<WorkKind>(std::min<std::uint32_t>(entry.kind, ring_graph)),
            .name = name->second,
            .stream = stream_name(entry),
            .sizes = {entry.grid[0], entry.grid[1], entry.grid[2], entry.block[0], entry.block[1],
                      entry.block[2]},
            .stack = stack_at(entry.stack),
            .backward_step =
                step.starts_with("torch::") && !contains(step, "<") ? step.substr(step.rfind(':') + 1) : step,
            .forward = stack_at(entry.forward),
            .has_ended = has_ended,
            .has_dumped_parameters = has_dumped_parameters(entry)};
  }

  const Ring& ring_;
  std::string parameters_;
  Symbols& symbols_;
  GpuWork work_;
  std::map<RingText, std::size_t> stacks_;
  std::map<RingText, std::string> names_;
  std::map<std::string, Symbols::Table> tables_;
};

void visit_ring(const fs::path& file, const std::function<void(const Ring&)>& visit) {
  if (!os::is_file(file) || os::size_of_file(file) != sizeof(Ring)) return;
  const auto words = numbers_in<std::uint64_t>(os::read_or_empty(file));
  if (words.size() * 8 == sizeof(Ring)) visit(*reinterpret_cast<const Ring*>(words.data()));
}

void for_each_ring(const fs::path& folder, const std::function<void(const Ring&)>& visit) {
  for (const auto& file : os::glob(folder, std::string(ring_name) + "*")) visit_ring(file, visit);
}

}  // namespace

Variables recording_in(const fs::path& folder) {
  return {{RING_VARIABLE, folder / ring_name}};
}

Variables dumping_in(const fs::path& folder) {
  // Never with skip_abort: driver 580 then lets some faults pass with no error, and crashes at exit.
  return {{"CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1"},
          {"CUDA_COREDUMP_SHOW_PROGRESS", "1"},
          {"CUDA_COREDUMP_GENERATION_FLAGS", small_dump_flags},
          {"CUDA_COREDUMP_FILE", folder / gpu_dump_name}};
}

std::vector<RingState> ring_states(const fs::path& folder) {
  std::vector<RingState> all;
  for (const auto& file : os::glob(folder, std::string(ring_name) + "*")) {
    const auto head = numbers_in<std::uint64_t>(os::read_part(file, 0, offsetof(Ring, entries)));
    const auto at = [&](std::size_t offset) { return head.at(offset / sizeof(std::uint64_t)); };
    // One that is being made has no pid yet.
    if (head.size() * sizeof(std::uint64_t) == offsetof(Ring, entries) && at(offsetof(Ring, pid)) != 0)
      all.push_back({file, static_cast<int>(at(offsetof(Ring, pid))), at(offsetof(Ring, entry_count)),
                     static_cast<int>(at(offsetof(Ring, error)))});
  }
  return all;
}

std::vector<GpuWork> read_gpu_work(const fs::path& folder, Symbols& symbols) {
  const auto dumps = os::glob(folder, "gpu-*.core");
  const fs::path first = dumps.empty() ? "" : std::ranges::min(dumps, {}, os::modified);
  const auto dump = dumps.empty() ? std::nullopt : read_gpu_dump(first);
  std::vector<GpuWork> all;
  for_each_ring(folder, [&](const Ring& ring) {
    if (first.empty() || first.filename() == fmt::format("gpu-{}.core", ring.pid))
      all.push_back(RingReader(ring, dump, symbols).read());
  });
  if (dump && all.empty()) all.push_back({.dumped = dump->kernel});
  return all;
}

std::vector<GpuWork> read_live_gpu_work(const std::vector<Process>& alive, Symbols& symbols) {
  std::vector<GpuWork> all;
  for (const auto& process : alive) {
    if (std::ranges::none_of(process.threads, is_in_driver)) continue;
    const fs::path start = os::lookup(os::proc::variables(process.pid), RING_VARIABLE);
    for (const auto& state :
         start.is_absolute() ? ring_states(start.parent_path()) : std::vector<RingState>{}) {
      if (state.pid == process.pid)
        visit_ring(state.file,
                   [&](const Ring& ring) { all.push_back(RingReader(ring, {}, symbols).read(true)); });
    }
  }
  return all;
}

void drop_moving_work(Snapshot& job, Symbols& symbols) {
  const auto later = read_live_gpu_work(job.alive, symbols);
  std::erase_if(job.gpu_work, [&](const GpuWork& work) {
    const auto again = std::ranges::find(later, work.pid, &GpuWork::pid);
    return again == later.end() || again->oldest_open != work.oldest_open;
  });
}

std::vector<GpuTrace> read_gpu_traces(const fs::path& folder, Symbols& symbols) {
  std::vector<GpuTrace> all;
  for_each_ring(folder, [&](const Ring& ring) { all.push_back(RingReader(ring, {}, symbols).trace()); });
  return all;
}

}  // namespace crashrate
