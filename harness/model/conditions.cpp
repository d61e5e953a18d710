#include "model/conditions.h"

#include "model/serial.h"

namespace crashrate {

Words differing_settings(const Conditions& a, Conditions b) {
  b.libraries = a.libraries;
  b.load = a.load;
  return differing_fields(a, b);
}

std::string id_of(const Conditions& conditions) {
  Conditions steady = conditions;
  steady.load = 0;
  return fingerprint({to_text(steady)}, 12);
}

}  // namespace crashrate
