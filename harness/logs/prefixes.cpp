#include "logs/prefixes.h"

// Every line passes through here, so it uses no regular expression.
namespace crashrate::logs {
namespace {

constexpr auto nowhere = std::string_view::npos;
/// No label is longer.
constexpr std::size_t widest_label = 160;

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool take(std::string_view& text, std::string_view word) {
  if (!text.starts_with(word)) return false;
  text.remove_prefix(word.size());
  return true;
}

std::optional<std::int64_t> take_number(std::string_view& text) {
  constexpr std::size_t most_digits = 9;
  std::int64_t number = 0;
  std::size_t digits = 0;
  for (; digits < text.size() && is_digit(text[digits]); ++digits) {
    if (digits == most_digits) return {};
    number = (number * 10) + (text[digits] - '0');
  }
  text.remove_prefix(digits);
  return digits == 0 ? std::nullopt : std::optional(number);
}

std::optional<std::int64_t> number_after(std::string_view text, std::string_view word) {
  const std::size_t at = text.find(word);
  text.remove_prefix(at == nowhere ? text.size() : at + word.size());
  return take_number(text);
}

/// Goes on at `rest`, after the one space that ends a prefix.
bool go_on(Line& line, std::string_view rest) {
  take(rest, " ");
  line.text = rest;
  return true;
}

bool go_on_after_label(Line& line, std::string_view rest) {
  const std::string_view label = line.text.substr(0, line.text.size() - rest.size());
  line.speaker.channel = (line.speaker.channel * 31) + std::hash<std::string_view>()(label);
  return go_on(line, rest);
}

/// That of Kubernetes, GitHub Actions or a logger.
bool take_time(Line& line) {
  constexpr std::string_view date = "0000-00-00";
  if (!starts_like(line.text, date) || line.text.size() == date.size() ||
      !starts_like(line.text.substr(date.size() + 1), "00:00:00"))
    return false;
  const std::size_t end = std::min(line.text.find_first_of(" \t", date.size() + 1), line.text.size() - 1);
  line.text.remove_prefix(end + 1);
  for (const std::string_view stream : {"stdout F", "stderr F", "stdout P", "stderr P"}) {
    if (line.text.starts_with(stream)) return go_on(line, line.text.substr(stream.size()));
  }
  return true;
}

/// srun's "3: ", or the bar before each line of a group of exceptions.
bool take_task(Line& line) {
  std::string_view rest = line.text;
  while (rest.starts_with(' ')) rest.remove_prefix(1);
  if (rest.size() < line.text.size() && rest.starts_with("| ")) return go_on(line, rest.substr(1));
  const auto task = take_number(rest);
  const bool has_label = line.speaker.origin.task || line.speaker.number >= 0;
  if (!task || has_label || !take(rest, ":") || (!rest.empty() && rest.front() != ' ')) return false;
  line.speaker.origin.task = task;
  return go_on_after_label(line, rest);
}

/// "(Worker pid=12, ip=10.0.0.1)", from Ray and vLLM.
bool take_process(Line& line) {
  const std::size_t end = line.text.substr(0, widest_label).find(')');
  const std::string_view label = line.text.substr(0, end == nowhere ? 0 : end);
  const auto pid = number_after(label, "pid=");
  if (!pid && !label.starts_with("(raylet")) return false;
  line.speaker.origin.pid = pid;
  if (const auto rank = number_after(label, " rank=")) line.speaker.origin.rank = rank;
  return go_on_after_label(line, line.text.substr(end + 1));
}

/// glog's "E0314 10:19:09.874 20400 api.py:882]", and vLLM's "ERROR 06-02 08:31:46 [core.py:1110]".
bool take_header(Line& line) {
  std::string_view rest = line.text;
  take(rest, "[");
  if (rest.empty() || !contains("IWEFDV", rest.substr(0, 1))) return false;
  const Level if_no_warning = rest.front() == 'E' || rest.front() == 'F' ? Level::error : Level::info;
  const Level level = rest.front() == 'W' ? Level::warning : if_no_warning;
  const std::size_t space = rest.substr(0, 10).find(' ');
  if (space == nowhere) return false;
  const bool is_glog = space > 1 && is_digit(rest[1]) && starts_like(rest.substr(space), " 00:00:00");
  if (!is_glog && !starts_like(rest.substr(space), " 00-00 00:00:00")) return false;
  const std::size_t end = rest.substr(0, widest_label).find(']');
  if (end == nowhere) return false;
  line.level = level;
  return go_on(line, rest.substr(end + 1));
}

/// torch prints "[rank3]: ", or "[rank3]:" before its logger's header. torchrun's --tee prints its role,
/// which may be "rank" too, and a local rank, with no space.
bool take_rank(Line& line, std::string_view label, std::string_view rest) {
  constexpr std::int64_t nested = std::int64_t{1} << 32;
  const std::size_t digits = label.find_last_not_of("0123456789") + 1;
  std::string_view text = label.substr(digits);
  const auto number = take_number(text);
  if (!number || digits == 0 || label.find_first_of(" :.") != nowhere) return false;
  // Under --tee, a rank's lines come both with torch's prefix and without.
  line.speaker.number = *number + (line.speaker.number < 0 ? 0 : nested);
  line.text = rest;
  const bool is_global = label.substr(0, digits) == "rank" && (take(line.text, " ") || take_header(line));
  (is_global ? line.speaker.origin.rank : line.speaker.origin.local_rank) = number;
  return true;
}

bool take_bracket(Line& line) {
  if (take_header(line)) return true;
  const std::size_t end = line.text.substr(0, widest_label).find(']');
  if (end == nowhere) return false;
  const std::string_view label = line.text.substr(1, end - 1);
  std::string_view rest = line.text.substr(end + 1);
  if (take(rest, ":")) return take_rank(line, label, rest);
  if (take(rest, "<stdout>:") || take(rest, "<stderr>:")) {
    line.speaker.origin.rank = number_after(label, ",");
    line.speaker.channel += line.speaker.origin.rank.value_or(0) + 1;
    // Open MPI 5 names the job, and adds a space.
    if (contains(label, "@")) take(rest, " ");
    line.text = rest;
    return true;
  }
  if (label.starts_with("pod/")) return go_on_after_label(line, rest);
  if (starts_like(label, "0000-00-00")) return go_on(line, rest);
  constexpr std::size_t fraction = 7;
  constexpr std::size_t weekday_and_date = 10;
  if ((label.size() > fraction && starts_like(label.substr(label.size() - fraction), ".000000")) ||
      (label.size() > weekday_and_date && starts_like(label.substr(weekday_and_date), " 00:00:00 0000"))) {
    line.is_from_kernel = true;
    return go_on(line, rest);
  }
  // Open MPI's "[host:01234]".
  const std::size_t colon = label.find(':');
  std::string_view pid = label.substr(colon + 1);
  if (colon == nowhere || pid.size() < 5 || label.find_first_of(" /") != nowhere) return false;
  const auto number = take_number(pid);
  if (!number || !pid.empty()) return false;
  line.speaker.origin.pid = number;
  return go_on_after_label(line, rest);
}

/// syslog's "Jun  2 08:31:45 host kernel:".
bool take_syslog(Line& line) {
  constexpr std::size_t day = 6;
  constexpr std::string_view kernel = " kernel:";
  if (line.text.size() < day || !starts_like(line.text.substr(day), " 00:00:00 ")) return false;
  const std::size_t at = line.text.substr(0, widest_label).find(kernel);
  line.is_from_kernel = at != nowhere;
  return line.is_from_kernel && go_on(line, line.text.substr(at + kernel.size()));
}

bool take_prefix(Line& line) {
  if (line.text.empty()) return false;
  const char first = line.text.front();
  if (first == '[') return take_bracket(line);
  if (first == '(') return take_process(line);
  if (first == ' ' || is_digit(first)) return take_time(line) || take_task(line);
  return first >= 'A' && first <= 'Z' && (take_header(line) || take_syslog(line));
}

/// A rank's line may start after a progress bar, or after a prefix of an unknown kind.
bool take_late_rank(Line& line) {
  const std::size_t at = line.speaker.number < 0 ? line.text.find("[rank", 1) : nowhere;
  if (at == nowhere) return false;
  Line late = line;
  late.text.remove_prefix(at);
  if (!take_bracket(late) || !late.speaker.origin.rank) return false;
  line = late;
  return true;
}

}  // namespace

bool starts_like(std::string_view text, std::string_view shape) {
  if (text.size() < shape.size()) return false;
  for (std::size_t at = 0; at < shape.size(); ++at) {
    if (text[at] != shape[at] && !(is_digit(text[at]) && is_digit(shape[at]))) return false;
  }
  return true;
}

Line without_prefixes(std::string_view text, const Speaker& speaker) {
  // `gh run view --log` puts the job and the step before the time.
  if (const std::size_t tab = text.substr(0, widest_label).find("\t20");
      tab != nowhere && starts_like(text.substr(tab), "\t0000-00-00T"))
    text.remove_prefix(tab + 1);
  Line line{speaker, text};
  while (take_prefix(line) || take_late_rank(line)) {
  }
  if (line.text.ends_with(']') || line.text.ends_with(".)")) {
    const std::size_t fold = line.text.find(" [repeated ");
    line.is_folded = fold != nowhere && contains(line.text.substr(fold), "x across cluster]");
    if (line.is_folded) line.text = line.text.substr(0, fold);
  }
  return line;
}

}  // namespace crashrate::logs
