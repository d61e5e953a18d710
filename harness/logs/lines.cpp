#include "logs/lines.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"

namespace crashrate::logs {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t longest_line = 64 << 10;
/// No first line of a report is longer, so one of two pieces has all of it.
constexpr std::size_t overlap = 2 << 10;
constexpr auto utf8_mark = "\xEF\xBB\xBF"sv;

[[noreturn]] void refuse(const fs::path& file) {
  throw InputError("cannot read {}: {}{}", file.string(), std::strerror(errno),
                   errno == EISDIR ? "; name the files in it" : "");
}

bool is_control(char byte) {
  return byte > 0 && byte < ' ' && !contains("\a\b\t\n\v\f\r\x1b", {&byte, 1});
}

}  // namespace

LineReader::LineReader(fs::path file) : file_(std::move(file)), buffer_(4 * longest_line, '\0') {
  // A socket cannot be opened by its name.
  const int descriptor = file_ == "/dev/stdin" || file_ == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                               : open(file_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) refuse(file_);
  source_ = os::Fd(descriptor, "open a log");
  refill();
  check_start();
}

void LineReader::check_start() {
  const std::string_view start(buffer_.data(), std::min(end_, most_before));
  for (const auto& [magic, tool] : {std::pair("\x1F\x8B"sv, "zcat"),
                                    {"\x28\xB5\x2F\xFD", "zstdcat"},
                                    {"\xFD\x37zXZ", "xzcat"},
                                    {"BZh91AY", "bzcat"},
                                    {"\x04\x22\x4D\x18", "lz4cat"},
                                    {"PK\x03\x04", "unzip -p"}}) {
    if (start.starts_with(magic))
      throw InputError("{} is compressed; unpack it with {} first", file_.string(), tool);
  }
  // One byte in ten is a control in random data. NULs do not count: a log that was truncated has holes.
  constexpr std::int64_t bytes_per_control = 20;
  const bool is_utf16 = start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF");
  const bool is_blank =
      !start.empty() && !source_.is_open() &&
      std::string_view(buffer_.data(), end_).find_first_not_of('\0') == std::string_view::npos;
  if (start.starts_with("\177ELF") || is_blank ||
      (!is_utf16 && std::ranges::count_if(start, is_control) > (std::ssize(start) / bytes_per_control) + 2))
    throw InputError("{} is not a log: it is not text. A core must be a file, and not a pipe",
                     file_.string());
  // Without its NULs, UTF-16 is ASCII wherever a report is.
  start_ = newline_ = is_utf16 ? 2 : 0;
}

void LineReader::refill() {
  const std::size_t dropped = start_ - std::min(start_, most_before);
  std::memmove(buffer_.data(), buffer_.data() + dropped, end_ - dropped);
  start_ -= dropped;
  newline_ -= dropped;
  end_ -= dropped;
  while (end_ < buffer_.size() && source_.is_open()) {
    const ssize_t count = read(source_.get(), buffer_.data() + end_, buffer_.size() - end_);
    if (count < 0 && errno == EAGAIN) {
      os::wait_readable(std::array{&std::as_const(source_)}, os::Seconds(1));
    } else if (count < 0 && errno != EINTR) {
      refuse(file_);
    }
    if (count == 0) source_.close();
    end_ += std::max<ssize_t>(count, 0);
    bytes_read_ += std::max<ssize_t>(count, 0);
  }
}

std::optional<std::string_view> LineReader::next() {
  if (end_ - start_ <= longest_line && source_.is_open()) refill();
  line_ = start_;
  if (start_ == end_) return {};
  const std::string_view ahead(buffer_.data(), std::min(end_, start_ + longest_line));
  newline_ = std::min(ahead.find('\n', std::max(newline_, start_)), ahead.size());
  std::string_view line = ahead.substr(start_, newline_ - start_);
  line = line.substr(0, line.find('\r'));
  start_ = line.size() == longest_line ? start_ + longest_line - overlap
                                       : std::min(end_, start_ + line.size() + 1);
  is_redrawn_ = std::exchange(is_line_open_, buffer_[start_ - 1] != '\n');
  // Logs that were joined have a mark at the start of each.
  if (line.find('\x1b') == std::string_view::npos && line.find('\0') == std::string_view::npos &&
      !line.starts_with(utf8_mark))
    return line;
  remove_escapes(line, cleaned_);
  return cleaned_;
}

std::string_view LineReader::before(std::size_t bytes) const {
  std::string_view text = std::string_view(buffer_).substr(0, line_);
  if (text.size() <= bytes && std::cmp_equal(end_, bytes_read_)) return text;
  text.remove_prefix(text.size() - std::min(text.size(), bytes));
  const std::size_t first_end = std::min(text.find('\n'), text.find('\r'));
  return first_end == std::string_view::npos ? "" : text.substr(first_end + 1);
}

void remove_escapes(std::string_view text, std::string& clean) {
  if (text.starts_with(utf8_mark)) text.remove_prefix(utf8_mark.size());
  clean.resize(text.size());
  char* out = clean.data();
  for (const char *at = text.data(), *end = at + text.size(); at < end; ++at) {
    if (*at == '\x1b' && end - at > 1 && at[1] == '[') {
      for (at += 2; at < end && *at >= ' ' && *at < '@';) ++at;
      if (at == end) break;
    } else if (*at != '\0') {
      *out++ = *at;
    }
  }
  clean.resize(out - clean.data());
}

}  // namespace crashrate::logs
