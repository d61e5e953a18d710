#pragma once

#include <memory>
#include <vector>

#include "model/launch.h"

namespace crashrate {

/// Where trials run. Campaigns know nothing else of processes or machines.
class Executor {
 public:
  virtual ~Executor() = default;

  [[nodiscard]] virtual bool has_room() const = 0;
  virtual void start(const TrialRequest& request, const std::shared_ptr<const Launch>& launch) = 0;

  /// The trials that have finished, waiting at most `timeout` for the first. Throws if it can run no more;
  /// `cancel` then still gives what had finished.
  virtual std::vector<TrialRecord> wait(Seconds timeout) = 0;

  /// For how long the oldest trial under way has been running; zero if that is not known.
  [[nodiscard]] virtual Seconds longest_running() const { return {}; }

  /// Ends that trial as its timeout would. `cancel` then gives its record, with `was_cut`.
  virtual void cut_longest() {}

  /// Ends every trial under way, for good. Returns those that finished first.
  virtual std::vector<TrialRecord> cancel() = 0;

  /// Like `cancel`, but it can then start more. Nothing if it cannot do that. Throws as `wait` does.
  virtual std::optional<std::vector<TrialRecord>> recall() { return std::nullopt; }
};

}  // namespace crashrate
