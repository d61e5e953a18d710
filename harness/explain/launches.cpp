#include "explain/launches.h"

#include <functional>
#include <ranges>

#include "explain/frames.h"
#include "explain/owner.h"
#include "explain/rank_stand.h"

namespace crashrate {
namespace {

using Launches = std::vector<const GpuLaunch*>;

/// The stored form of a place allows no more.
std::string one_word(const std::string& function) {
  return join(split(plain_name(function), " "), "");
}

/// nvcc gives each kernel a function on the host, with the same name and the line of its definition.
bool is_kernel_stub(const CodePlace& place, const GpuLaunch& launch) {
  return contains(place.function, "__device_stub_") || place.file.ends_with(".stub.c") ||
         (!launch.name.empty() && plain_name(place.function) == plain_name(launch.name));
}

std::optional<CodePlace> users_place(std::span<const CodePlace> python, const std::vector<Frame>& native,
                                     const GpuLaunch& launch) {
  for (const auto& place : python) {
    if (is_users_python(place.file, {})) return place;
  }
  for (const auto& frame : native) {
    for (const auto& place : users_places_in(frame, {})) {
      if (!is_kernel_stub(place, launch)) return CodePlace{one_word(place.function), place.file, place.line};
    }
  }
  return std::nullopt;
}

/// For a program that is all installed, or has no line numbers.
CodePlace callers_place(const CallStack& stack, const GpuLaunch& launch) {
  static const Pattern framework("-packages/(torch|cupy|cupyx|jax|triton)/|^<");
  static const Pattern cuda("^_*(cuda|libcudart)");
  for (const auto& place : stack.python) {
    if (!framework.found_in(place.file)) return place;
  }
  for (const auto& frame : stack.native) {
    const CodePlace place{one_word(frame.function), frame.path};
    if (!is_shared_library(frame.path) && !place.function.empty() && !cuda.found_in(place.function) &&
        !is_runtime(frame) && !is_kernel_stub(place, launch))
      return place;
  }
  return {};
}

Launches those_of(Launches launches, const auto& fits) {
  std::erase_if(launches, [&](const GpuLaunch* launch) { return !fits(*launch); });
  return launches;
}

/// For evidence that may fit none, as when a graph's parameters were changed after its capture.
Launches narrowed(const Launches& launches, const auto& fits) {
  const Launches fitting = those_of(launches, fits);
  return fitting.empty() ? launches : fitting;
}

Launches fitting_the_fault(Launches launches, const GpuWork& work, const Ending& ending) {
  const DumpedKernel named = work.dumped.value_or(DumpedKernel{ending.was_dumped ? ending.kernel : ""});
  if (named.name.empty()) {
    // An assertion names the function that it is in, which may be the kernel.
    return narrowed(launches, [&](const GpuLaunch& launch) {
      const std::string name = plain_name(ending.kernel);
      return !name.empty() && ("::" + plain_name(launch.name)).ends_with("::" + name);
    });
  }
  launches = those_of(launches, [&](const GpuLaunch& launch) {
    return launch.kind == WorkKind::kernel && (launch.name.empty() || launch.name == named.name);
  });
  launches = narrowed(launches, [&](const GpuLaunch& launch) { return launch.sizes == named.sizes; });
  launches =
      narrowed(launches, [](const GpuLaunch& launch) { return launch.has_dumped_parameters != false; });
  return narrowed(launches, [](const GpuLaunch& launch) { return launch.has_dumped_parameters == true; });
}

/// One stands for all from its place.
void add_suspect(const LaunchPlace& found, Ending& ending) {
  const auto same = std::ranges::find(ending.suspects, line_of(found), line_of);
  if (same == ending.suspects.end()) {
    ending.suspects.push_back(found);
  } else if (same->kernel != found.kernel) {
    same->kernel.clear();
  }
}

void add_suspects(const GpuWork& work, Ending& ending) {
  Launches open;
  for (const auto& launch : work.launches) open.push_back(&launch);
  std::erase_if(open, std::mem_fn(&GpuLaunch::has_ended));
  const Launches graphs =
      those_of(open, [](const GpuLaunch& launch) { return launch.kind == WorkKind::graph; });
  const auto is_captured = [&](const GpuLaunch* launch) {
    return !work.in_graphs.empty() && launch >= &work.in_graphs.front() && launch <= &work.in_graphs.back();
  };
  // With no kernel to look for, a graph stands for all that is in it.
  const bool has_name = work.dumped || !ending.kernel.empty();
  for (const auto& launch :
       has_name && !graphs.empty() ? std::span(work.in_graphs) : std::span<const GpuLaunch>())
    open.push_back(&launch);
  Launches fitting = fitting_the_fault(open, work, ending);
  const bool is_exact = contains(fitting, true, &GpuLaunch::has_dumped_parameters);
  const bool is_contradicted = work.dumped && std::ranges::all_of(fitting, [&](const GpuLaunch* launch) {
                                 return launch->has_dumped_parameters == false ||
                                        (!work.dumped->sizes.empty() && launch->sizes != work.dumped->sizes);
                               });
  // A graph may have been built or changed by hand, and nothing is known of what is in that.
  if (!is_exact && (work.in_graphs.empty() || !work.has_all_in_graphs || fitting.empty() || is_contradicted))
    fitting.insert(fitting.end(), graphs.begin(), graphs.end());
  // Or the launch was not seen at all, as one by another kernel is not.
  const GpuLaunch unseen{.name = work.dumped.value_or(DumpedKernel{}).name};
  if (is_contradicted && graphs.empty() && !fitting.empty()) fitting.push_back(&unseen);

  std::vector<CodePlace> graph_places;
  for (const auto* graph : graphs) {
    const CodePlace place = place_of_launch(*graph, work.stacks).place;
    if (!contains(graph_places, place)) graph_places.push_back(place);
  }
  for (const auto* launch : fitting) {
    LaunchPlace found = place_of_launch(*launch, work.stacks);
    found.is_captured = is_captured(launch);
    if (found.is_captured && graph_places.size() == 1) found.graph_launch = graph_places.front();
    if (launch->kind != WorkKind::kernel) found.kernel.clear();
    add_suspect(found, ending);
  }
}

}  // namespace

LineId line_of(const LaunchPlace& launch) {
  const auto& [function, file, line] = launch.place;
  return {file, line, line == 0 ? function : "", launch.backward_step.empty()};
}

LaunchPlace place_of_launch(const GpuLaunch& launch, const std::vector<CallStack>& stacks) {
  LaunchPlace found{launch.name, launch.stream};
  const CallStack* stack = &stacks.at(launch.stack);
  std::span python = stack->python;
  if (!launch.backward_step.empty()) {
    // The user's own backward function or hook is the place. The call that began the pass is not.
    static const Pattern engine(R"(/torch/autograd/(graph|__init__)\.py$)");
    python = {python.begin(), std::ranges::find_if(python, [](const CodePlace& place) {
                return engine.found_in(place.file) &&
                       (contains(place.function, "backward") || place.function == "grad");
              })};
    if (!users_place(python, {}, launch)) {
      stack = &stacks.at(launch.forward);
      python = stack->python;
      found.backward_step = launch.backward_step;
    }
  }
  const auto own = users_place(python, stack->native, launch);
  found.place = own ? *own : callers_place(*stack, launch);
  found.is_users = own.has_value();
  return found;
}

void add_launches(const std::vector<GpuWork>& processes, Ending& ending) {
  const bool any_has_error = std::ranges::any_of(processes, &GpuWork::has_error);
  for (const auto& work : processes) {
    if (any_has_error && !work.has_error) continue;
    add_suspects(work, ending);
    if (work.dumped && ending.kernel.empty()) ending.kernel = work.dumped->name;
    if (work.dumped) ending.kernel_line = work.dumped->line;
    if (!ending.launches.empty()) continue;
    for (const auto& launch : std::span(work.launches).last(std::min(work.launches.size(), listed_launches)))
      ending.launches.push_back(place_of_launch(launch, work.stacks));
  }
}

void add_running_kernel(const std::vector<GpuWork>& processes, Ending& ending) {
  static const Pattern waiting("^cu(da)?((Stream|Event|Ctx|Device)Synchronize|Memcpy)");
  const Thread* culprit = ending.outcome == Outcome::hung ? culprit_of(ending) : nullptr;
  if (culprit == nullptr || !is_in_driver(*culprit)) return;
  const auto work = std::ranges::find(processes, ending.processes.front().pid, &GpuWork::pid);
  if (work == processes.end()) return;
  // Work can only wait for earlier work, so it is the stream with the oldest that holds up the rest.
  Launches open;
  for (const auto& launch : work->launches) {
    if (launch.has_ended || (!open.empty() && launch.stream != open.front()->stream)) continue;
    open.push_back(&launch);
    if (launch.is_marked) break;
  }
  const auto is_collective = [](const GpuLaunch* launch) { return launch->name.starts_with("nccl"); };
  if (open.empty() || std::ranges::any_of(open, is_collective) ||
      (!open.back()->is_marked && !passes_through(*culprit, waiting)))
    return;
  // Copies get no marks, and always end.
  for (const auto* launch : those_of(open, [](const GpuLaunch& one) { return one.kind != WorkKind::copy; })) {
    LaunchPlace found = place_of_launch(*launch, work->stacks);
    if (launch->kind != WorkKind::kernel) found.kernel.clear();
    add_suspect(found, ending);
  }
}

std::string kernel_of(const Ending& ending) {
  const auto is_first = [&](const LaunchPlace& one) { return one.kernel == ending.suspects.front().kernel; };
  const bool agree = !ending.suspects.empty() && !ending.suspects.front().kernel.empty() &&
                     std::ranges::all_of(ending.suspects, is_first);
  return agree ? ending.suspects.front().kernel : ending.kernel;
}

}  // namespace crashrate
