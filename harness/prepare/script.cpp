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
  const auto future = ("\n" + source).rfind("\nfrom __future__ import");
  const auto line_end = future == std::string::npos ? future : source.find('\n', future);
  const bool bracketed = line_end != std::string::npos && source[line_end - 1] == '(';
  const auto place =
      future == std::string::npos
          ? 0
          : std::min((source + "\n").find('\n', bracketed ? source.find(')', future) : future) + 1,
                     source.size());
  return source.insert(place, first.empty() || source.empty() ? first : first + "\n");
}

Script standalone_script(const Case& spec, const Launch& launch) {
  if (extension_of(spec.work.source) == ".py") {
    std::string text = python_with_imports(plain_text(os::read_file(spec.work.source)), spec.work.preload,
                                           spec.work.imports);
    const auto folder = spec.work.source.parent_path();
    const auto is_beside = [&](const std::string& module) {
      return !os::glob(folder, module.substr(0, module.find('.')) + "{,.py}").empty();
    };
    if (std::ranges::any_of(spec.work.imports, is_beside)) {
      text.insert(text.find("import " + spec.work.imports.front() + "\n"),
                  fmt::format("import sys\nsys.path.insert(0, {})\n",
                              nlohmann::json(printable(folder.string())).dump()));
    }
    return {text, ".py"};
  }
  const auto for_first_trial = [&](const std::string& text) {
    return expand_for_trial(text, "1", std::to_string(spec.schedule.seed.value_or(0) + 1), ".");
  };
  Words words{"exec", "env"};
  for (const auto& [name, value] : launch.environment) {
    if (spec.work.env.contains(name) || name == "LD_PRELOAD")
      words.push_back(name + "=" + for_first_trial(value));
  }
  for (const auto& word : launch.command) words.push_back(for_first_trial(word));
  return {"#!/bin/sh\n" + shell_join(words) +
              (launch.input.empty() ? "" : " <" + shell_join(Words{launch.input})) + "\n",
          ".sh"};
}

}  // namespace crashrate
