#include "snapshot/python_frames.h"

#include <set>

#include "snapshot/python_lines.h"
#include "snapshot/python_objects.h"

namespace crashrate {
namespace {

constexpr std::size_t most_frames = 64;
/// The lists may be damaged into loops.
constexpr std::size_t most_states = 10'000;

class StackReader {
 public:
  StackReader(const ProcessImage& image, const PythonLayout& layout)
      : layout_(layout), at_(layout.at), objects_(image, layout), code_(image, layout) {}

  PythonStacks read() {
    std::set<std::uint64_t> seen;
    const auto is_new = [&](std::uint64_t one) {
      return one != 0 && seen.size() < most_states && seen.insert(one).second;
    };
    for (std::uint64_t interpreter = word(layout_.runtime + at_.first_interpreter); is_new(interpreter);
         interpreter = word(interpreter + at_.next_interpreter)) {
      const std::uint64_t gil = layout_.minor >= 12 ? interpreter : layout_.runtime;
      const std::uint64_t holder = number(gil + at_.gil_is_locked) == 1 ? word(gil + at_.gil_holder) : 0;
      for (std::uint64_t state = word(interpreter + at_.first_thread); is_new(state);
           state = word(state + at_.next_thread))
        add_thread(state, state == holder);
    }
    // The lists begin with the newest.
    std::ranges::reverse(stacks_.threads);
    std::ranges::reverse(stacks_.pthreads);
    if (stacks_.threads.empty()) stacks_.problem = "no thread was running Python code";
    return std::move(stacks_);
  }

 private:
  [[nodiscard]] std::uint64_t word(std::uint64_t address) const { return objects_.word(address); }
  [[nodiscard]] int number(std::uint64_t address) const { return static_cast<int>(word(address)); }

  /// Whether it only marks where C has called Python.
  [[nodiscard]] bool is_marker(std::uint64_t frame) const {
    constexpr std::uint64_t owned_by_c = 3;
    return layout_.minor >= 12 && (word(frame + at_.owner) & 0xff) >= owned_by_c;
  }

  [[nodiscard]] std::int64_t position_of(std::uint64_t frame, std::uint64_t code) const {
    if (layout_.minor <= 10)
      return std::int64_t{layout_.minor == 10 ? 2 : 1} * number(frame + at_.instruction);
    std::uint64_t start = code + at_.bytecode;
    if (layout_.is_free_threaded && at_.copies != 0)
      start = word(word(code + at_.copies) + 8 + (8ULL * number(frame + at_.copy_in_use)));
    return static_cast<std::int64_t>(word(frame + at_.instruction) - start);
  }

  void add_thread(std::uint64_t state, bool holds_gil) {
    PythonThread thread{.holds_gil = holds_gil};
    std::uint64_t frame = word(state + at_.top_frame);
    // These two keep it in a record on the C stack.
    if (layout_.minor == 11 || layout_.minor == 12) frame = word(frame + (layout_.minor == 11 ? 8 : 0));
    for (std::size_t step = 0; frame != 0 && step < 4 * most_frames;
         ++step, frame = word(frame + at_.caller)) {
      if (is_marker(frame)) continue;
      const std::uint64_t address = objects_.reference(frame + at_.code);
      CodePlace place = code_.place(address, position_of(frame, address));
      if (place.file.empty()) continue;
      if (place.function == "_bootstrap_inner" && place.file.ends_with("/threading.py"))
        thread.name = objects_.text(objects_.attribute(objects_.reference(frame + at_.locals), "_name"));
      if (thread.frames.size() < most_frames) thread.frames.push_back(std::move(place));
    }
    if (thread.frames.empty()) return;
    stacks_.threads.push_back(std::move(thread));
    stacks_.pthreads.push_back(word(state + at_.thread_id));
  }

  const PythonLayout& layout_;
  const PythonLayout::Offsets& at_;
  PythonObjects objects_;
  PythonCode code_;
  PythonStacks stacks_;
};

}  // namespace

CodePlace PythonCode::place(std::uint64_t code, std::int64_t position) {
  if (!layout_ || !layout_->is_known()) return {};
  const auto [known, is_new] = codes_.try_emplace(code);
  auto& [start, lines] = known->second;
  if (const PythonObjects objects(image_, *layout_); is_new && objects.has_type(code, "code")) {
    const auto& at = layout_->at;
    start = {objects.text(objects.word(code + at.name)), objects.text(objects.word(code + at.file)),
             static_cast<int>(objects.word(code + at.first_line))};
    lines = objects.bytes(objects.word(code + at.lines));
  }
  // Python puts a frame of its own under each __init__.
  if (start.file.empty() || start.file == "__init__") return {};
  return {start.function, start.file, python_line(layout_->minor, lines, start.line, position)};
}

PythonStacks read_python_stacks(const ProcessImage& image, const std::optional<PythonLayout>& python) {
  if (python && python->is_known()) return StackReader(image, *python).read();
  if (python && python->minor > 0)
    return {.problem = fmt::format("this release of crashrate cannot read Python 3.{}; upgrade it, or set "
                                   "PYTHONFAULTHANDLER=1",
                                   python->minor)};
  if (image.python_files().empty()) return {};
  return {.problem = "Python is older than 3.7, or its own file cannot be read; set PYTHONFAULTHANDLER=1"};
}

}  // namespace crashrate
