#pragma once

#include "explain/log_record.h"

namespace crashrate::logs {

/// Who printed a line, from the labels that launchers and collectors of logs put before it.
struct Speaker {
  Origin origin;
  std::uint64_t channel =
      0;  ///< Equal for lines with the same labels, apart from those of torch and torchrun.
  std::int64_t number = -1;  ///< Equal for lines with the same of those. Negative if there is none.
};

enum class Level : std::uint8_t { none, info, warning, error };

struct Line {
  Speaker speaker;
  std::string_view text;
  Level level = Level::none;  ///< That of the logger that printed it.
  bool is_from_kernel = false;
  bool is_folded = false;  ///< Ray has it stand for lines of other processes too.
};

/// Takes off the times, labels and loggers' headers, in whatever order they are stacked. `speaker` is what is
/// known without them.
Line without_prefixes(std::string_view text, const Speaker& speaker);

/// Whether the text starts like that, where any digit stands for any other.
bool starts_like(std::string_view text, std::string_view shape);

}  // namespace crashrate::logs
