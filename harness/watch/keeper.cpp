#include "watch/keeper.h"

#include <unistd.h>

#include <csignal>

#include "base/signals.h"
#include "explain/ending.h"
#include "explain/output.h"
#include "logs/reader.h"
#include "model/serial.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/proc.h"
#include "os/process.h"
#include "snapshot/job_parts.h"
#include "snapshot/launch_reader.h"
#include "snapshot/live_image.h"
#include "snapshot/live_job.h"
#include "watch/dying_process.h"
#include "watch/progress.h"
#include "watch/roster.h"

namespace crashrate {
namespace {

constexpr Seconds tick(0.2);
/// A fault in one process usually ends the job, and then one answer serves for both.
constexpr Seconds time_to_end(3);
constexpr Seconds longest_look(3);
/// How long a launcher may take to end a job in which a rank has been killed.
constexpr Seconds longest_clean_up(60);
constexpr std::size_t most_crashes = 16;

class Keeper {
 public:
  Keeper(const Board& board, Sighting outline, std::optional<Seconds> stall, const Findings& findings)
      : board_(board),
        folder_(board.file().parent_path()),
        outline_(std::move(outline)),
        stall_(stall),
        findings_(findings),
        progress_(board, std::min(stall.value_or(tick) / 10, Seconds(10))) {}

  void run() {
    for (std::uint32_t bell = 0; board_->has_ended == 0 && !is_left_alone(); board_.wait(bell, tick)) {
      bell = std::atomic_ref(board_->bell);
      if (board_->has_ended != 0) break;
      if (job_ == 0) job_ = std::atomic_ref(board_->job);
      if (job_ == 0) continue;
      take_notices();
      if (board_->relay_is_stopped != 0 && os::proc::status(job_).state != 'T') kill(relay_, SIGCONT);
      if (std::atomic_ref(board_->looks_wanted).exchange(0) != 0)
        os::publish_file(board_.answer_file(), to_wire(look(quick_look)));
      if (clock_.elapsed() > next_round_) do_round();
      if (untold_ && untold_->elapsed() > time_to_end) tell_of_fault();
      if (stall_ && progress_.is_due()) check_progress(*stall_);
    }
    finish();
  }

 private:
  /// The relay has been killed, and the job has ended since.
  [[nodiscard]] bool is_left_alone() const {
    return getppid() != relay_ && os::proc::status(board_->job).has_ended();
  }

  void take_notices() {
    for (Notice& slot : board_->notices) {
      std::uint32_t posted = notice_posted;
      if (!std::atomic_ref(slot.state).compare_exchange_strong(posted, notice_taken)) continue;
      const Notice notice = slot;
      // Under another PID namespace, the id is some other process's.
      const auto is_board = [&](const os::proc::Mapping& one) {
        return one.path.starts_with(board_.file().string());
      };
      if (std::ranges::any_of(os::proc::mappings(notice.tid), is_board) && !is_death_test(notice.tid))
        add_crash(notice);
      std::atomic_ref(slot.state) = notice_free;
    }
  }

  void add_crash(const Notice& notice) {
    auto& crashes = faults_.crashes;
    if (crashes.size() >= most_crashes && notice.pid != job_) {
      faults_.notes.insert(
          fmt::format("Only the first {} kinds of crash in its children were read.", most_crashes));
      return;
    }
    const Variables variables = os::proc::variables(notice.tid);
    auto crash = read_dying_process(notice, symbols_, faults_);
    if (!crash) return;
    crash->process.is_root = notice.pid == job_;
    if (notice.signal == SIGABRT) crash->last_words = before_faulthandler(board_.last_burst());
    if (!kinds_.insert(ending_of({.crashes = {*crash}}).signature).second && !crash->process.is_root) return;
    if (crash->process.rank) update_roster();
    if (crashes.empty() && crash->process.rank && notice.signal == SIGABRT) read_other_ranks();
    crashes.push_back(std::move(*crash));
    outline_.more_variables.insert(variables);
    if (!untold_) untold_.emplace();
  }

  /// A backend aborts a rank that has waited too long. The launcher then ends the one that it has waited for.
  void read_other_ranks() {
    Snapshot job = look_at_job(job_, quick_look, symbols_).job;
    for (auto& process : job.ranked) {
      const auto stack = std::ranges::find(job.alive, process.pid, &Process::pid);
      if (stack != job.alive.end()) process.last = std::move(*stack);
    }
    faults_.ranked = std::move(job.ranked);
  }

