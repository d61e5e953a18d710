#include "snapshot/python_objects.h"

#include <boost/locale/utf.hpp>

namespace crashrate {

bool PythonObjects::has_type(std::uint64_t object, const std::string& name) const {
  return image_.read(word(type_of(object) + layout_.head() + 8), name.size() + 1) == name + '\0';
}

std::string PythonObjects::bytes(std::uint64_t object) const {
  constexpr std::uint64_t longest = 1 << 22;
  return image_.read(object + layout_.head() + 16, std::min(word(object + layout_.head()), longest));
}

std::string PythonObjects::text(std::uint64_t object) const {
  constexpr std::uint64_t longest = 4096;
  // After the head come the length, the hash, and bits that say how the letters are kept.
  const std::uint64_t body = object + layout_.head();
  const std::uint64_t state = word(body + 16) >> (layout_.is_free_threaded && layout_.minor >= 14 ? 8 : 2);
  const std::uint64_t width = state & 7;
  const bool is_compact = (state & 8) != 0;
  const bool is_ascii = (state & 16) != 0;
  if (width != 1 && width != 2 && width != 4) return "";
  const std::uint64_t after_ascii = body + (layout_.minor >= 12 ? 24 : 32);
  const std::uint64_t after_other = body + (layout_.minor >= 12 ? 40 : 56);
  const std::uint64_t start = is_ascii ? after_ascii : after_other;
  const std::string letters =
      image_.read(is_compact ? start : word(after_other), width * std::min(word(body), longest));
  std::string encoded;
  for (std::size_t at = 0; at + width <= letters.size(); at += width) {
    std::uint32_t letter = 0;
    letters.copy(reinterpret_cast<char*>(&letter), width, at);
    // Python takes the bytes of a path that are not UTF-8 for these surrogates.
    if (letter >> 8 == 0xdc) {
      encoded += static_cast<char>(letter);
    } else {
      boost::locale::utf::utf_traits<char>::encode(letter, std::back_inserter(encoded));
    }
  }
  return encoded;
}

/// A table of keys has a header, a hash table, and then its entries. The values are in those, unless `values`
/// holds them.
std::uint64_t PythonObjects::value_in(std::uint64_t keys, std::uint64_t values, std::string_view name) const {
  constexpr std::uint64_t most_entries = 100;
  std::uint64_t first_key = keys + 40 + word(keys + 8) + 8;
  std::uint64_t count = word(keys + 32);
  std::uint64_t step = 24;
  if (layout_.minor >= 11) {
    first_key = keys + 32 + (1ULL << ((word(keys + 8) >> 8) & 31));
    count = word(keys + 24);
    step = 16;
  }
  for (std::uint64_t index = 0; index < count && count < most_entries; ++index) {
    const std::uint64_t key = first_key + (index * step);
    if (text(word(key)) == name) return word(values == 0 ? key + 8 : values + (8 * index));
  }
  return 0;
}

std::uint64_t PythonObjects::attribute(std::uint64_t object, std::string_view name) const {
  const int minor = layout_.minor;
  const std::uint64_t before_values = minor >= 13 ? 8 : 0;
  // Since 3.11, an instance has only values until something asks for its dictionary.
  std::uint64_t dictionary = word(object - (layout_.is_free_threaded ? 8 : 24));
  if (minor <= 10) dictionary = word(object + word(type_of(object) + 288));
  const bool is_tagged = minor == 12 && dictionary % 2 == 1;
  if (dictionary != 0 && !is_tagged) {
    const std::uint64_t values = word(dictionary + layout_.head() + 24);
    return value_in(word(dictionary + layout_.head() + 16), values == 0 ? 0 : values + before_values, name);
  }
  std::uint64_t values = minor == 11 ? word(object - 32) : object + layout_.head() + before_values;
  if (is_tagged) values = dictionary + 1;
  return value_in(word(type_of(object) + layout_.shared_keys), values, name);
}

}  // namespace crashrate
