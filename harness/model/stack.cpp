#include "model/stack.h"

namespace crashrate {

std::string module_of(const Frame& frame) {
  return frame.path.substr(frame.path.rfind('/') + 1);
}

}  // namespace crashrate
