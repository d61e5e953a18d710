#pragma once

#include <optional>

#include "os/deadline.h"
#include "searches/search.h"

namespace crashrate {

/// "[####------] 12/30  2 faults, 16.7% (1.4% to 58.1%)  20s left", without the bar if `bar_width` is 0.
/// The bounds are a confidence sequence, so that watching them does no harm.
std::string progress_text(const Arm& arm, double confidence, std::optional<Seconds> left, int bar_width);

/// Redraws a line, or a search's table, on a terminal. A log gets plain lines now and then.
class Progress final : public Listener {
 public:
  Progress(const Search& search, std::optional<Seconds> budget);

  void advanced(const Run& run, int arm) override;
  void paused() override;

 private:
  [[nodiscard]] std::optional<Seconds> time_left(const Arm& arm) const;

  [[nodiscard]] Strings lines_for(const Run& run, int arm, int width) const;
  void erase();

  const Search& search_;
  std::optional<os::Deadline> budget_;
  bool on_terminal_;
  std::size_t drawn_ = 0;  ///< Lines.
  std::optional<os::Stopwatch> turn_;
  std::int64_t finished_before_turn_ = 0;
  std::int64_t faults_shown_ = 0;
  os::Stopwatch since_shown_;
};

}  // namespace crashrate
