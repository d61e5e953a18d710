#include "snapshot/pickle.h"

#include "base/error.h"

namespace crashrate {
namespace {

const Pickle::Value& no_value() {
  static const Pickle::Value none;
  return none;
}

[[noreturn]] void refuse_as_damaged() {
  throw InputError("it is damaged or cut short");
}

}  // namespace

const Pickle::Value& Pickle::Value::operator[](std::string_view key) const {
  for (std::size_t index = 0; index + 1 < items.size(); index += 2) {
    if (items[index]->text == key) return *items[index + 1];
  }
  return no_value();
}

const Pickle::Value& Pickle::Value::at(std::size_t index) const {
  return index < items.size() ? *items[index] : no_value();
}

Pickle::Pickle(std::string_view bytes) : rest_(bytes) {
  for (unsigned char code = 0; (code = take(1).front()) != '.';) obey(code);
  top();
}

std::string_view Pickle::take(std::uint64_t count) {
  if (count > rest_.size()) refuse_as_damaged();
  return std::exchange(rest_, rest_.substr(count)).substr(0, count);
}

std::uint64_t Pickle::take_number(std::size_t bytes) {
  return value_in<std::uint64_t>(take(bytes));
}

std::vector<const Pickle::Value*> Pickle::take_items(std::size_t count) {
  if (count > stack_.size()) refuse_as_damaged();
  std::vector<const Value*> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
  stack_.resize(stack_.size() - count);
  return items;
}

std::vector<const Pickle::Value*> Pickle::take_marked() {
  if (marks_.empty()) refuse_as_damaged();
  const std::size_t mark = marks_.back();
  marks_.pop_back();
  return take_items(stack_.size() - mark);
}

Pickle::Value& Pickle::top() {
  if (stack_.empty()) refuse_as_damaged();
  return *stack_.back();
}

void Pickle::push(Value value) {
  stack_.push_back(&values_.emplace_back(std::move(value)));
}

void Pickle::add_items(const std::vector<const Value*>& items) {
  top().items.insert(top().items.end(), items.begin(), items.end());
}

// The codes are those of Python's pickletools.
void Pickle::obey(unsigned char code) {
  const auto push_number = [&](std::uint64_t number) { push({.number = static_cast<std::int64_t>(number)}); };
  // clang-format off
  switch (code) {
    case 0x80: take(1); break;                                    // PROTO
    case 0x95: take(8); break;                                    // FRAME
    case '(': marks_.push_back(stack_.size()); break;
    case 'N': case '}': case ']': case ')': case 0x89: push({}); break;  // None, {}, [], (), False
    case 0x88: push_number(1); break;                             // True
    case 'K': push_number(take_number(1)); break;
    case 'M': push_number(take_number(2)); break;
    case 'J': push_number(static_cast<std::int32_t>(take_number(4))); break;
    case 0x8a: push_number(take_number(take_number(1))); break;   // LONG1
    case 'G': take(8); push({}); break;                           // A float
    case 0x8c: push({.text = take(take_number(1))}); break;
    case 'X': push({.text = take(take_number(4))}); break;
    case 0x85: case 0x86: case 0x87: push({.items = take_items(code - 0x84)}); break;  // Short tuples
    case 't': push({.items = take_marked()}); break;
    case 'a': add_items(take_items(1)); break;                    // APPEND
    case 's': add_items(take_items(2)); break;                    // SETITEM
    case 'e': case 'u': add_items(take_marked()); break;
    case 0x94: memo_.emplace(memo_.size(), &top()); break;
    case 'q': case 'r': memo_[take_number(code == 'q' ? 1 : 4)] = &top(); break;
    // clang-format on
    case 'h':
    case 'j': {
      const auto known = memo_.find(take_number(code == 'h' ? 1 : 4));
      if (known == memo_.end()) refuse_as_damaged();
      stack_.push_back(known->second);
      break;
    }
    default:
      throw InputError("it holds more than plain data (pickle code {:#04x}), and none of it was run", code);
  }
}

}  // namespace crashrate
