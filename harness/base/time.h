#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace crashrate {

using Seconds = std::chrono::duration<double>;

/// Reads "90", "500ms", "1.5s", "10m", "1h30m" or "2d", up to a year. Throws InputError.
Seconds parse_duration(std::string_view text);

/// Reads a duration with no upper limit, for a time that nothing waits for. Throws InputError.
Seconds parse_age(std::string_view text);

/// "250ms", "1.5s", "3m20s", "2h": rounded for reading, and valid for parse_duration.
std::string format_duration(Seconds duration);

/// The time since 1970.
Seconds unix_now();

/// UTC, in strftime's notation.
std::string format_time(Seconds since_1970, const char* pattern = "%Y-%m-%dT%H:%M:%SZ");

}  // namespace crashrate
