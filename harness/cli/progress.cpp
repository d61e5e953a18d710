#include "cli/progress.h"

#include <iostream>

#include "cli/output.h"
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

Progress::Progress(const Search& search, std::optional<Seconds> budget)
    : search_(search), on_terminal_(os::terminal_width().has_value()) {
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
  const std::int64_t faults = current.faults();
  if (!turn_) {
    turn_.emplace();
    finished_before_turn_ = current.tally.finished();
    if (!current.spec.schedule.searched) faults_shown_ = 0;
  }
  const bool is_news = on_terminal_ ? drawn_ == 0 : faults > 0 && faults_shown_ == 0;
  if (!is_news && since_shown_.elapsed() < Seconds(on_terminal_ ? 0.1 : 10)) return;
  since_shown_ = {};
  faults_shown_ = std::max(faults_shown_, faults);

  // A line that wraps, or a table that scrolls, cannot be redrawn.
  constexpr std::size_t most_lines = 22;
  const int width = on_terminal_ ? os::terminal_width().value_or(80) - 1 : 200;
  Strings lines = lines_for(run, arm, width);
  for (auto& line : lines) line = one_line(line, width);
  if (!on_terminal_) {
    std::cerr << harmless(fmt::format("{}\n", join(lines, "\n")));
    return;
  }
  lines.resize(std::min(lines.size(), most_lines));
  erase();
  std::cerr << fmt::format("\r{}", join(lines, "\n"));
  drawn_ = lines.size();
}

Strings Progress::lines_for(const Run& run, int arm, int width) const {
  const auto line_for = [&](const Arm& one) {
    const int bar_width = width >= 99 ? 20 : 10;
    const std::string state =
        progress_text(one, run.confidence, time_left(one), on_terminal_ ? bar_width : 0);
    const auto room = std::clamp<std::ptrdiff_t>(width - std::ssize(state) - 4, 12, 60);
    return one_line(label(one.spec), room) + (on_terminal_ ? " " : ": ") + state;
  };
  const LiveView view = is_stage(run.id) ? LiveView{{arm}} : search_.live_view(run, arm);
  Strings lines = concat({search_.progress(), split(to_terminal(view.document), "\n")});
  for (const int shown : view.arms) {
    const Arm& one = run.arms.at(shown);
    if (on_terminal_ || lines.empty() || one.tally.finished() > 0) lines.push_back(line_for(one));
  }
  return lines;
}

void Progress::erase() {
  if (drawn_ > 0) std::cerr << (drawn_ > 1 ? fmt::format("\x1b[{}A", drawn_ - 1) : "") + "\r\x1b[J";
  drawn_ = 0;
}

void Progress::paused() {
  erase();
  turn_.reset();
}

}  // namespace crashrate
