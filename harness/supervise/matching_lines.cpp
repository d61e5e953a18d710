#include "supervise/matching_lines.h"

#include <utility>

#include "model/wrong_result.h"

namespace crashrate {

void MatchingLines::add(std::string_view bytes) {
  constexpr std::size_t longest_line = 65536;
  while (true) {
    const std::size_t end = bytes.find_first_of("\r\n");
    // A bar draws itself again as often as the clock says, so only what stays on the screen counts.
    if (!bytes.empty() && end != 0 && std::exchange(has_returned_, false)) open_line_.clear();
    open_line_ += bytes.substr(0, std::min(end, longest_line - open_line_.size()));
    if (end == std::string_view::npos) return;
    has_returned_ = bytes[end] == '\r';
    if (!has_returned_) end_line();
    bytes.remove_prefix(end + 1);
  }
}

void MatchingLines::end_line() {
  // Numbers vary in their lengths, so a long line is cut after a count of words.
  static const Pattern start(R"(^(?:[ \t,]*[^ \t,]+){1,200})");
  const std::string line = std::exchange(open_line_, {});
  if (line.empty() || !pattern_.found_in(line)) return;
  std::string kept = plain_text(start.extract(pattern_.part(line, "check")));
  if (first_.size() < room_) {
    first_.push_back(std::move(kept));
    return;
  }
  last_.push_back(std::move(kept));
  if (last_.size() <= most_last) return;
  last_.pop_front();
  ++left_out_;
}

Strings MatchingLines::finish() && {
  end_line();
  if (left_out_ > 0) add_to(first_, "{}{} more lines]", unchecked_lines_mark, left_out_);
  return concat({first_, {last_.begin(), last_.end()}});
}

}  // namespace crashrate
