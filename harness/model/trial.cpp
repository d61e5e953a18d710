#include "model/trial.h"

namespace crashrate {

const Thread* culprit_of(const Ending& ending) {
  if (ending.processes.empty() || ending.processes.front().threads.empty()) return nullptr;
  const Thread& first = ending.processes.front().threads.front();
  return first.is_culprit && !first.frames.empty() ? &first : nullptr;
}

std::string joined(const Output& output) {
  const std::string gap = output.omitted == 0 ? "" : fmt::format("\n[{} bytes omitted]\n", output.omitted);
  return output.head + gap + output.tail;
}

}  // namespace crashrate
