#include "model/trial.h"

namespace crashrate {

std::string joined(const Output& output) {
  const std::string gap = output.omitted == 0 ? "" : fmt::format("\n[{} bytes omitted]\n", output.omitted);
  return output.head + gap + output.tail;
}

}  // namespace crashrate
