#include "inspect/notebook.h"

#include <cstring>

#include "base/error.h"
#include "base/pattern.h"
#include "model/notebook.h"

namespace crashrate {
namespace {

/// MurmurHash2, with ipykernel's seed.
std::uint32_t hash_of_cell(std::string_view text) {
  constexpr std::uint32_t factor = 0x5bd1e995;
  std::uint32_t hash = 0xc70f6907 ^ static_cast<std::uint32_t>(text.size());
  for (; !text.empty(); text.remove_prefix(std::min<std::size_t>(text.size(), 4))) {
    std::uint32_t word = 0;
    std::memcpy(&word, text.data(), std::min(text.size(), sizeof word));
    if (text.size() < sizeof word) {
      hash = (hash ^ word) * factor;
    } else {
      word *= factor;
      hash = (hash * factor) ^ ((word ^ (word >> 24)) * factor);
    }
  }
  hash = (hash ^ (hash >> 13)) * factor;
  return hash ^ (hash >> 15);
}

struct Cell {
  std::string file;
  std::optional<int> skipped_lines;  ///< Nothing if its lines are not those that Python ran.
};

/// By hash. Cells with the same text cannot be told apart, so they get no number.
std::map<std::string, Cell> cells_of(const std::string& path, const std::string& notebook) {
  std::map<std::string, Cell> found;
  try {
    for (int number = 0; const auto& text : code_cells(notebook)) {
      // IPython drops the blank lines at the start, and runs a cell with a magic as one call.
      const std::string blank = text.substr(0, text.find_first_not_of(" \t\r\n"));
      const auto skipped = trim(text).starts_with("%%")
                               ? std::nullopt
                               : std::optional(static_cast<int>(std::ranges::count(blank, '\n')));
      const auto [entry, is_new] = found.try_emplace(std::to_string(hash_of_cell(text)),
                                                     Cell{fmt::format("{}#{}", path, ++number), skipped});
      if (!is_new) entry->second = {path};
    }
  } catch (const InputError&) {
    return {};
  }
  return found;
}

void name_cells_in(Ending& ending, const auto& rename) {
  std::ranges::for_each(ending.printed_python, rename);
  for (auto& process : ending.processes) {
    for (auto& thread : process.python) std::ranges::for_each(thread.frames, rename);
  }
  for (auto* launches : {&ending.launches, &ending.suspects}) {
    for (auto& launch : *launches) {
      rename(launch.place);
      rename(launch.graph_launch);
    }
  }
  if (ending.nan && ending.nan->call) {
    OperatorCall& call = *ending.nan->call;
    CodePlace place{"", call.file, call.line};
    rename(place);
    std::tie(call.file, call.line) = std::tie(place.file, place.line);
  }
}

}  // namespace

void name_cells(const Variables& notebooks, TrialRecord& trial) {
  static const Pattern cell_file(R"(/ipykernel_[0-9]+/([0-9]+)\.py$)");
  std::map<std::string, Cell> names;
  for (const auto& [path, text] : notebooks) names.merge(cells_of(path, text));
  const auto rename = [&](CodePlace& place) {
    const auto name = names.find(cell_file.extract(place.file));
    if (name == names.end()) return;
    const auto& [file, skipped] = name->second;
    place = {place.function, file, skipped ? place.line + *skipped : 0};
  };
  name_cells_in(trial.ending, rename);
  for (auto& trace : trial.gpu_traces) {
    for (auto& stack : trace.stacks) std::ranges::for_each(stack.python, rename);
  }
}

}  // namespace crashrate
