#include "report/stack_text.h"

#include "explain/frames.h"
#include "explain/hang.h"
#include "explain/owner.h"
#include "explain/signature.h"
#include "explain/waits.h"

namespace crashrate {
namespace {

std::string process_line(const Process& process) {
  return fmt::format("process {}{}: {}", process.pid,
                     process.rank ? fmt::format(", rank {}", *process.rank) : "",
                     one_line(shell_join(process.command), 200));
}

std::string thread_heading(const Thread& thread, bool hung) {
  if (thread.ids.empty()) return "The stack that it printed";
  std::string heading = thread.ids.size() == 1
                            ? fmt::format("Thread {}", thread.ids[0])
                            : fmt::format("{} threads, such as {}", thread.ids.size(), thread.ids[0]);
  if (!thread.name.empty()) heading += fmt::format(" \"{}\"", thread.name);
  if (thread.is_main) heading += ", the main one";
  if (hung) return heading + (thread.running ? ", running" : ", blocked");
  return thread.is_culprit ? heading + ", which faulted" : heading;
}

std::string frames_text(const std::vector<Frame>& frames) {
  std::string text;
  for (int index = 0; const auto& frame : frames) {
    for (const auto& call : frame.inlined) text += fmt::format("       inlined: {}\n", to_string(call));
    text += fmt::format("  #{:<3} {}{}{}{}{}\n", index++, place_of(frame), frame.function.empty() ? "" : "  ",
                        one_line(frame.function, 240), frame.source.file.empty() ? "" : " at ",
                        to_string(frame.source));
  }
  return text;
}

/// Such as "thread 12 in read at data.py:41".
std::string thread_and_place(const Process& process, const Thread& thread) {
  const auto own = own_frames(thread.frames);
  const PythonThread* python = python_stack_of(process, thread);
  const CodePlace* line = python == nullptr ? nullptr : innermost_users_frame(*python, process);
  std::string place =
      python == nullptr || python->frames.empty() ? "" : " in " + python->frames.front().function;
  if (!own.empty()) place = " in " + short_frame(own.front());
  if (line != nullptr)
    place += " at " + to_string(SourceLine{fs::path(line->file).filename().string(), line->line});
  return fmt::format("thread {}{}", thread.ids.front(), place);
}

/// Who waits for whom, where that is known.
std::string waits_text(const Ending& ending) {
  std::string text;
  const WaitGraph graph(ending.processes);
  for (const auto& process : ending.processes) {
    for (const auto& thread : process.threads) {
      Strings others;
      for (const auto& [other, one] : graph.releasers({&process, &thread}))
        others.push_back(thread_and_place(*other, *one) +
                         (other == &process ? "" : fmt::format(" of process {}", other->pid)));
      if (!others.empty() && is_at_work(process, thread))
        text += fmt::format("  {} waits for {}{}\n", thread_and_place(process, thread),
                            others.size() > 1 ? "one of: " : "", first_few(others, 3));
    }
  }
  return text.empty() ? "" : "\nWho waits for whom:\n" + text;
}

/// Where the other threads are that a hang comes down to.
Strings other_culprits(const Ending& ending) {
  Strings others;
  for (const auto& process : ending.processes) {
    for (const auto& thread : process.threads) {
      if (thread.is_culprit && &thread != culprit_of(ending) && !thread.ids.empty())
        others.push_back(thread_and_place(process, thread));
    }
  }
  return others;
}

}  // namespace

Strings stack_summary(const Ending& ending, std::size_t most_frames) {
  Strings lines;
  // Once the kernel is known, the host's stack adds nothing.
  // Nor does that of a rank that waits for the others.
  const bool is_telling = ending.kernel.empty() && identity_in_job(ending).empty();
  if (const Thread* culprit = is_telling ? culprit_of(ending) : nullptr) {
    auto frames = relevant_frames(std::span(culprit->frames).subspan(culprit->moving));
    // Past a library's frames, those of Python only say that Python called it.
    const auto own = std::ranges::find_if(
        frames, [](const Frame& frame) { return !frame.path.empty() && !is_interpreter(frame); });
    frames.erase(std::find_if(own, frames.end(), is_interpreter), frames.end());
    if (!own_frames(frames).empty())
      std::erase_if(frames,
                    [](const Frame& frame) { return is_interpreter(frame) && frame.function.empty(); });
    for (auto frame = frames.begin(); frame != frames.end() && lines.size() < most_frames;) {
      // A run of nameless frames, or of Python's, would otherwise hide the first name that matters.
      const auto end = std::find_if(frame + 1, frames.end(), [&](const Frame& next) {
        return next.path != frame->path ||
               (plain_name(next.function) != plain_name(frame->function) && !is_interpreter(next));
      });
      lines.push_back(short_frame(*frame) +
                      (end - frame > 1 ? fmt::format(", and {} more there", end - frame - 1) : ""));
      frame = end;
    }
  }
  if (!ending.processes.empty() && !ending.processes.front().is_root &&
      (ending.places.empty() || culprit_of(ending) != nullptr))
    lines.push_back("in " + process_line(ending.processes.front()));
  if (const Strings others = other_culprits(ending); !others.empty())
    lines.push_back("also stuck: " + first_few(others));
  if (ending.processes.size() > 1 && ending.places.empty())
    add_to(lines, "with {} still there, such as {}", counted(std::ssize(ending.processes) - 1, "other"),
           process_line(ending.processes.back()));
  return lines;
}

std::string stacks_text(const Ending& ending) {
  std::string text;
  for (const auto& process : ending.processes) {
    if (process.pid != 0) text += fmt::format("\nIn {}\n", process_line(process));
    for (const auto& thread : process.threads) {
      text += fmt::format(
          "\n{}:\n{}",
          thread_heading(thread, (ending.signal == 0 && !ending.exit_code) || !ending.places.empty()),
          frames_text(thread.frames));
    }
    for (const auto& thread : process.python) {
      text += fmt::format("\nPython thread \"{}\":\n  {}\n", thread.name,
                          join(to_strings(thread.frames), "\n  "));
    }
    if (process.python.empty() && !ending.printed_python.empty() && &process == &ending.processes.front())
      text +=
          fmt::format("\nPython, as it printed:\n  {}\n", join(to_strings(ending.printed_python), "\n  "));
    if (!process.build_ids.empty()) text += "\nBuild ids:\n";
    for (const auto& [path, id] : process.build_ids) text += fmt::format("  {}  {}\n", id, path);
  }
  if (ending.outcome == Outcome::hung && ending.observed != Observed::log) text += waits_text(ending);
  return std::string(trim(text));
}

Strings places_of(const std::vector<Process>& processes) {
  Strings lines;
  for (const auto& process : processes) {
    const auto main = std::ranges::find_if(process.threads, &Thread::is_main);
    if (main != process.threads.end())
      add_to(lines, "process {}{}: {}", process.pid,
             process.rank ? fmt::format(", rank {}", *process.rank) : "", thread_and_place(process, *main));
  }
  return lines;
}

}  // namespace crashrate
