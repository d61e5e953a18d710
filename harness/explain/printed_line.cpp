#include "explain/printed_line.h"

#include <cmath>
#include <deque>

#include "base/pattern.h"

namespace crashrate {
namespace {

const std::string number_form = R"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)";

std::string without_chance(std::string line) {
  static const Pattern chance(
      join({R"(\d{4}-\d\d-\d\d(T|\b))", R"(\d+:\d\d(:\d\d)?([.,]\d+)?\b)", R"(\b0x[0-9a-f]{12}\b)",
            R"((^|\s)~?/\w\S*)", number_form + R"( ?([num]?s|secs?|seconds|min|\w+/s(ec)?|s/\w+)\b)",
            R"((?i:\b(\w*time|elapsed|took|pid))["']?[ :=]+)" + number_form},
           "|"));
  return chance.replace(std::move(line), " ");
}

/// Nothing for one that a double cannot hold exactly, such as a checksum, which is then compared as a word.
std::optional<PrintedNumber> number_in(const std::string& token) {
  static const Pattern form(R"(^[-+]?(\d*)(\.\d*)?(?:[eE]([-+]?\d+))?$)");
  const auto parts = form.search(token);
  const auto value = to_number(token.substr(token.starts_with('+') ? 1 : 0));
  if (!parts || !value || !std::isfinite(*value)) return std::nullopt;
  const bool is_integer = parts->at(2).empty() && parts->at(3).empty();
  if (is_integer && parts->at(1).size() > 15) return std::nullopt;
  const auto decimals = static_cast<double>(std::max<std::size_t>(parts->at(2).size(), 1) - 1);
  return PrintedNumber{*value, std::pow(10, std::strtod(parts->at(3).c_str(), nullptr) - decimals),
                       is_integer};
}

}  // namespace

PrintedLine::PrintedLine(std::string line) : text(std::move(line)) {
  static const Pattern token(number_form + R"(|\w+|\s+|.)");
  std::string so_far;
  bool has_fraction = false;
  words = token.replace(without_chance(text), [&](const Strings& found) -> std::string {
    const std::string& one = found.front();
    if (trim(one).empty()) return "";
    const auto number = one.find_first_of("0123456789") == std::string::npos ? std::nullopt : number_in(one);
    if (number && !has_fraction) label = so_far;
    so_far += one;
    if (!number) return one;
    has_fraction |= !number->is_integer;
    numbers.push_back(*number);
    return "\n";
  });
  if (numbers.empty()) label = words;
}

PrintedLines in_order_of(const PrintedLines& model, PrintedLines lines) {
  if (lines.size() != model.size() ||
      std::ranges::equal(model, lines, {}, &PrintedLine::label, &PrintedLine::label))
    return lines;
  std::map<std::string, std::deque<const PrintedLine*>> by_label;
  for (const auto& line : lines) by_label[line.label].push_back(&line);
  PrintedLines ordered;
  for (const auto& line : model) {
    auto& alike = by_label[line.label];
    if (alike.empty()) return lines;
    ordered.push_back(*alike.front());
    alike.pop_front();
  }
  return ordered;
}

}  // namespace crashrate
