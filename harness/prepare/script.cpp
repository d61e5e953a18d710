#include "prepare/script.h"

#include <nlohmann/json.hpp>

#include "os/files.h"

namespace crashrate {

std::string python_with_imports(std::string source, const Words& preload, const Words& imports) {
  std::string first;
  if (!preload.empty()) first += "import ctypes\n";
  // A JSON string is also a Python one.
  for (const auto& library : preload)
    first += fmt::format("ctypes.CDLL({})\n", nlohmann::json(printable(library)).dump());
  for (const auto& module : imports) first += fmt::format("import {}\n", module);

  // Nothing may come before an import from __future__.
  std::size_t place = ("\n" + source).rfind("\nfrom __future__ import");
  // It goes on after a backslash, and within brackets.
  for (bool is_open = false;
       place < source.size() && (source[place] != '\n' || is_open || source[place - 1] == '\\'); ++place) {
    if (contains("()", source.substr(place, 1))) is_open = source[place] == '(';
  }
  place = std::min(place + 1, source.size());
  return source.insert(place, first.empty() || source.empty() ? first : first + "\n");
}

std::string shell_script(const Case& spec, const Launch& launch) {
  const auto for_first_trial = [&](const std::string& text) {
    return expand_for_trial(text, "1", std::to_string(spec.schedule.seed.value_or(0) + 1), ".");
  };
  Words words{"exec", "env"};
  for (const auto& [name, value] : launch.environment) {
    if (spec.work.env.contains(name) || name == "LD_PRELOAD")
      words.push_back(name + "=" + for_first_trial(value));
  }
  for (const auto& word : launch.command) words.push_back(for_first_trial(word));
  return "#!/bin/sh\n" + shell_join(words) +
         (launch.input.empty() ? "" : " <" + shell_join(Words{launch.input})) + "\n";
}

}  // namespace crashrate
