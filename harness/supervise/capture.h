#pragma once

#include <optional>

#include "explain/output.h"
#include "model/trial.h"
#include "os/deadline.h"
#include "supervise/matching_lines.h"

namespace crashrate {

/// Reads all of a trial's output in bounded memory: it keeps both ends, and searches every byte.
class Capture {
 public:
  static constexpr std::size_t head_size = 16384;
  static constexpr std::size_t tail_size = 49152;

  explicit Capture(Strings watched_texts, const std::string& checked_lines = "");

  void add(std::string_view bytes);
  /// From now on it notes each GoogleTest test that begins, for `take_tests`.
  void list_tests();
  [[nodiscard]] Strings take_tests();
  /// The end of what has come with no pause between, if it has only just ended.
  [[nodiscard]] std::string last_burst() const { return silence_.elapsed() < pause ? burst_ : ""; }

  /// Gives the job its output, its lines to check and its GPU error, and returns the texts that were seen.
  Strings finish(Snapshot& job) &&;

 private:
  static constexpr Seconds pause{1};

  void keep(std::string_view bytes);
  void trim_tail();
  void look_for_texts(std::string_view bytes);
  void look_for_sticky_error(std::string_view bytes);

  Output output_;
  std::optional<StickyError> sticky_error_;
  std::optional<MatchingLines> matching_;
  std::optional<MatchingLines> tests_;
  Strings seen_;
  std::string burst_;
  os::Stopwatch silence_;
  Strings unseen_;
  std::string recent_;  ///< Enough of the latest bytes to find a text that two reads cut in two.
  std::string open_line_;
};

}  // namespace crashrate
