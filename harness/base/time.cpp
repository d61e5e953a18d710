#include "base/time.h"

#include <array>
#include <cmath>
#include <ctime>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace crashrate {
namespace {

Seconds sum_of_parts(std::string_view text) {
  static const std::map<std::string_view, double> units{{"ms", 1e-3}, {"s", 1},    {"m", 60},
                                                        {"min", 60},  {"h", 3600}, {"d", 86400}};
  constexpr std::string_view digits = "0123456789.";

  double total = to_number(text).value_or(0);
  for (std::string_view rest = to_number(text) ? "" : text; !rest.empty();) {
    const auto unit_at = std::min(rest.find_first_not_of(digits), rest.size());
    const auto next_at = std::min(rest.find_first_of(digits, unit_at), rest.size());
    const auto amount = to_number(rest.substr(0, unit_at));
    const auto unit = units.find(trim(rest.substr(unit_at, next_at - unit_at)));
    if (!amount || unit == units.end()) {
      throw InputError("\"{}\" is not a duration; write it like 500ms, 60s, 10m or 1h30m", text);
    }
    total += *amount * unit->second;
    rest.remove_prefix(next_at);
  }
  return Seconds(total);
}

}  // namespace

Seconds parse_duration(std::string_view text) {
  const Seconds duration = sum_of_parts(text);
  if (duration <= Seconds(0) || duration > std::chrono::days(365))
    throw InputError("\"{}\" is not a duration above zero and within a year; write it like 60s", text);
  return duration;
}

Seconds parse_age(std::string_view text) {
  const Seconds age = sum_of_parts(text);
  if (age <= Seconds(0)) throw InputError("\"{}\" is not a duration above zero; write it like 30d", text);
  return age;
}

std::string format_duration(Seconds duration) {
  const double seconds = duration.count();
  if (seconds < 0.9995) return fmt::format("{:.3g}ms", seconds * 1e3);
  if (seconds < 59.5) return fmt::format("{:.2g}s", seconds);
  const auto two_units = [](long amount, char large, char small) {
    return fmt::format("{}{}", amount / 60, large) +
           (amount % 60 == 0 ? "" : fmt::format("{}{}", amount % 60, small));
  };
  return seconds < 3599.5 ? two_units(std::lround(seconds), 'm', 's')
                          : two_units(std::lround(seconds / 60), 'h', 'm');
}

Seconds unix_now() {
  return std::chrono::system_clock::now().time_since_epoch();
}

std::string format_time(Seconds since_1970, const char* pattern) {
  const auto whole = static_cast<std::time_t>(since_1970.count());
  std::tm fields{};
  gmtime_r(&whole, &fields);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern, &fields)};
}

}  // namespace crashrate
