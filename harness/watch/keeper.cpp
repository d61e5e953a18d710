#include "watch/keeper.h"

#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/signals.h"
#include "explain/ending.h"
#include "explain/output.h"
#include "model/serial.h"
#include "os/files.h"
#include "os/proc.h"
#include "os/process.h"
#include "os/signals.h"
#include "os/tree.h"
#include "snapshot/job_parts.h"
#include "snapshot/launch_reader.h"
#include "snapshot/live_job.h"
#include "watch/dying_process.h"
#include "watch/progress.h"

namespace crashrate {
namespace {

constexpr Seconds tick(0.2);
/// A fault in one process usually ends the job, and then one answer serves for both.
constexpr Seconds time_to_end(3);
constexpr Seconds longest_look(3);
constexpr std::size_t most_crashes = 16;
constexpr int most_stalls = 16;

fs::path answer_file(const Board& board) {
  return board.file().parent_path() / "look";
}

class Keeper {
 public:
  Keeper(const Board& board, const Sighting& outline, std::optional<Seconds> stall, const Findings& findings)
      : board_(board),
        folder_(board.file().parent_path()),
        outline_(outline),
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
        os::publish_file(answer_file(board_), to_wire(look(quick_look)));
      if (clock_.elapsed() > next_round_) do_round();
      if (untold_ && untold_->elapsed() > time_to_end) tell_of_fault();
      if (stall_ && progress_.is_due()) check_progress();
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
      const bool is_ours =
          contains(os::proc::mappings(notice.tid), board_.file().string(), &os::proc::Mapping::path);
      const std::size_t before = faults_.crashes.size();
      if (is_ours && (before < most_crashes || notice.pid == job_))
        read_dying_process(notice, symbols_, faults_);
      if (faults_.crashes.size() > before) {
        faults_.crashes.back().process.is_root = notice.pid == job_;
        if (notice.signal == SIGABRT)
          faults_.crashes.back().last_words = before_faulthandler(board_.last_burst());
        if (!untold_) untold_.emplace();
      }
      std::atomic_ref(slot.state) = notice_free;
    }
  }

  static std::string before_faulthandler(const std::string& burst) {
    return burst.substr(0, burst.rfind("Fatal Python error: Aborted"));
  }

  /// What a process has loaded cannot be read once it has ended.
  void do_round() {
    next_round_ = clock_.elapsed() + std::min(clock_.elapsed() / 2, Seconds(30));
    std::vector pids{job_};
    for (const auto& ring : ring_states(folder_)) {
      if (ring.error != 0 && !std::exchange(has_gpu_error_, true)) untold_.emplace();
      if (!os::proc::status(ring.pid).has_ended()) {
        pids.push_back(ring.pid);
      } else if (ring.error == 0 || ring.pid != first_to_fault()) {
        fs::remove(ring.file);
      }
    }
    Snapshot loaded;
    for (const pid_t pid : pids) add_libraries(os::proc::mapped_code(pid), loaded);
    if (!loaded.mapped.empty() && !has_gpu_error_) mapped_ = std::move(loaded.mapped);
  }

  pid_t first_to_fault() {
    for (const auto& ring : first_to_fault_ == 0 ? ring_states(folder_) : std::vector<RingState>{}) {
      if (ring.error != 0) first_to_fault_ = ring.pid;
    }
    return first_to_fault_;
  }

  Sighting look(Patience patience) {
    Sighting seen = look_at_job(job_, patience, symbols_);
    Sighting whole = outline_;
    std::tie(whole.job, whole.paused, whole.facts) = std::tie(seen.job, seen.paused, seen.facts);
    whole.job.output = board_.output();
    whole.duration = clock_.elapsed();
    return whole;
  }

  void check_progress() {
    if (progress_.check(job_) && stalled_ && !moving_again_) moving_again_.emplace();
    // A job prints as it is being ended, so only lasting progress shows that it has got over a stall.
    if (moving_again_ && moving_again_->elapsed() - progress_.quiet() > *stall_ / 2) {
      findings_.say("the job is moving again");
      forget_stall("It went on after that.");
      if (!has_fault()) findings_.keep(as_it_stands(Observed::live));
    }
    if (progress_.quiet() < *stall_ || (stalled_ && !moving_again_) || stalls_ >= most_stalls) return;
    const Seconds duration = std::min(*stall_ / 2, longest_look);
    Sighting seen = look({duration, duration});
    if (progress_.check(job_) || os::proc::status(job_).has_ended()) return;
    ++stalls_;
    seen.job.is_stalled |= seen.job.alive.empty();
    seen.facts.insert(seen.facts.begin(),
                      fmt::format("After {}, the job had shown no progress for {}. It was left running.",
                                  format_duration(clock_.elapsed()), format_duration(*stall_)));
    stalled_ = seen;
    moving_again_.reset();
    findings_.keep(seen);
  }

