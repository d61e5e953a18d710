#include "model/notebook.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace crashrate {

namespace {

constexpr auto raising_tag = "raises-exception";

bool has_tag(const nlohmann::json& cell, const char* tag) {
  return contains(cell.value("/metadata/tags"_json_pointer, nlohmann::json()), tag);
}

/// The text of each code cell, and whether it may raise.
std::vector<std::pair<std::string, bool>> read_cells(std::string_view notebook) {
  try {
    const auto document = nlohmann::json::parse(notebook);
    const std::string language = document.value("/metadata/kernelspec/language"_json_pointer, "python");
    if (!language.starts_with("python") && !language.starts_with("Python"))
      throw InputError("its language is {}, and only Python is run; give the command that runs it after --",
                       one_line(language, 40));
    std::vector<std::pair<std::string, bool>> cells;
    for (const auto& cell : document.at("cells")) {
      if (cell.at("cell_type") != "code") continue;
      const auto& source = cell.at("source");
      const std::string text =
          source.is_array() ? join(source.get<Strings>(), "") : source.get<std::string>();
      cells.emplace_back(has_tag(cell, "skip-execution") ? "" : text, has_tag(cell, raising_tag));
    }
    return cells;
  } catch (const nlohmann::json::exception& error) {
    throw InputError("it is not a notebook of format 4: {}", one_line(error.what(), 200));
  }
}

}  // namespace

Strings code_cells(std::string_view notebook) {
  Strings texts;
  for (const auto& [text, may_raise] : read_cells(notebook)) texts.push_back(text);
  return texts;
}

std::set<std::size_t> cells_that_may_raise(std::string_view notebook) {
  const auto cells = read_cells(notebook);
  std::set<std::size_t> places;
  for (std::size_t place = 0; place < cells.size(); ++place) {
    if (cells[place].second) places.insert(place);
  }
  return places;
}

std::string notebook_of(const Strings& cells, const std::set<std::size_t>& may_raise) {
  auto document = nlohmann::json::parse(R"({"nbformat": 4, "nbformat_minor": 4, "cells": [],
      "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}})");
  for (const auto& text : cells)
    document["cells"].push_back({{"cell_type", "code"},
                                 {"source", text},
                                 {"execution_count", nullptr},
                                 {"metadata", nlohmann::json::object()},
                                 {"outputs", nlohmann::json::array()}});
  for (const auto place : may_raise) document["cells"].at(place)["metadata"]["tags"] = {raising_tag};
  return document.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace crashrate
