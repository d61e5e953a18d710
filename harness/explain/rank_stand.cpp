#include "explain/rank_stand.h"

#include "explain/flight_record.h"
#include "explain/frames.h"
#include "explain/hang.h"
#include "explain/owner.h"
#include "explain/signature.h"
#include "explain/waits.h"

namespace crashrate {
namespace {

using ThreadIn = WaitGraph::Node;

/// A thread's call to the other ranks.
struct Communication {
  std::string name;  ///< Empty if the stack does not tell.
  bool is_steady = true;
};

std::optional<Communication> communication_in_python(ThreadIn at) {
  const PythonThread* python = python_stack_of(*at.process, *at.thread);
  std::optional<Communication> found;
  for (int depth = 0;
       const auto& frame : python == nullptr ? std::span<const CodePlace>() : task_of(*python)) {
    if (is_users_python(frame.file, *at.process)) break;
    if (frame.file.ends_with("/torch/distributed/distributed_c10d.py"))
      found = {frame.function, python->moving <= depth};
    ++depth;
  }
  return found;
}

std::optional<Communication> communication_in(ThreadIn at) {
  static const Pattern named("^[Pp]?((?:MPI_|nccl)[A-Z][A-Za-z_]*)$");
  static const Pattern unnamed("^(c10d|gloo)::");
  static const Pattern of_pair("::(Send|Recv)Work::");
  if (auto found = communication_in_python(at)) return found;
  std::optional<Communication> found;
  for (int depth = 0; const auto& frame : at.thread->frames) {
    if (runs_python_code(frame)) break;
    std::string name = named.extract(frame.function);
    if (const std::string pair = of_pair.extract(frame.function); !pair.empty())
      name = pair == "Send" ? "send" : "recv";
    if (!name.empty() || unnamed.found_in(frame.function) || module_of(frame).starts_with("libmpi."))
      found = {name.empty() && found ? found->name : name, at.thread->moving <= depth};
    ++depth;
  }
  if (found && found->name.empty() && is_exiting(*at.thread)) found->name = "exit";
  return found;
}

/// A backend's own threads wait for the main one in ways that look like deadlocks, so that comes first.
std::optional<ThreadIn> waiter_among(const std::vector<Process>& stacks) {
  for (const auto& process : stacks) {
    for (const auto& thread : process.threads) {
      if (thread.is_main && (communication_in({&process, &thread}) || is_in_driver(thread)))
        return ThreadIn{&process, &thread};
    }
  }
  return std::nullopt;
}

Activity activity_of(ThreadIn at) {
  static const Pattern sleeping("nanosleep|^time_sleep");
  const auto& [process, thread] = at;
  const PythonThread* python = python_stack_of(*process, *thread);
  if (is_in_driver(*thread)) return Activity::waits_for_gpu;
  if (thread->running || thread->moving > 0 || (python != nullptr && python->moving > 0))
    return Activity::computes;
  if (thread->wait.kind == WaitKind::pipe_data) return Activity::reads_pipe;
  if (waits_for_lock(*thread) || waits_for_python_lock(*process, *thread)) return Activity::waits_for_lock;
  return is_inside(*thread, sleeping) ? Activity::sleeps : Activity::blocked;
}

/// The user's line, and the function that it has called.
Stand line_and_call(ThreadIn at) {
  if (const PythonThread* python = python_stack_of(*at.process, *at.thread)) {
    const CodePlace* line = innermost_users_frame(*python, *at.process);
    if (line == nullptr) return {.waiting_in = python->frames.front().function};
    return {.waiting_in = line == python->frames.data() ? "" : std::prev(line)->function, .place = *line};
  }
  Stand stand;
  for (const auto& frame : at.thread->frames) {
    if (const auto places = users_places_in(frame, {}); !places.empty()) {
      stand.place = {join(split(plain_name(places[0].function), " "), ""), places[0].file, places[0].line};
      break;
    }
    if (!is_shared_library(frame.path)) break;
    stand.waiting_in = plain_name(frame.function);
  }
  return stand;
}

}  // namespace

Stand stand_of(const std::vector<Process>& stacks, const std::optional<FlightRecord>& flight) {
  const RecordedCall* open = flight ? open_call_in(*flight) : nullptr;
  auto at = waiter_among(stacks);
  if (const auto culprits = WaitGraph(stacks).culprits(); !at && !culprits.empty()) at = culprits.front();
  if (!at)
    return open == nullptr ? Stand{Activity::unknown}
                           : Stand{Activity::communicates, open->operation, open->place};

  Stand stand = line_and_call(*at);
  stand.activity = activity_of(*at);
  const auto call = communication_in(*at);
  if (call && !call->is_steady) return {Activity::moves};
  if (call) stand = {Activity::communicates, call->name, stand.place};
  // NCCL's calls return at once, and the rank waits wherever it next needs the GPU.
  if (open != nullptr && (call ? call->name.empty() : stand.activity == Activity::waits_for_gpu))
    return {Activity::communicates, open->operation, open->place.line > 0 ? open->place : stand.place};
  if (stand.activity == Activity::computes) stand.waiting_in.clear();
  return stand;
}

std::vector<Process> with_stand_first(std::vector<Process> stacks) {
  const auto at = waiter_among(stacks);
  const auto culprits = at ? std::vector{*at} : WaitGraph(stacks).culprits();
  put_first(culprits, stacks);
  return stacks;
}

bool is_waiting(const Stand& stand) {
  return stand.activity == Activity::communicates || stand.activity == Activity::gave_up;
}

bool has_left(const Stand& stand) {
  static const Pattern leaving("^(destroy_process_group|exit|MPI_Finalize|ncclComm(Destroy|Finalize))$");
  return stand.activity == Activity::ended ||
         (stand.activity == Activity::communicates && leaving.found_in(stand.waiting_in));
}

bool is_in_driver(const Thread& thread) {
  const auto is_driver = [](const Frame& frame) { return module_of(frame).starts_with("libcuda.so"); };
  const auto own = own_frames(thread.frames);
  // The driver's own threads have nothing else.
  return std::ranges::any_of(own, is_driver) &&
         (is_callers_thread(thread) || !std::ranges::all_of(own, is_driver));
}

}  // namespace crashrate
