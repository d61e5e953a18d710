#include "model/conditions.h"

#include "model/stored_fields.h"

namespace crashrate {

Words differing_settings(const Conditions& a, Conditions b) {
  b.libraries = a.libraries;
  b.load = a.load;
  return differing_fields(a, b);
}

std::string id_of(const Conditions& conditions) {
  // What release 0.1 hashes where nothing is set. A later condition enters the hash only if it is set, so
  // that stored runs keep their ids.
  auto hashed =
      nlohmann::json::parse(R"({"built_with": {}, "counting": [], "cpu": "", "cpus": 0, "driver": "",
      "driver_cuda": 0, "environment": "", "fast_start": false, "gpu": "", "gpus": 0, "gpus_spread_over": 0,
      "imports": [], "jobs": 1, "kernel": "", "libraries": [], "load": 0.0, "packages": [], "params": {},
      "preload": [], "root_only": false, "slurm": false, "timeout": 0.0, "trace": false, "variables": {},
      "workload": ""})");
  const nlohmann::json actual = conditions;
  for (const auto& key : differing_fields(conditions, Conditions{})) {
    if (key != "load") hashed[key] = actual.at(key);
  }
  return fingerprint({to_text(hashed)}, 12);
}

}  // namespace crashrate
