#include "snapshot/job_parts.h"

#include <boost/algorithm/string.hpp>

#include "base/pattern.h"
#include "explain/output.h"
#include "explain/owner.h"
#include "model/provocation.h"
#include "os/files.h"

namespace crashrate {

void add_libraries(Strings files, Snapshot& job) {
  std::erase_if(files, [&](const std::string& file) {
    if (file.ends_with(" (deleted)") || is_our_preload(file)) return true;
    if (!is_shared_library(file) && job.programs.size() < 256) job.programs.insert(file);
    return !is_shared_library(file);
  });
  if (!files.empty()) job.mapped.insert(std::move(files));
}

void add_statements(Process& process, const std::function<std::string(const fs::path&)>& text_of) {
  for (auto& thread : process.python) {
    const CodePlace* place = innermost_users_frame(thread, process);
    if (place == nullptr) continue;
    Strings lines;
    boost::split(lines, text_of((fs::path(process.directory) / place->file).lexically_normal()),
                 boost::is_any_of("\n"));
    if (place->line >= 1 && place->line <= std::ssize(lines))
      thread.statement = fingerprint({std::string(trim(lines[place->line - 1]))});
  }
}

std::string text_on_disk(const fs::path& file) {
  return os::is_file(file) ? plain_text(os::read_or_empty(file)) : "";
}

Output output_to_keep(const Snapshot& job) {
  static const Pattern progress(R"(\[[0-9:.]+\] coredump: SM [0-9]+/[0-9]+ .*\n)");
  if (!job.gpu_error) return job.output;
  return {progress.replace(job.output.head, ""), job.output.omitted, progress.replace(job.output.tail, "")};
}

void add_hidden_output(Snapshot& job) {
  for (const auto& crash : job.crashes) {
    if (trim(crash.hidden_output).empty()) continue;
    job.output.tail += fmt::format("\n[what process {} had written to a temporary file]\n{}",
                                   crash.process.pid, crash.hidden_output);
    if (!job.gpu_error) job.gpu_error = find_sticky_error(crash.hidden_output);
  }
}

}  // namespace crashrate
