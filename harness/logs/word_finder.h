#pragma once

#include <array>

#include "base/text.h"

namespace crashrate::logs {

/// Finds any of many words, in upper or lower case, by looking at four bytes at every third place of a text.
class WordFinder {
 public:
  struct Hit {
    std::size_t id = 0;
    std::size_t at = 0;
  };

  /// The word must have at least 6 bytes. Several words may share an id.
  void add(std::string_view word, std::size_t id);

  /// Makes `hits` the first place of each id that is in the text.
  void find(std::string_view text, std::vector<Hit>& hits) const;

 private:
  /// A word, under one of its first three runs of four bytes.
  struct Entry {
    std::string word;
    std::size_t offset = 0;
    std::size_t id = 0;
  };

  /// By the hash of four bytes: an index into `entries_`, or 0 for none.
  std::array<std::uint16_t, 1 << 16> slots_{};
  std::vector<std::vector<Entry>> entries_{{}};
};

}  // namespace crashrate::logs
