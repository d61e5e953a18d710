#include "model/notebook.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace crashrate {

Strings code_cells(std::string_view notebook) {
  try {
    const auto document = nlohmann::json::parse(notebook);
    const std::string language = document.value("/metadata/kernelspec/language"_json_pointer, "python");
    if (!language.starts_with("python") && !language.starts_with("Python"))
      throw InputError("its language is {}, and only Python is run; give the command that runs it after --",
                       one_line(language, 40));
    Strings cells;
    for (const auto& cell : document.at("cells")) {
      if (cell.at("cell_type") != "code") continue;
      const auto& source = cell.at("source");
      cells.push_back(source.is_array() ? join(source.get<Strings>(), "") : source.get<std::string>());
    }
    return cells;
  } catch (const nlohmann::json::exception& error) {
    throw InputError("it is not a notebook of format 4: {}", one_line(error.what(), 200));
  }
}

std::string notebook_of(const Strings& cells) {
  auto document = nlohmann::json::parse(R"({"nbformat": 4, "nbformat_minor": 4, "cells": [],
      "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}})");
  for (const auto& text : cells)
    document["cells"].push_back({{"cell_type", "code"},
                                 {"source", text},
                                 {"execution_count", nullptr},
                                 {"metadata", nlohmann::json::object()},
                                 {"outputs", nlohmann::json::array()}});
  return document.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace crashrate
