#include "execute/slurm_queue.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"
#include "base/pattern.h"
#include "os/command.h"
#include "os/machine.h"

namespace crashrate {
namespace {

/// An interrupt must neither lose the id of a job nor keep one from being cancelled.
os::CommandResult ask_slurm(const Words& words) {
  os::Command command{.words = words, .interruptible = false};
  // The user's defaults for these would hide tasks, or ask questions.
  std::erase_if(command.variables, [](const auto& variable) {
    return variable.first.starts_with("SQUEUE_") || variable.first.starts_with("SCANCEL_");
  });
  return os::run_command(command);
}

}  // namespace

std::optional<Seconds> time_left_to(const std::string& task) {
  const auto result = ask_slurm({"squeue", "--all", "--noheader", "--format=%L", "--jobs=" + task});
  const auto parts = Pattern("^(([0-9]+)-)?(([0-9]+):)?([0-9]+):([0-9]+)$").search(result.out);
  if (!parts) return std::nullopt;
  const auto part = [&](int group) { return to_number(parts->at(group)).value_or(0); };
  return Seconds((86400 * part(2)) + (3600 * part(4)) + (60 * part(5)) + part(6));
}

std::string SlurmQueue::submit(const std::filesystem::path& script, std::size_t tasks) {
  const std::string log = boost::replace_all_copy(script.parent_path().string(), "%", "%%") + "/%a.log";
  const auto result =
      ask_slurm(concat({{"sbatch"},
                        options_,
                        {"--parsable", "--job-name=" + name_, fmt::format("--array=0-{}", tasks - 1),
                         "--output=" + log, "--error=" + log, "--open-mode=append", script}}));
  const auto id = Pattern("^([0-9]+)(;(.+))?$").search(result.out);
  if (!result.succeeded() || !id)
    throw Error("sbatch took no job: {}", trim(result.err).empty() ? result.failure : trim(result.err));
  if (!id->at(3).empty()) cluster_ = {"--clusters=" + id->at(3)};
  return id->at(1);
}

std::optional<Variables> SlurmQueue::tasks() const {
  static const Pattern task("^([0-9]+_[0-9]+) (.*)$");
  const auto result = ask_slurm(concat({{"squeue", "--all", "--array", "--noheader", "--format=%i %r",
                                         "--name=" + name_, fmt::format("--user={}", os::user_id())},
                                        cluster_}));
  if (!result.succeeded()) return std::nullopt;
  Variables reasons;
  for (const auto& line : split(result.out, "\n")) {
    if (const auto parts = task.search(line))
      reasons[parts->at(1)] = parts->at(2) == "None" ? "" : parts->at(2);
  }
  return reasons;
}

bool SlurmQueue::cancel_all() const {
  const auto left = tasks();
  if (!left || left->empty()) return left.has_value();
  Words command = concat({{"scancel", "--quiet"}, cluster_});
  for (const auto& [id, reason] : *left) command.push_back(id);
  return ask_slurm(command).succeeded();
}

}  // namespace crashrate
