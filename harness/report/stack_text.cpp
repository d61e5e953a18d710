#include "report/stack_text.h"

#include "explain/frames.h"

namespace crashrate {
namespace {

std::string place_of(const Frame& frame) {
  return frame.path.empty() ? fmt::format("{:#x}, in no file", frame.offset)
                            : fmt::format("{}+{:#x}", module_of(frame), frame.offset);
}

std::string process_line(const Snapshot& process) {
  return fmt::format("process {}{}: {}", process.pid,
                     process.rank ? fmt::format(", rank {}", *process.rank) : "",
                     one_line(shell_join(process.command), 200));
}

std::string thread_heading(const Thread& thread, bool hung) {
  std::string heading = thread.ids.size() == 1
                            ? fmt::format("Thread {}", thread.ids[0])
                            : fmt::format("{} threads, such as {}", thread.ids.size(), thread.ids[0]);
  heading += fmt::format(" \"{}\"{}", thread.name, thread.is_main ? ", the main one" : "");
  if (hung) return heading + (thread.running ? ", running" : ", blocked");
  return thread.is_culprit ? heading + ", which faulted" : heading;
}

/// py-spy cannot always tell the kernel's id of a thread, so the line says whose frame it is.
std::string python_line(const Snapshot& process, const Thread& culprit) {
  const PythonThread* own = python_stack_of(process, culprit);
  const PythonThread& thread = own == nullptr ? process.python.front() : *own;
  const auto frame =
      std::ranges::find_if(thread.frames, [](const std::string& one) { return !contains(one, "(<frozen "); });
  return fmt::format("Python{}: {}", own == nullptr ? fmt::format(", in thread \"{}\"", thread.name) : "",
                     frame == thread.frames.end() ? thread.frames.front() : *frame);
}

std::string short_frame(const Frame& frame) {
  if (frame.function.empty()) return place_of(frame);
  const std::string line = frame.source.substr(frame.source.rfind('/') + 1);
  if (frame.path == "[reported]")
    return fmt::format("{} ({})", one_line(plain_name(frame.function), 80), line);
  return fmt::format("{} ({}{}{})", one_line(plain_name(frame.function), 80), module_of(frame),
                     line.empty() ? "" : ", ", line);
}

std::string frames_text(const std::vector<Frame>& frames) {
  std::string text;
  for (int index = 0; const auto& frame : frames) {
    text += fmt::format("  #{:<3} {}{}{}{}{}\n", index++, place_of(frame), frame.function.empty() ? "" : "  ",
                        one_line(frame.function, 240), frame.source.empty() ? "" : " at ", frame.source);
  }
  return text;
}

}  // namespace

Words stack_summary(const Ending& ending, std::size_t most_frames) {
  Words lines;
  if (const Thread* culprit = culprit_of(ending)) {
    const auto frames = relevant_frames(std::span(culprit->frames).subspan(culprit->moving));
    for (auto frame = frames.begin(); frame != frames.end() && lines.size() < most_frames;) {
      // A run of nameless frames in one library would otherwise hide the first name.
      const auto end = std::find_if(frame + 1, frames.end(), [&](const Frame& next) {
        return next.path != frame->path || plain_name(next.function) != plain_name(frame->function);
      });
      lines.push_back(short_frame(*frame) +
                      (end - frame > 1 ? fmt::format(", and {} more there", end - frame - 1) : ""));
      frame = end;
    }
    if (!ending.processes.front().python.empty())
      lines.push_back(python_line(ending.processes.front(), *culprit));
  }
  if (!ending.processes.empty() && !ending.processes.front().is_root)
    lines.push_back("in " + process_line(ending.processes.front()));
  if (ending.processes.size() > 1) {
    add_to(lines, "with {} still there, such as {}", counted(std::ssize(ending.processes) - 1, "other"),
           process_line(ending.processes.back()));
  }
  return lines;
}

std::string stacks_text(const Ending& ending) {
  std::string text;
  for (const auto& process : ending.processes) {
    text += fmt::format("\nIn {}\n", process_line(process));
    for (const auto& thread : process.threads) {
      text += fmt::format("\n{}:\n{}", thread_heading(thread, ending.signal == 0 && !ending.exit_code),
                          frames_text(thread.frames));
    }
    for (const auto& thread : process.python) {
      text += fmt::format("\nPython thread \"{}\":\n  {}\n", thread.name, join(thread.frames, "\n  "));
    }
    if (!process.build_ids.empty()) text += "\nBuild ids:\n";
    for (const auto& [path, id] : process.build_ids) text += fmt::format("  {}  {}\n", id, path);
  }
  return std::string(trim(text));
}

}  // namespace crashrate
