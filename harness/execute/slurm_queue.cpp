#include "execute/slurm_queue.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"
#include "base/pattern.h"
#include "os/command.h"
#include "os/deadline.h"
#include "os/machine.h"
#include "os/signals.h"

namespace crashrate {
namespace {

/// An interrupt must neither lose the id of a job nor keep one from being cancelled.
os::CommandResult ask_slurm(const Strings& words) {
  os::Command command{.words = words, .interruptible = false};
  // The user's defaults for these would hide tasks, or ask questions.
  std::erase_if(command.variables, [](const auto& variable) {
    return variable.first.starts_with("SQUEUE_") || variable.first.starts_with("SCANCEL_");
  });
  return os::run_command(command);
}

Strings on_cluster(const std::string& cluster) {
  return cluster.empty() ? Strings{} : Strings{"--clusters=" + cluster};
}

/// Each cluster numbers its own jobs.
std::string task_name(const std::string& id, const std::string& cluster) {
  return cluster.empty() ? id : id + " on " + cluster;
}

bool controller_was_silent(const os::CommandResult& result) {
  static const Pattern silence(
      "Socket timed out|Unable to contact slurm controller|Zero Bytes were transmitted|"
      "temporarily un|controller in standby|^no answer in");
  return silence.found_in(result.err + "\n" + result.failure);
}

}  // namespace

std::optional<Seconds> time_left_to(const std::string& task) {
  const auto result = ask_slurm({"squeue", "--all", "--noheader", "--format=%L", "--jobs=" + task});
  const auto parts = Pattern("^(([0-9]+)-)?(([0-9]+):)?([0-9]+):([0-9]+)$").search(result.out);
  if (!parts) return std::nullopt;
  const auto part = [&](int group) { return to_number(parts->at(group)).value_or(0); };
  return Seconds((86400 * part(2)) + (3600 * part(4)) + (60 * part(5)) + part(6));
}

SlurmQueue::SlurmQueue(std::string job_name, Strings options, Notify notify)
    : name_(std::move(job_name)), options_(std::move(options)), notify_(std::move(notify)) {}

std::optional<Strings> SlurmQueue::list(const std::string& cluster, const Strings& options) const {
  const auto result = ask_slurm(
      concat({{"squeue", "--all", "--noheader", "--name=" + name_, fmt::format("--user={}", os::user_id())},
              options,
              on_cluster(cluster)}));
  return result.succeeded() ? std::optional(split(result.out, "\n")) : std::nullopt;
}

/// Also those that may hold a job whose id this process never heard.
std::set<std::string> SlurmQueue::possible_clusters() const {
  static const Pattern option("(^| )(-M ?|--clusters?[= ])([^ ]+)");
  std::string named = option.extract(join(options_, " "));
  if (named.empty()) named = os::variable("SBATCH_CLUSTERS");
  std::set<std::string> clusters = clusters_;
  for (const auto& cluster : split(named, ",")) {
    if (cluster != "all") clusters.insert(cluster);
  }
  return clusters.empty() ? std::set<std::string>{""} : clusters;
}

std::optional<SlurmQueue::Array> SlurmQueue::find(const fs::path& script) const {
  for (const auto& cluster : possible_clusters()) {
    const auto jobs = list(cluster, {"--states=all", "--format=%F %o"});
    if (!jobs) return std::nullopt;
    for (const auto& job : *jobs) {
      if (job.ends_with(" " + script.string())) return Array{job.substr(0, job.find(' ')), cluster};
    }
  }
  return Array{};
}

SlurmQueue::Array SlurmQueue::send(const Strings& command) {
  const os::Deadline patience(Seconds(600));
  for (Seconds pause(1);;) {
    const auto result = ask_slurm(command);
    if (const auto id = Pattern("^([0-9]+)(;(.+))?$").search(result.out); id && result.succeeded())
      return {id->at(1), id->at(3)};
    const std::string why(trim(result.err).empty() ? result.failure : trim(result.err));
    if (!controller_was_silent(result)) throw Error("sbatch took no job: {}", why);
    notify_("Slurm does not answer; waiting for it");
    // A busy controller may have taken the job all the same, and its trials must not run twice.
    std::optional<Array> taken;
    for (; !taken; pause = std::min(2 * pause, Seconds(60))) {
      if (patience.passed()) throw Error("Slurm has not answered for ten minutes: {}", why);
      os::wait_readable({}, pause);
      os::throw_if_interrupted();
      taken = find(command.back());
    }
    if (!taken->id.empty()) return *taken;
  }
}

Strings SlurmQueue::submit(const fs::path& script, std::size_t tasks) {
  const std::string log = boost::replace_all_copy(script.parent_path().string(), "%", "%%") + "/%a.log";
  const Array array =
      send(concat({{"sbatch"},
                   options_,
                   {"--parsable", "--job-name=" + name_, fmt::format("--array=0-{}", tasks - 1),
                    "--output=" + log, "--error=" + log, "--open-mode=append", script}}));
  clusters_.insert(array.cluster);
  Strings ids;
  while (ids.size() < tasks)
    ids.push_back(task_name(fmt::format("{}_{}", array.id, ids.size()), array.cluster));
  return ids;
}

std::optional<Variables> SlurmQueue::tasks() const {
  static const Pattern task("^([0-9]+_[0-9]+) (.*)$");
  Variables reasons;
  for (const auto& cluster : clusters_) {
    const auto lines = list(cluster, {"--array", "--format=%i %r"});
    if (!lines) return std::nullopt;
    for (const auto& line : *lines) {
      if (const auto parts = task.search(line))
        reasons[task_name(parts->at(1), cluster)] = parts->at(2) == "None" ? "" : parts->at(2);
    }
  }
  return reasons;
}

bool SlurmQueue::cancel_all() const {
  bool none_left = true;
  for (const auto& cluster : possible_clusters()) {
    const auto lines = list(cluster, {"--array", "--format=%i %r"});
    Strings ids;
    for (const auto& line : lines.value_or(Strings{})) {
      if (const std::string id = Pattern("^([0-9]+_[0-9]+) ").extract(line); !id.empty()) ids.push_back(id);
    }
    none_left &= lines && (ids.empty() ||
                           ask_slurm(concat({{"scancel", "--quiet"}, on_cluster(cluster), ids})).succeeded());
  }
  return none_left;
}

}  // namespace crashrate