  void update_roster() {
    for (auto& variables : roster_.update(job_)) outline_.more_variables.insert(std::move(variables));
  }

  static std::string before_faulthandler(const std::string& burst) {
    return burst.substr(0, burst.rfind("Fatal Python error: Aborted"));
  }

  /// What a process has loaded cannot be read once it has ended.
  void do_round() {
    next_round_ = clock_.elapsed() + std::min(clock_.elapsed() / 2, Seconds(30));
    update_roster();
    if (const auto kills = os::memory_kills(); std::exchange(memory_kills_, kills) < kills)
      since_memory_kill_.emplace();
    std::vector pids{job_};
    for (const auto& ring : ring_states(folder_)) {
      if (ring.error != 0 && first_to_fault_ == 0) {
        first_to_fault_ = ring.pid;
        untold_.emplace();
      }
      if (!os::proc::status(ring.pid).has_ended()) {
        pids.push_back(ring.pid);
      } else if (ring.pid != first_to_fault_ && !has_crashed(ring.pid)) {
        fs::remove(ring.file);
      }
    }
    Snapshot loaded;
    for (const pid_t pid : pids) add_libraries(os::proc::mapped_code(pid), loaded);
    if (!loaded.mapped.empty() && first_to_fault_ == 0) mapped_ = std::move(loaded.mapped);
  }

  [[nodiscard]] bool has_crashed(pid_t pid) const {
    return contains(faults_.crashes, pid, [](const Crash& crash) { return crash.process.pid; });
  }

  Sighting look(Patience patience) {
    Sighting seen = look_at_job(job_, patience, symbols_);
    std::tie(seen.command, seen.directory, seen.variables) =
        std::tie(outline_.command, outline_.directory, outline_.variables);
    seen.job.output = board_.output();
    seen.duration = clock_.elapsed();
    add_ranks(seen.job);
    return seen;
  }

  void add_ranks(Snapshot& job) const {
    roster_.complete(job_, job);
    job.has_memory_kill = os::memory_kills() > memory_kills_ ||
                          (since_memory_kill_ && since_memory_kill_->elapsed() < longest_clean_up);
    if (!job.ranked.empty() && job.exit.code != 0) add_log(board_.recent_output(), job);
  }

  void check_progress(Seconds stall) {
    bool has_moved = progress_.check(job_);
    // Collectives are costly to read, and so are counted only in a job that is quiet.
    if (const auto idle = progress_.quiet() < stall / 2 ? std::nullopt : roster_.idle();
        idle && idle < progress_.quiet() - stall / 10) {
      progress_.note_sign(*idle);
      has_moved = true;
    }
    if (has_moved) {
      next_look_ = {};
      if (stalled_ && !moving_again_) moving_again_.emplace();
    }
    // A job prints as it is being ended, so only lasting progress shows that it has got over a stall.
    if (moving_again_ && moving_again_->elapsed() - progress_.quiet() > stall / 2) {
      findings_.say("the job is moving again");
      forget_stall();
      findings_.keep(as_it_stands(has_fault() ? std::nullopt : std::optional(Observed::live)));
    }
    const Seconds quiet = progress_.quiet();
    if (quiet < std::max(stall, next_look_)) return;
    // What is only slow now may be stuck later.
    next_look_ = quiet + std::clamp(quiet / 4, stall, 8 * stall);
    const Seconds duration = std::min(stall / 2, longest_look);
    update_roster();
    Sighting seen = look({duration, duration});
    if (progress_.check(job_) || os::proc::status(job_).has_ended()) return;
    seen.job.is_stalled |= seen.job.alive.empty();
    seen.facts.insert(seen.facts.begin(),
                      fmt::format("After {}, the job had shown no progress for {}. It was left running.",
                                  format_duration(seen.duration), format_duration(quiet)));
    stalled_ = std::move(seen);
    moving_again_.reset();
    findings_.keep(with_stall());
  }

  /// A crash before a stall is often its cause, and so stays the answer.
  Sighting with_stall() {
    if (!has_fault()) {
      stalled_->job.output = board_.output();
      return *stalled_;
    }
    Sighting seen = as_it_stands();
    std::tie(seen.job.alive, seen.job.ranked, seen.facts) =
        std::tie(stalled_->job.alive, stalled_->job.ranked, stalled_->facts);
    seen.more_variables.insert(stalled_->more_variables.begin(), stalled_->more_variables.end());
    return seen;
  }

