#include "explain/printed_line.h"

#include <cmath>
#include <numeric>

#include "base/pattern.h"

namespace crashrate {
namespace {

std::string number_form() {
  return R"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)";
}

/// It leaves in what may be a result: the "s" of "0.3 s 12" may as well name the 12.
std::string without_chance(const std::string& line) {
  static const std::string speed = R"(\w+/s(?:ec)?|[mu]?s/(?:it|iter|step|batch))";
  static const std::string gap = R"(["']?[ :=]+)";
  static const Pattern named(R"((?i)\b(\w*time|elapsed|took|dt|eta|speed|throughput|mfu|pid|)" + speed + ")" +
                             gap + number_form() + R"(( ?[mu]?s\b)?( \( ?)" + number_form() + R"(\))?)");
  static const Pattern with_unit(number_form() + " ?([num]?s|secs?|seconds|" + speed + R"()\b()" + gap +
                                 number_form() + ")?");
  static const Pattern other(
      R"(\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d([.,]\d+)?)?|\b\d+:\d\d:\d\d([.,]\d+)?|[\[<]\d\d:\d\d\b|\b0x[0-9a-f]{12}\b|(^|\s)~?/\w\S*)");
  return with_unit.replace(named.replace(other.replace(line, " "), " "),
                           [](const Strings& found) { return found[2].empty() ? " " : found[0]; });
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
  static const Pattern token(number_form() + R"(|\w+|\s+|.)");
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

PrintedLines in_order_of(const PrintedLines& model, PrintedLines lines, bool by_values) {
  const auto order_of = [&](const PrintedLines& all) {
    std::vector<std::size_t> order(all.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) {
      if (all[a].label != all[b].label || !by_values) return all[a].label < all[b].label;
      return std::ranges::lexicographical_compare(all[a].numbers, all[b].numbers, {}, &PrintedNumber::value,
                                                  &PrintedNumber::value);
    });
    return order;
  };
  if (lines.size() != model.size()) return lines;
  const auto wanted = order_of(model);
  const auto given = order_of(lines);
  PrintedLines ordered = lines;
  for (std::size_t at = 0; at < lines.size(); ++at) {
    if (model[wanted[at]].label != lines[given[at]].label) return lines;
    ordered[wanted[at]] = lines[given[at]];
  }
  return ordered;
}

}  // namespace crashrate
