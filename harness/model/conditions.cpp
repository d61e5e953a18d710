#include "model/conditions.h"

#include "model/serial.h"

namespace crashrate {

std::string id_of(const Conditions& conditions) {
  Conditions steady = conditions;
  steady.load = 0;
  return fingerprint({to_text(steady)}, 12);
}

}  // namespace crashrate
