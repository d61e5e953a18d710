#include "inspect/python_frames.h"

#include <nlohmann/json.hpp>

#include "base/pattern.h"
#include "os/command.h"

namespace crashrate {

bool maps_python(const Words& files) {
  static const Pattern python(R"(/(lib)?python[0-9.]*[a-z]?(\.so[0-9.]*)?$)");
  return std::ranges::any_of(files, [](const std::string& file) { return python.found_in(file); });
}

std::vector<PythonThread> python_threads(const std::filesystem::path& py_spy, pid_t pid) {
  constexpr std::size_t most_frames = 64;
  // The process is already traced, so py-spy must not try to stop it.
  const auto result =
      os::run_command({.words = {py_spy, "dump", "--nonblocking", "--json", "--pid", std::to_string(pid)},
                       .timeout = os::Seconds(10)});
  std::vector<PythonThread> threads;
  try {
    for (const auto& dumped : nlohmann::json::parse(result.out)) {
      PythonThread thread;
      if (const auto& name = dumped.at("thread_name"); name.is_string()) thread.name = name;
      if (const auto& id = dumped.at("os_thread_id"); id.is_number()) thread.id = id;
      for (const auto& frame : dumped.at("frames")) {
        if (thread.frames.size() == most_frames) break;
        add_to(thread.frames, "{} ({}:{})", frame.value("name", ""), frame.value("filename", ""),
               frame.value("line", 0));
      }
      if (!thread.frames.empty()) threads.push_back(std::move(thread));
    }
  } catch (const nlohmann::json::exception&) {
    return {};
  }
  return threads;
}

}  // namespace crashrate