  void forget_stall() {
    if (stalled_) earlier_stall_ = stalled_->facts.front() + " It went on after that.";
    stalled_.reset();
    moving_again_.reset();
  }

  [[nodiscard]] bool has_fault() const { return !faults_.crashes.empty() || first_to_fault_ != 0; }

  Sighting as_it_stands(std::optional<Observed> source = {}) {
    Sighting seen = outline_;
    Snapshot& job = seen.job = faults_;
    job.source = source;
    seen.duration = clock_.elapsed();
    job.output = board_.output();
    // A job that is running well may have quoted such an error.
    if (!source) job.gpu_error = find_sticky_error(board_.recent_output());
    for (const auto& ring : ring_states(folder_)) {
      if (ring.error != 0 && !job.gpu_error)
        job.gpu_error = find_sticky_error(fmt::format("CUDA error {}", ring.error));
    }
    add_hidden_output(job);
    if (job.gpu_error) job.gpu_work = read_gpu_work(folder_, symbols_);
    if (job.mapped.empty()) job.mapped = mapped_;
    if (!earlier_stall_.empty()) job.notes.insert(earlier_stall_);
    return seen;
  }

  void tell_of_fault() {
    untold_.reset();
    Sighting seen = as_it_stands();
    seen.facts = {"The job is still running."};
    add_ranks(seen.job);
    findings_.keep(seen);
  }

  void finish() {
    const bool is_known = board_->has_ended != 0;
    if (!is_known && !has_fault()) return;
    const os::Exit exit = is_known ? os::exit_from_status(board_->status) : os::Exit{};
    if (stalled_ && exit.code == 0) {
      findings_.say("the job went on, and has ended well");
      forget_stall();
    }
    Sighting seen = stalled_ && has_fault() ? with_stall() : as_it_stands();
    Snapshot& job = seen.job;
    job.exit = {exit.code, exit.signal};
    job.root_may_report = exit.code != 0;
    add_ranks(job);
    // A launcher's own exit says little, and the error of the process that failed first is in its output.
    if (exit.code.value_or(0) != 0 && !has_fault() && !job.log) add_log(board_.recent_output(), job);
    if (is_crash_signal(exit.signal) && faults_.crashes.empty())
      job.notes.insert(
          "It died without passing through the library of `watch`, so there is no stack. "
          "`crashrate run -n 1` traces a program, and needs no library.");
    if (stalled_ && !has_fault()) {
      const Ending ending = ending_of(job);
      const bool has_own_error =
          is_crash_signal(ending.signal) || (!ending.exception.empty() && !ending.is_secondhand);
      if (stalled_->job.is_stalled && !has_own_error) {
        seen = with_stall();
        add_to(seen.facts, "It ended with {} after {}.",
               exit.code ? fmt::format("exit code {}", *exit.code) : signal_name(exit.signal),
               format_duration(clock_.elapsed()));
      } else {
        seen.facts = stalled_->facts;
      }
    }
    findings_.keep(seen);
  }

  const Board& board_;
  fs::path folder_;
  Sighting outline_;
  std::optional<Seconds> stall_;
  const Findings& findings_;
  pid_t relay_ = board_->relay;
  pid_t job_ = 0;
  os::Stopwatch clock_;
  Seconds next_round_ = tick;
  Symbols symbols_;

  Snapshot faults_;
  std::set<std::string> kinds_;          ///< The signatures of its crashes.
  pid_t first_to_fault_ = 0;             ///< On the GPU.
  std::optional<os::Stopwatch> untold_;  ///< Since a fault that has not been told of.
  std::set<Strings> mapped_;

  Roster roster_;
  std::int64_t memory_kills_ = os::memory_kills();
  std::optional<os::Stopwatch> since_memory_kill_;

  JobProgress progress_;
  std::optional<Sighting> stalled_;
  std::optional<os::Stopwatch> moving_again_;
  std::string earlier_stall_;
  Seconds next_look_{};  ///< How long it must have been quiet for.
};

}  // namespace

void keep_watch(const Board& board, const Sighting& job, std::optional<Seconds> stall,
                const Findings& findings) {
  Keeper(board, job, stall, findings).run();
}

}  // namespace crashrate
