
#include <deque>

#include "base/error.h"
#include "execute/local_slots.h"
#include "execute/slurm_folder.h"
#include "execute/slurm_queue.h"
#include "inspect/examiner.h"
#include "inspect/gpu.h"
#include "model/serial.h"
#include "os/variables.h"

namespace crashrate {
namespace {

/// Slurm ends a task by signalling its processes one by one, so a trial may die of that before the task hears
/// of it. A record is published only once the task has outlived the trial by this long.
constexpr Seconds quarantine(0.5);

std::string hardware_of(const Machine& machine) {
  Strings names;
  for (const auto& gpu : machine.inventory.gpus) names.push_back(gpu.name);
  std::ranges::sort(names);
  return names.empty() ? "no GPU"
                       : fmt::format("{} with driver {}", join(names, ", "), machine.inventory.driver);
}

std::shared_ptr<const Launch> for_this_node(Launch launch, const Machine& node) {
  launch.keeping.spool.clear();  // Every record must pass the quarantine.
  for (const auto& [name, value] : os::current_variables()) {
    if (belongs_to_job(name)) launch.environment.emplace(name, value);
  }
  for (std::size_t index = 0; auto& gpu : launch.gpus) gpu = node.inventory.gpus.at(index++).selector;
  return std::make_shared<const Launch>(std::move(launch));
}

/// A job's own numbers for its GPUs start at 0 whichever cards it got, so only a UUID names one.
void name_place(TrialRecord& trial, const Machine& node) {
  Strings cards;
  for (const auto& gpu : node.inventory.gpus) {
    if (trial.gpu.empty() || trial.gpu == gpu.selector)
      cards.push_back(gpu.uuid.empty() ? gpu.selector : gpu.uuid);
  }
  trial.node = node.name;
  trial.gpu = join(cards, ",");
  if (!trial.obstacle.empty()) trial.obstacle = fmt::format("on {}, {}", node.name, trial.obstacle);
}

/// A file that cannot be read must not cost the trial.
void examine(TrialRecord& trial, Examiner& examiner, const Machine& node) {
  try {
    trial.examination = examiner.examine(trial, node.inventory.cuda_version);
  } catch (const std::exception& error) {
    os::throw_if_interrupted();
    trial.examination.emplace();
    add_to(trial.notes, "Some libraries on {} could not be read: {}", trial.node, error.what());
  }
}

/// No trial starts after `last_start`: if it hung, Slurm would end the task before the timeout counted it.
void run_batch(const SlurmFolder& folder, Batch batch, const Machine& node, const os::Deadline& last_start) {
  // After a requeue, the task starts again from the top.
  std::erase_if(batch.trials, [&](const TrialRequest& trial) { return os::is_file(folder.record(trial)); });
  std::map<int, std::shared_ptr<const Launch>> launches;
  for (const auto& [arm, launch] : batch.launches) launches[arm] = for_this_node(launch, node);

  LocalSlots slots(batch.jobs);
  Examiner examiner;
  std::deque<std::pair<TrialRecord, os::Deadline>> held;
  std::span waiting(batch.trials);
  for (int unpublished = 0; unpublished > 0 || !waiting.empty(); os::throw_if_interrupted()) {
    if (last_start.passed()) waiting = {};
    for (; !waiting.empty() && slots.has_room(); waiting = waiting.subspan(1), ++unpublished)
      slots.start(waiting.front(), launches.at(waiting.front().arm));
    for (auto& trial : slots.wait(Seconds(0.05))) {
      name_place(trial, node);
      examine(trial, examiner, node);
      if (!trial.obstacle.empty()) waiting = {};
      held.emplace_back(std::move(trial), quarantine);
    }
    for (; !held.empty() && held.front().second.passed(); held.pop_front(), --unpublished) {
      os::throw_if_interrupted();
      os::publish_file(folder.record(held.front().first.request), to_wire(held.front().first));
    }
  }
}

/// For how long trials can be started and still reach their timeouts within the task's time limit.
Seconds time_for_starting(const Batch& batch, const std::string& task) {
  constexpr Seconds to_read_a_hang(10);
  Seconds timeout{};
  for (const auto& [arm, launch] : batch.launches) timeout = std::max(timeout, launch.options.timeout);
  const Seconds left = time_left_to(task).value_or(Seconds::max());
  if (left > timeout + 2 * to_read_a_hang) return left - timeout - to_read_a_hang;
  throw Unavailable(
      "a Slurm task has {} left, so it would end before a hang reached the timeout of {}; raise --time in "
      "--sbatch, or lower --timeout",
      format_duration(left), format_duration(timeout));
}

void require_same_hardware(const Machine& node, const Machine& first) {
  if (hardware_of(node) == hardware_of(first)) return;
  throw Unavailable(
      "{} has {}, but the run began on {} with {}. Rates under different conditions are never pooled, so "
      "resume with --constraint or --exclude in --sbatch",
      node.name, hardware_of(node), first.name, hardware_of(first));
}

}  // namespace

std::optional<int> run_slurm_task(const Strings& arguments) {
  if (arguments.size() != 3 || arguments[1] != slurm_task_argument) return std::nullopt;
  const Variables variables = os::current_variables();
  const fs::path array = arguments[2];
  const SlurmFolder folder{array.parent_path().parent_path()};
  const std::string stem = array / os::lookup(variables, "SLURM_ARRAY_TASK_ID");
  const auto batch = os::try_read_file(stem + ".batch");
  if (!batch) return 0;  // The coordinator has all of it, or no longer wants it.

  Machine node = survey_machine(variables);
  if (variables.contains("SLURMD_NODENAME")) node.name = variables.at("SLURMD_NODENAME");
  if (!os::is_file(folder.machine())) os::publish_file(folder.machine(), to_wire(node));
  try {
    require_same_hardware(node, from_wire<Machine>(os::read_file(folder.machine())));
    const auto work = from_wire<Batch>(*batch);
    const std::string task =
        os::lookup(variables, "SLURM_ARRAY_JOB_ID") + "_" + os::lookup(variables, "SLURM_ARRAY_TASK_ID");
    run_batch(folder, work, node, os::Deadline(time_for_starting(work, task)));
  } catch (const Unavailable& refusal) {
    os::publish_file(stem + ".refusal", refusal.what());
    throw;
  }
  return 0;
}

}  // namespace crashrate
