#pragma once

#include <deque>

#include "base/text.h"

namespace crashrate {

/// Reads a pickle of plain data: numbers, texts, lists and dictionaries. It has no way to run anything, and
/// refuses a pickle that would. The bytes must outlive it.
class Pickle {
 public:
  struct Value {
    std::int64_t number = 0;          ///< Of an integer, or of True or False.
    std::string_view text;            ///< Of a text.
    std::vector<const Value*> items;  ///< Of a list or a tuple; of a dictionary, its keys and values in turn.

    /// Each is an empty value if there is no such item.
    const Value& operator[](std::string_view key) const;
    [[nodiscard]] const Value& at(std::size_t index) const;
  };

  /// Throws InputError.
  explicit Pickle(std::string_view bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  [[nodiscard]] const Value& root() const { return *stack_.back(); }

 private:
  std::string_view take(std::uint64_t count);
  std::uint64_t take_number(std::size_t bytes);
  std::vector<const Value*> take_items(std::size_t count);
  std::vector<const Value*> take_marked();
  Value& top();
  void push(Value value);
  void add_items(const std::vector<const Value*>& items);
  void obey(unsigned char code);

  std::string_view rest_;
  std::deque<Value> values_;
  std::vector<Value*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, Value*> memo_;
};

}  // namespace crashrate
