#pragma once

#include "base/pattern.h"
#include "logs/prefixes.h"

// The forms in which programs print what matters. A new printer is an entry in one of the *_forms.cpp.
namespace crashrate::logs {

struct Form;

/// The lines of one report, gathered from among those of other processes. Few are ever parsed.
struct Passage {
  const Form* form = nullptr;
  Origin origin;
  std::size_t file = 0;
  std::int64_t order = 0;  ///< This and the next three are as in LogEvent.
  std::int64_t progress = 0;
  std::string before;
  std::string text;
  std::string margin;  ///< What stood before its first line, and may be a prefix of an unknown kind.
  Level level = Level::none;
  std::size_t gist = 0;  ///< Where in `text` the line starts that says most.
  bool has_torch_prefix = false;
  bool is_mixed = false;
  int strays = 0;  ///< The lines that were not its own since the last that was.
  int stage = 0;   ///< For its form's use.
};

/// What a later line of the same speaker is to a passage.
enum class Fit : std::uint8_t {
  own,
  taken,   ///< The form has added it.
  sequel,  ///< It is kept, unless it starts another report.
  stray,
  end,
};

struct Form {
  Strings words;                 ///< Its first line has one of these, as WordFinder finds them...
  std::optional<Pattern> start;  ///< ...and matches this.
  void (*read)(const Passage&, LogRecord&) = nullptr;
  Fit (*fit)(Passage&, std::string_view line) = nullptr;  ///< Null for a form of one line.
  int most_strays = 8;
  bool starts_at_word = false;  ///< It may start in the middle of a line, and `start` is tried from there.
  bool is_fragment = false;     ///< It counts only outside any other report.
  bool drops_rank = false;      ///< Its later lines lack torch's prefix.
  bool keeps_its_end = false;   ///< If it is too long, it is the lines after the first two that are dropped.
};

std::vector<Form> python_forms();
std::vector<Form> crash_forms();
std::vector<Form> launcher_forms();
std::vector<Form> nccl_forms();

/// Adds an event that has the passage's place, origin and text.
LogEvent& add_event(const Passage& passage, EventKind kind, LogRecord& log);

/// Adds the exception of a traceback.
void read_traceback(const Passage& passage, LogRecord& log);

/// Reads "Segmentation fault" and the like at the start of a text. 0 if it is none.
int signal_described(std::string_view text);

/// A rank, a task or a pid. Nothing for a number that is too large to be one.
std::optional<std::int64_t> id_from(std::string_view digits);

/// A negative code is Python's way to give a signal.
ExitStatus status_from(const std::string& code);

inline std::string first_line(const Passage& passage) {
  return passage.text.substr(0, passage.text.find('\n'));
}

}  // namespace crashrate::logs
