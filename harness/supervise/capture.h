#pragma once

#include <optional>

#include "model/trial.h"
#include "supervise/cuda_errors.h"

namespace crashrate {

struct Captured {
  Output output;
  Words texts_seen;
  std::optional<StickyError> sticky_error;
};

/// Reads all of a trial's output in bounded memory: it keeps both ends, and searches every byte.
class Capture {
 public:
  static constexpr std::size_t head_size = 16384;
  static constexpr std::size_t tail_size = 49152;

  explicit Capture(Words watched_texts);

  void add(std::string_view bytes);
  [[nodiscard]] Captured finish() &&;

 private:
  void keep(std::string_view bytes);
  void trim_tail();
  void look_for_texts(std::string_view bytes);
  void look_for_sticky_error(std::string_view bytes);

  Captured captured_;
  Words unseen_;
  std::string recent_;  ///< Enough of the latest bytes to find a text that two reads cut in two.
  std::string open_line_;
};

}  // namespace crashrate
