#pragma once

#include "base/text.h"
#include "os/fd.h"

namespace crashrate::logs {

/// The lines of a file or a pipe, read once in fixed memory. A carriage return also ends a line, and one that
/// is very long comes in pieces that overlap.
class LineReader {
 public:
  /// Throws InputError, as does `next`.
  explicit LineReader(fs::path file);

  /// Without colours and NUL bytes. It is valid until the next call.
  std::optional<std::string_view> next();

  /// Whether the last line went on from the one before it, with no newline in between.
  [[nodiscard]] bool is_redrawn() const { return is_redrawn_; }

  /// The whole lines within so many bytes before the last one, as they are in the file. After the end of the
  /// file, its last lines.
  [[nodiscard]] std::string_view before(std::size_t bytes) const;

  [[nodiscard]] std::int64_t bytes_read() const { return bytes_read_; }

  static constexpr std::size_t most_before = 8 << 10;

 private:
  void refill();
  void check_start();

  fs::path file_;
  os::Fd source_;
  std::string buffer_;
  std::string cleaned_;
  std::size_t line_ = 0;     ///< Where the last line starts...
  std::size_t start_ = 0;    ///< ...and the next.
  std::size_t newline_ = 0;  ///< There is none from `start_` up to here.
  std::size_t end_ = 0;
  std::int64_t bytes_read_ = 0;
  bool is_redrawn_ = false;
  bool is_line_open_ = false;
};

/// Makes `clean` the text without a terminal's escape sequences, NUL bytes and byte order marks.
void remove_escapes(std::string_view text, std::string& clean);

}  // namespace crashrate::logs
