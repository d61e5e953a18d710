#pragma once

#include <unordered_map>

#include "logs/form.h"
#include "logs/lines.h"
#include "logs/word_finder.h"

namespace crashrate::logs {

/// Picks the passages out of the lines of a job's files, and keeps as many as fit in a fixed space.
class PassageGatherer {
 public:
  explicit PassageGatherer(LogRecord& log) : log_(log) {}

  /// Adds the file to the record, and keeps its passages.
  void read(const fs::path& file);

  /// In the order of their first lines.
  std::vector<Passage> finish() &&;

 private:
  struct Kept {
    Passage passage;
    std::uint64_t shape = 0;  ///< Equal for those that end alike but for their digits.
  };

  void add(const Line& line, const LineReader& reader);
  /// Whether the line starts a passage that may have more lines.
  bool start_passages(const Line& line, const LineReader& reader, bool is_within_report);
  void close(std::uint64_t speaker);
  void close_all();
  void keep(Passage passage);
  void make_room();

  LogRecord& log_;
  std::unordered_map<std::uint64_t, Passage> open_;  ///< By speaker.
  std::size_t open_bytes_ = 0;                       ///< At most.
  std::vector<Kept> kept_;
  std::size_t kept_bytes_ = 0;
  std::int64_t order_ = 0;
  std::vector<WordFinder::Hit> hits_;
};

}  // namespace crashrate::logs
