#include "execute/cluster.h"

#include "base/error.h"
#include "model/serial.h"
#include "os/files.h"
#include "os/scratch.h"
#include "os/signals.h"
#include "os/variables.h"

namespace crashrate {

std::string SlurmTask::log_tail() const {
  const auto log = os::try_read_file(stem + ".log");
  if (!log)
    return "It left no log: it was cancelled as it waited, or the store is not on a file system that nodes "
           "share";
  return "Its log ends:\n" + log->substr(log->size() - std::min<std::size_t>(log->size(), 1000));
}

Cluster::Cluster(const SlurmPlan& plan, const std::string& run_id, fs::path folder,
                 std::function<void(const std::string&)> notify)
    : plan_(plan),
      job_name_("crashrate-" + run_id),
      queue_(job_name_, plan.options, notify),
      folder_{std::move(folder)},
      notify_(std::move(notify)) {}

const Machine& Cluster::machine() {
  if (machine_) return *machine_;
  set_up();
  if (!os::is_file(folder_.machine())) survey();
  return machine_.emplace(from_wire<Machine>(os::read_file(folder_.machine())));
}

void Cluster::set_up() {
  if (!os::find_program("sbatch", os::current_variables()))
    throw Error("--slurm needs sbatch on the PATH; run this on a cluster's login node");
  // A coordinator that was killed has left its jobs running.
  if (os::is_folder(folder_.root)) cancel_all();
  os::remove_tree(folder_.arrays());
  fs::create_directories(folder_.records());
  // Batches hold the whole environment.
  fs::permissions(folder_.root, fs::perms::owner_all);
  fs::create_directories(folder_.arrays());
  fs::remove(folder_.program());
  fs::copy_file("/proc/self/exe", folder_.program());
}

void Cluster::survey() {
  SlurmTask task;
  try {
    task = submit(std::array{Batch{}}).front();
  } catch (const Error& refusal) {
    throw InputError("{}\nCheck the options in --sbatch.", refusal.what());
  } catch (const os::Interrupted&) {
    cancel_all();
    throw;
  }
  notify_(fmt::format("Slurm job {} looks at a node; this run's jobs are named {}", task.id, job_name_));
  try {
    while (!contains(os::glob(folder_.root, "*"), folder_.machine())) {
      if (task.is_gone()) throw Error("Slurm job {} ended without a result. {}", task.id, task.log_tail());
      os::wait_readable({}, Seconds(0.2));
      os::throw_if_interrupted();
      look_for(std::array{&task});
    }
  } catch (...) {
    cancel_all();
    throw;
  }
}

std::vector<SlurmTask> Cluster::submit(std::span<const Batch> batches) {
  const fs::path array = os::make_unique_folder(folder_.arrays());
  std::vector<SlurmTask> tasks;
  for (const auto& batch : batches) {
    tasks.push_back({.stem = array / std::to_string(tasks.size())});
    os::publish_file(tasks.back().stem + ".batch", to_wire(batch));
  }
  os::write_file(array / "task.sh",
                 fmt::format("#!/bin/sh\nexec {}\n",
                             shell_join(Strings{folder_.program(), slurm_task_argument, array})));
  const Strings ids = queue_.submit(array / "task.sh", batches.size());
  for (std::size_t index = 0; auto& task : tasks) task.id = ids.at(index++);
  since_submitted_ = {};
  return tasks;
}

void Cluster::look_for(std::span<SlurmTask* const> tasks) {
  // The controller serves a whole cluster, so the longer tasks take, the less often it is asked.
  if (since_asked_.elapsed() < std::clamp(since_submitted_.elapsed() / 5, Seconds(2), Seconds(60))) return;
  const auto listed = queue_.tasks();
  since_asked_ = {};
  for (SlurmTask* task : listed ? tasks : tasks.first(0)) {
    task->absences = listed->contains(task->id) ? 0 : task->absences + 1;
    if (const auto refusal = task->absences > 0 ? os::try_read_file(task->stem + ".refusal") : std::nullopt)
      throw Error("{}", *refusal);
  }
  std::string news = listed ? "" : "squeue does not answer; waiting for it";
  if (listed && !listed->empty() && !contains(*listed, "", &Variables::value_type::second))
    news = fmt::format("waiting in Slurm's queue ({})", listed->begin()->second);
  if (!news.empty() && std::exchange(last_news_, news) != news) notify_(news);
}

void Cluster::cancel_all() {
  if (!queue_.cancel_all())
    notify_("some Slurm jobs may be left; end them with: scancel --name " + job_name_);
}

void Cluster::remove_folder() const {
  os::remove_tree(folder_.root);
  os::remove_if_empty(folder_.root.parent_path());
}

}  // namespace crashrate
