#include <algorithm>
#include <span>

#include "evidence/issue.h"
#include "report/estimate.h"
#include "report/sections.h"

namespace crashrate {
namespace {

/// The rate after each trial, within bounds that hold at every one.
Document running_estimate(const std::vector<Mark>& marks, double confidence) {
  const auto trials = std::ssize(marks) - std::ranges::count(marks, Outcome::not_run, &Mark::outcome);
  if (trials < 2) return {};
  doc::Plot plot{.left_label = "trial 1", .right_label = fmt::format("trial {}", trials)};
  plot.caption = "The fault rate after each trial. The band holds at every trial at once, with " +
                 exact_percent(confidence) + " confidence.";
  for (stats::Count count; const auto& mark : marks) {
    if (mark.outcome == Outcome::not_run) continue;
    count = {count.k + (mark.is_fault ? 1 : 0), count.n + 1};
    if ((count.n - 1) % (1 + (trials / 200)) != 0 && count.n != trials) continue;
    plot.points.push_back(estimate(count, Method::confidence_sequence, confidence).range());
  }
  plot.top = std::min(1.0, 3 * plot.points.back().upper);
  plot.top_label = percent(plot.top);
  return {plot};
}

/// A square for each trial, or for the worst of each stretch if there are very many.
doc::Strip outcome_strip(const std::vector<Mark>& marks) {
  using enum doc::Strip::Mark;
  const auto kind_of = [](const Mark& mark) {
    return mark.is_fault ? fault : std::array{other, pass}.at(mark.outcome == Outcome::passed ? 1 : 0);
  };
  const std::size_t each = 1 + (marks.size() / 1001);
  doc::Strip strip;
  for (std::size_t first = 0; first < marks.size(); first += each) {
    const Mark worst =
        std::ranges::max(std::span(marks).subspan(first, std::min(each, marks.size() - first)), {}, kind_of);
    strip.squares.emplace_back(kind_of(worst),
                               fmt::format("{}: {}{}", first + 1, name_of(worst.outcome),
                                           each == 1 ? "" : fmt::format(", the worst of {}", each)));
  }
  return strip;
}

}  // namespace

Document trial_plots(const std::vector<Mark>& marks, double confidence) {
  return running_estimate(marks, confidence) + Document{outcome_strip(marks)};
}

}  // namespace crashrate
