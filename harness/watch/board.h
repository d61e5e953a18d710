#pragma once

#include <atomic>
#include <memory>

#include "model/trial.h"
#include "runtime/watch_board.h"

namespace crashrate {

/// This process's view of the file that a watched job shares. The job could write anything in it.
class Board {
 public:
  /// Throws if there is none at that path.
  explicit Board(const fs::path& file);
  /// For a job that will have this process's standard output and standard error.
  static Board create(const fs::path& file);

  WatchBoard* operator->() const { return shared_.get(); }
  [[nodiscard]] const fs::path& file() const { return file_; }

  /// Where the keeper leaves a look that `inspect` has asked for.
  [[nodiscard]] fs::path answer_file() const { return file_.parent_path() / "look"; }

  void ring() const;
  /// Returns once the bell no longer has this value, or after the timeout.
  void wait(std::uint32_t bell, Seconds timeout) const;

  /// All that is kept of the end of the job's output.
  [[nodiscard]] std::string recent_output() const { return output_since(0); }
  /// As much as a trial keeps.
  [[nodiscard]] Output output() const;
  /// What has been written with no pause between, if it has only just ended.
  [[nodiscard]] std::string last_burst() const;

 private:
  [[nodiscard]] std::string output_since(std::uint64_t start) const;

  fs::path file_;
  std::shared_ptr<WatchBoard> shared_;
};

/// In the units of the board's own times.
std::int64_t board_time();

}  // namespace crashrate