  void forget_stall(std::string_view sequel) {
    if (stalled_) earlier_stall_ = fmt::format("{} {}", stalled_->facts.front(), sequel);
    stalled_.reset();
    moving_again_.reset();
  }

  [[nodiscard]] bool has_fault() const { return !faults_.crashes.empty() || has_gpu_error_; }

  Sighting as_it_stands(std::optional<Observed> source = {}) {
    Sighting seen = outline_;
    Snapshot& job = seen.job = faults_;
    job.source = source;
    seen.duration = clock_.elapsed();
    job.output = board_.output();
    job.gpu_error = find_sticky_error(board_.recent_output());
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
    findings_.keep(seen);
  }

  void finish() {
    const bool is_known = board_->has_ended != 0;
    const os::Exit exit = is_known ? os::exit_from_status(board_->status) : os::Exit{};
    const bool has_crashed = has_fault() || is_crash_signal(signal_in({exit.code, exit.signal}));
    if (!is_known && !has_fault()) return;
    if (stalled_ && stalled_->job.is_stalled && exit.code != 0 && !has_crashed) {
      add_to(stalled_->facts, "It ended with {} after {}.",
             exit.code ? fmt::format("exit code {}", *exit.code) : signal_name(exit.signal),
             format_duration(clock_.elapsed()));
      stalled_->job.output = board_.output();
      findings_.keep(*stalled_);
      return;
    }
    if (stalled_ && exit.code == 0) findings_.say("the job went on, and has ended well");
    forget_stall(exit.code == 0 ? "It went on after that." : "It ended later, as said above.");
    Sighting seen = as_it_stands();
    seen.job.exit = {exit.code, exit.signal};
    seen.job.root_may_report = exit.code != 0;
    if (is_crash_signal(exit.signal) && faults_.crashes.empty())
      seen.job.notes.insert(
          "There is no stack. The program may be linked statically, may have dropped LD_PRELOAD, or may have "
          "ended "
          "itself without libc. `crashrate run -n 1` traces it, and needs none of those.");
    findings_.keep(seen);
  }

  const Board& board_;
  fs::path folder_;
  const Sighting& outline_;
  std::optional<Seconds> stall_;
  const Findings& findings_;
  pid_t relay_ = board_->relay;
  pid_t job_ = 0;
  os::Stopwatch clock_;
  Seconds next_round_ = tick;
  Symbols symbols_;

  Snapshot faults_;
  bool has_gpu_error_ = false;
  pid_t first_to_fault_ = 0;
  std::optional<os::Stopwatch> untold_;  ///< Since a fault that has not been told of.
  std::set<Strings> mapped_;

  JobProgress progress_;
  std::optional<Sighting> stalled_;
  std::optional<os::Stopwatch> moving_again_;
  std::string earlier_stall_;
  int stalls_ = 0;
};

std::optional<Board> board_of(pid_t pid) {
  const fs::path file = os::lookup(os::proc::variables(pid), BOARD_VARIABLE);
  if (os::size_of_file(file) != sizeof(WatchBoard) || !os::can_write(file)) return std::nullopt;
  return Board(file);
}

}  // namespace

void keep_watch(const Board& board, const Sighting& job, std::optional<Seconds> stall,
                const Findings& findings) {
  Keeper(board, job, stall, findings).run();
}

std::optional<pid_t> job_watched_by(pid_t pid) {
  for (const pid_t child : os::descendants({}, pid)) {
    if (const auto board = board_of(child); board && (*board)->relay == pid) return (*board)->job;
  }
  return std::nullopt;
}

std::optional<Sighting> ask_keeper_of(pid_t pid) {
  const auto board = board_of(pid);
  if (!board) return std::nullopt;
  fs::remove(answer_file(*board));
  std::atomic_ref((*board)->looks_wanted) = 1;
  board->ring();
  for (const os::Deadline deadline(Seconds(60));
       !deadline.passed() && !os::proc::status((*board)->keeper).has_ended();
       std::this_thread::sleep_for(Seconds(0.01))) {
    os::throw_if_interrupted();
    if (const auto answer = os::try_read_file(answer_file(*board))) return from_wire<Sighting>(*answer);
  }
  return std::nullopt;
}

}  // namespace crashrate
