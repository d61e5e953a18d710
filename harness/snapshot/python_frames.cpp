#include <nlohmann/json.hpp>

#include "base/pattern.h"
#include "os/command.h"
#include "snapshot/live_image.h"

namespace crashrate {
namespace {

std::string problem_of(const os::CommandResult& result, const Process& process) {
  static const Pattern version("Unsupported version of Python:? *([0-9]+\\.[0-9]+)");
  static const Pattern free_threaded(R"(python[0-9.]*t(\.so|/|$))");
  static const Pattern refusal("(?i)permission denied|operation not permitted");
  if (refusal.found_in(result.err + result.out))
    return "py-spy was not allowed to read the process. Where kernel.yama.ptrace_scope is 1, as on Ubuntu, "
           "it can read only a trial's first process. Set that to 0, or pass --env PYTHONFAULTHANDLER=1";
  if (std::ranges::any_of(os::proc::mapped_code(process.pid),
                          [](const auto& file) { return free_threaded.found_in(file); }))
    return "py-spy cannot read a free-threaded Python; pass --env PYTHONFAULTHANDLER=1";
  if (const std::string release = version.extract(result.err); !release.empty())
    return fmt::format("this py-spy cannot read Python {}; upgrade it", release);
  if (result.succeeded()) return "no thread was running Python code";
  const Strings lines = split(result.err, "\n");
  return fmt::format(
      "py-spy could not read the process, as happens with a very deep stack ({}); pass --env "
      "PYTHONFAULTHANDLER=1",
      one_line(lines.empty() ? result.failure : lines.front(), 160));
}

std::vector<PythonThread> threads_in(const std::string& dump) {
  constexpr std::size_t most_frames = 64;
  std::vector<PythonThread> threads;
  try {
    for (const auto& dumped : nlohmann::json::parse(dump)) {
      PythonThread thread;
      if (const auto& name = dumped.at("thread_name"); name.is_string()) thread.name = name;
      if (const auto& id = dumped.at("os_thread_id"); id.is_number()) thread.id = id;
      thread.holds_gil = dumped.value("owns_gil", false);
      for (const auto& frame : dumped.at("frames")) {
        if (thread.frames.size() == most_frames) break;
        thread.frames.push_back(
            {frame.value("name", ""), frame.value("filename", ""), frame.value("line", 0)});
      }
      if (!thread.frames.empty()) threads.push_back(std::move(thread));
    }
  } catch (const nlohmann::json::exception&) {
    return {};
  }
  return threads;
}

}  // namespace

void add_python_threads(const fs::path& py_spy, Process& process) {
  if (py_spy.empty()) {
    process.lacks_py_spy = true;
    process.python_problem = "py-spy is not on the trial's PATH; `pip install py-spy` adds it";
    return;
  }
  // The process is already traced, so py-spy must not try to stop it.
  const auto result = os::run_command(
      {.words = {py_spy, "dump", "--nonblocking", "--json", "--pid", std::to_string(process.pid)},
       .timeout = os::Seconds(10)});
  process.python = threads_in(result.out);
  if (process.python.empty()) process.python_problem = problem_of(result, process);
}

}  // namespace crashrate
