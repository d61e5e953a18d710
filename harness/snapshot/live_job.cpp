#include "snapshot/live_job.h"

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "explain/flight_record.h"
#include "explain/movement.h"
#include "os/deadline.h"
#include "os/files.h"
#include "os/tree.h"
#include "snapshot/job_parts.h"
#include "snapshot/launch_reader.h"
#include "snapshot/paused_image.h"
#include "snapshot/process_reader.h"
#include "snapshot/rank_reader.h"

namespace crashrate {
namespace {

constexpr std::size_t most_processes = 512;
/// When the later looks are, as shares of the time. They are uneven, so that they keep step with no loop.
constexpr std::array later_looks{0.13, 0.41, 1.0};

/// Nothing if it has gone, or may not be read.
std::optional<Process> look_at(pid_t pid, Symbols& symbols, Seconds& longest_pause) {
  PausedImage image(pid);
  longest_pause = std::max(longest_pause, os::while_paused(pid, std::bind_front(&PausedImage::copy, &image)));
  if (image.threads().empty()) return std::nullopt;
  ProcessReader reader(image, symbols);
  for (const auto& thread : image.threads()) reader.add_thread(thread.id, thread.was_running);
  reader.add_ties();
  return std::move(reader).finish().process;
}

void add_first_look(pid_t root, Symbols& symbols, Sighting& seen) {
  Snapshot& job = seen.job;
  const std::array own{getpid()};
  auto pids = os::descendants(own, root);
  pids.insert(pids.begin(), root);
  if (pids.size() > most_processes) {
    job.notes.insert(fmt::format("Only {} of its {} processes were read.", most_processes, pids.size()));
    pids.resize(most_processes);
  }
  Strings refusals;
  for (const pid_t pid : pids) {
    auto process = look_at(pid, symbols, seen.paused);
    if (!process && !os::proc::status(pid).has_ended()) refusals.push_back(why_unreadable(pid));
    if (!process) continue;
    process->is_root = pid == root;
    if (os::proc::is_fork(pid)) process->threads_at_fork = os::proc::status(process->parent).threads;
    add_statements(*process, text_on_disk);
    seen.more_variables.insert(os::proc::variables(pid));
    add_libraries(os::proc::mapped_code(pid), job);
    job.alive.push_back(std::move(*process));
  }
  if (!refusals.empty())
    job.notes.insert(
        fmt::format("{} of its processes could not be read: {}.", refusals.size(), refusals.front()));
}

}  // namespace

Sighting look_at_job(pid_t root, Patience patience, Symbols& symbols) {
  const os::Stopwatch clock;
  Sighting seen{.command = os::proc::command_line(root),
                .directory = os::proc::open_file(root, AT_FDCWD),
                .variables = os::proc::variables(root)};
  Snapshot& job = seen.job;
  job.source = Observed::live;
  const bool is_stopped = os::proc::status(root).state == 'T';
  add_first_look(root, symbols, seen);
  if (job.alive.empty()) return seen;
  job.ranked = read_ranks(job.alive);
  job.gpu_work = read_live_gpu_work(job.alive, symbols);
  std::int64_t looks = 1;
  bool is_computing = is_busy(job.alive);
  for (const double share : later_looks) {
    std::this_thread::sleep_for(share * (is_computing ? patience.busy : patience.blocked) - clock.elapsed());
    ++looks;
    std::vector<Process> later;
    for (auto& first : job.alive) {
      auto again = look_at(first.pid, symbols, seen.paused);
      if (again) note_movement(first, *again);
      later.push_back(again.value_or(Process{.pid = first.pid}));
    }
    job.is_stalled = !has_moved(job, later);
    is_computing = is_busy(job.alive);
    if (!job.is_stalled || (!is_computing && clock.elapsed() > patience.blocked)) break;
  }
  drop_moving_work(job, symbols);
  job.is_stalled = job.is_stalled && std::ranges::none_of(job.ranked, [](const RankProcess& one) {
                     return one.flight && is_advancing(*one.flight);
                   });
  add_to(seen.facts, "It was looked at {} times in {}, and paused for at most {:.1f} ms at a time.", looks,
         format_duration(clock.elapsed()), 1000 * seen.paused.count());
  if (is_stopped) job.notes.insert("It had been stopped, as by Ctrl-Z or SIGSTOP, and so could not move.");
  return seen;
}

std::string why_unreadable(pid_t pid) {
  const auto status = os::proc::status(pid);
  if (status.has_ended()) return fmt::format("there is no running process {}", pid);
  if (pid == getpid() || os::proc::command_line(pid).empty())
    return fmt::format("process {} is {}", pid,
                       pid == getpid() ? "crashrate itself" : "a thread of the kernel");
  if (status.tracer != 0)
    return fmt::format("process {} is traced by {} ({}), and can have only one tracer; detach that first",
                       pid, os::proc::name(status.tracer), status.tracer);
  const std::string with_sudo = fmt::format("run `sudo crashrate inspect {}`", pid);
  if (status.user != geteuid() && geteuid() != 0)
    return fmt::format("process {} belongs to another user; {}", pid, with_sudo);
  const auto scope = to_integer(trim(os::read_or_empty("/proc/sys/kernel/yama/ptrace_scope"))).value_or(0);
  if (scope >= 3)
    return "kernel.yama.ptrace_scope is 3, which forbids reading any process until the next boot";
  if (scope == 0 || geteuid() == 0)
    return fmt::format("ptrace is refused for process {}; in a container, add --cap-add SYS_PTRACE", pid);
  return fmt::format(
      "kernel.yama.ptrace_scope is {}, so you may not read process {}; {}, or `sudo sysctl "
      "kernel.yama.ptrace_scope=0`{}",
      scope, pid, with_sudo, scope == 1 ? ". Without root, start the job under `crashrate watch`" : "");
}

}  // namespace crashrate
