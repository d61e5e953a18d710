#include "model/signature.h"

#include "model/signals.h"

namespace crashrate {

std::string signature_of(const Ending& ending) {
  if (ending.outcome == Outcome::passed) return "";
  Words parts{std::string(name_of(ending.outcome))};
  if (ending.outcome == Outcome::gpu_fault) {
    // How the host then dies depends on which call happened to see the error.
    parts.push_back(ending.cuda_error);
  } else if (ending.signal != 0) {
    parts.push_back(signal_name(ending.signal));
  } else if (ending.exit_code) {
    parts.push_back(std::to_string(*ending.exit_code));
  }
  return fingerprint(parts, 12);
}

}  // namespace crashrate
