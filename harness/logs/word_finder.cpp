#include "logs/word_finder.h"

#include <cstring>
#include <stdexcept>

namespace crashrate::logs {
namespace {

constexpr std::size_t stride = 3;
constexpr std::size_t width = sizeof(std::uint32_t);

std::uint16_t hash_at(const char* bytes) {
  std::uint32_t four = 0;
  std::memcpy(&four, bytes, width);
  return static_cast<std::uint16_t>(((four | 0x2020'2020U) * 0x9E37'79B1U) >> 16);
}

bool is_word_at(std::string_view text, std::size_t at, std::string_view word) {
  if (at > text.size() || text.size() - at < word.size()) return false;
  for (std::size_t index = 0; index < word.size(); ++index) {
    if ((text[at + index] | 0x20) != (word[index] | 0x20)) return false;
  }
  return true;
}

}  // namespace

void WordFinder::add(std::string_view word, std::size_t id) {
  if (word.size() < stride + width - 1) throw std::logic_error("too short a word: " + std::string(word));
  for (std::size_t offset = 0; offset < stride; ++offset) {
    std::uint16_t& slot = slots_.at(hash_at(&word[offset]));
    if (slot == 0) {
      slot = static_cast<std::uint16_t>(entries_.size());
      entries_.emplace_back();
    }
    entries_[slot].push_back({std::string(word), offset, id});
  }
}

void WordFinder::find(std::string_view text, std::vector<Hit>& hits) const {
  hits.clear();
  for (std::size_t at = 0; at + width <= text.size(); at += stride) {
    const std::uint16_t slot = slots_[hash_at(&text[at])];
    if (slot == 0) continue;
    for (const auto& [word, offset, id] : entries_[slot]) {
      if (is_word_at(text, at - offset, word) && !contains(hits, id, &Hit::id))
        hits.push_back({id, at - offset});
    }
  }
}

}  // namespace crashrate::logs
