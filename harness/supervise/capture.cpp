#include "supervise/capture.h"

#include "explain/googletest.h"

namespace crashrate {

Capture::Capture(Strings watched_texts, const std::string& checked_lines)
    : unseen_(std::move(watched_texts)) {
  if (!checked_lines.empty()) matching_.emplace(checked_lines);
}

void Capture::list_tests() {
  constexpr std::size_t most_tests = 1 << 20;
  tests_.emplace(test_begins, most_tests);
}

Strings Capture::take_tests() {
  return tests_ ? tests_begun_in(std::move(*tests_).finish()) : Strings{};
}

void Capture::add(std::string_view bytes) {
  if (tests_) tests_->add(bytes);
  constexpr std::size_t longest_burst = 4096;
  if (bytes.empty()) return;
  burst_ = last_burst().append(bytes.substr(bytes.size() - std::min(bytes.size(), longest_burst)));
  burst_.erase(0, burst_.size() - std::min(burst_.size(), longest_burst));
  silence_ = {};
  keep(bytes);
  if (matching_) matching_->add(bytes);
  if (!unseen_.empty()) look_for_texts(bytes);
  if (!sticky_error_) look_for_sticky_error(bytes);
}

Strings Capture::finish(Snapshot& job) && {
  job.gpu_error = sticky_error_ ? sticky_error_ : find_sticky_error(open_line_);
  if (matching_) job.checked_lines = std::move(*matching_).finish();
  trim_tail();
  job.output = std::move(output_);
  return std::move(seen_);
}

void Capture::keep(std::string_view bytes) {
  const std::size_t for_head = std::min(bytes.size(), head_size - output_.head.size());
  output_.head += bytes.substr(0, for_head);
  output_.tail += bytes.substr(for_head);
  if (output_.tail.size() > 8 * tail_size) trim_tail();
}

void Capture::trim_tail() {
  const std::size_t excess = output_.tail.size() - std::min(output_.tail.size(), tail_size);
  output_.tail.erase(0, excess);
  output_.omitted += static_cast<std::int64_t>(excess);
}

void Capture::look_for_texts(std::string_view bytes) {
  recent_ += bytes;
  std::size_t longest = 0;
  std::erase_if(unseen_, [&](const std::string& text) {
    longest = std::max(longest, text.size());
    const bool seen = contains(recent_, text);
    if (seen) seen_.push_back(text);
    return seen;
  });
  recent_.erase(0, recent_.size() - std::min(recent_.size(), longest));
}

void Capture::look_for_sticky_error(std::string_view bytes) {
  constexpr std::size_t longest_line = 65536;
  constexpr std::size_t longest_report = 256;
  // Only whole lines are judged: "CUDA error 700" may be the start of "CUDA error 7001".
  const auto last_break = bytes.rfind('\n');
  const std::size_t whole = last_break == std::string_view::npos ? 0 : open_line_.size() + last_break + 1;
  open_line_ += bytes;
  const bool too_long = open_line_.size() - whole > longest_line;
  sticky_error_ =
      find_sticky_error(std::string_view(open_line_).substr(0, too_long ? open_line_.size() : whole));
  open_line_.erase(0, too_long ? open_line_.size() - longest_report : whole);
}

}  // namespace crashrate
