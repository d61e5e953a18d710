#include "cli/progress.h"

#include <iostream>

#include "os/machine.h"
#include "report/estimate.h"

namespace crashrate {

std::string progress_text(const Arm& arm, double confidence, std::optional<Seconds> left, int bar_width) {
  const Tally& tally = arm.tally;
  const auto planned = planned_trials(arm.spec);
  std::string text =
      planned ? fmt::format("{}/{}", tally.finished(), *planned) : counted(tally.finished(), "trial");
  if (planned && bar_width > 0) {
    const auto filled = static_cast<std::size_t>(tally.finished() * bar_width / *planned);
    text = fmt::format("[{:-<{}}] {}", std::string(filled, '#'), bar_width, text);
  }
  if (tally.trials() > 0) {
    const Estimate so_far =
        estimate({tally.of(Role::fault), tally.trials()}, Method::confidence_sequence, confidence);
    text += fmt::format("  {}, {} ({})", counted(so_far.count.k, "fault"), percent(so_far.rate.value_or(0)),
                        range_text(so_far.interval));
  }
  if (tally.of(Role::other) > 0) text += fmt::format(", {} other", tally.of(Role::other));
  if (tally.of(Role::not_run) > 0) text += fmt::format(", {} not run", tally.of(Role::not_run));
  if (left && *left >= Seconds(1))
    text += fmt::format("  {} left", format_duration(Seconds(std::round(left->count()))));
  return text;
}

Progress::Progress(std::optional<Seconds> budget) : on_terminal_(os::terminal_width().has_value()) {
  if (budget) budget_.emplace(*budget);
}

std::optional<Seconds> Progress::time_left(const Arm& arm) const {
  const auto planned = planned_trials(arm.spec);
  const auto finished = arm.tally.finished() - finished_before_turn_;
  const auto in_budget = budget_ ? std::optional(budget_->left()) : std::nullopt;
  if (!planned || finished == 0 || !turn_) return in_budget;
  const Seconds needed = turn_->elapsed() / finished * (*planned - arm.tally.finished());
  return std::min(needed, in_budget.value_or(needed));
}

void Progress::advanced(const Run& run, int arm) {
  const Arm& current = run.arms.at(arm);
  const std::int64_t faults = current.tally.of(Role::fault);
  if (!turn_) {
    turn_.emplace();
    finished_before_turn_ = current.tally.finished();
    faults_shown_ = 0;
  }
  const bool is_news = on_terminal_ ? !drawn_ : faults > 0 && faults_shown_ == 0;
  if (!is_news && since_shown_.elapsed() < Seconds(on_terminal_ ? 0.1 : 10)) return;
  since_shown_ = {};
  faults_shown_ = faults;

  const std::string name = label(current.spec);
  if (on_terminal_) {
    // A line that wraps cannot be redrawn.
    const int width = os::terminal_width().value_or(80) - 1;
    const std::string state =
        progress_text(current, run.confidence, time_left(current), width >= 99 ? 20 : 10);
    const auto room = std::max<std::ptrdiff_t>(12, width - std::ssize(state) - 1);
    std::cerr << "\r" + one_line(one_line(name, room) + " " + state, width) + "\x1b[K";
    drawn_ = true;
  } else {
    std::cerr << fmt::format("{}: {}\n", one_line(name, 60),
                             progress_text(current, run.confidence, time_left(current), 0));
  }
}

void Progress::paused() {
  if (std::exchange(drawn_, false)) std::cerr << "\r\x1b[K";
  turn_.reset();
}

}  // namespace crashrate
