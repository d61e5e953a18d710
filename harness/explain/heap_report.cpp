#include <pugixml.hpp>

#include "explain/mechanism.h"
#include "explain/output.h"

namespace crashrate {
namespace {

std::vector<Frame> frames_in(pugi::xml_node stack) {
  std::vector<Frame> frames;
  for (const pugi::xml_node frame : stack.children("frame")) {
    const std::string file = frame.child_value("file");
    if (contains(frame.child_value("obj"), "/vgpreload_")) continue;
    frames.push_back({.path = frame.child_value("obj"),
                      .function = frame.child_value("fn"),
                      .source = {file.empty() ? "" : fmt::format("{}/{}", frame.child_value("dir"), file),
                                 frame.child("line").text().as_int()}});
  }
  return frames;
}

/// 0 for what is no sign of damage. The loader reads strings in whole words, which valgrind may object to.
int weight_of(pugi::xml_node error) {
  const std::string_view kind = error.child_value("kind");
  if (kind == "InvalidFree") return 2;
  // A null or wild pointer is only the crash itself, and says nothing of the heap.
  if (contains(error.child_value("auxwhat"), "is not stack'd")) return 0;
  if (kind == "InvalidWrite") return 2;
  const auto frames = frames_in(error.child("stack"));
  return kind == "InvalidRead" && !frames.empty() && !is_loader(frames.front()) ? 1 : 0;
}

/// Each sentence of the error, with the first frames of the stack that follows it.
Diagnosis diagnosis_from(pugi::xml_node error) {
  constexpr std::size_t most_frames = 4;
  static const Pattern address("^Address 0x[0-9a-fA-F]+ is ");
  Diagnosis diagnosis{.error = error.child_value("what")};
  Strings lines;
  for (const pugi::xml_node part : error.children()) {
    const std::string_view name = part.name();
    if (name == "what" || name == "auxwhat")
      lines.push_back(address.replace(part.child_value(), "The address is "));
    if (name != "stack") continue;
    const auto all = frames_in(part);
    auto frames = own_frames(all);
    if (frames.empty()) frames = relevant_frames(all);
    if (!diagnosis.culprit && !frames.empty()) {
      diagnosis.culprit = frames.front();
      diagnosis.is_foreign_call = depth_in_foreign_call(all) == 0U;
    }
    frames.resize(std::min(frames.size(), most_frames));
    for (const auto& frame : frames) lines.push_back("  " + short_frame(frame));
  }
  diagnosis.report = join(lines, "\n");
  return diagnosis;
}

}  // namespace

Diagnosis read_heap_report(const Strings& logs) {
  Diagnosis best;
  int heaviest = 0;
  for (const auto& log : logs) {
    // The parser keeps what it has read before an error.
    pugi::xml_document document;
    document.load_buffer(log.data(), log.size());
    for (const pugi::xml_node error : document.child("valgrindoutput").children("error")) {
      if (weight_of(error) <= heaviest) continue;
      heaviest = weight_of(error);
      best = diagnosis_from(error);
    }
  }
  return best;
}

}  // namespace crashrate
