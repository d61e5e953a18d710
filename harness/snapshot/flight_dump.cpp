#include "snapshot/flight_dump.h"

#include <ranges>

#include "base/error.h"
#include "base/pattern.h"
#include "explain/flight_record.h"
#include "os/files.h"
#include "snapshot/pickle.h"

namespace crashrate {
namespace {

/// A pickle can name one long list again and again.
auto first_items(const Pickle::Value& list) {
  return list.items | std::views::take(256);
}

std::string short_text(const Pickle::Value& value) {
  return std::string(value.text.substr(0, 4096));
}

FlightDetail detail_in(const Pickle::Value& entry) {
  FlightDetail detail;
  for (const auto* sizes : first_items(entry["input_sizes"])) {
    TensorSize tensor{1, short_text(entry["input_dtypes"].at(detail.inputs.size()))};
    for (const auto* size : first_items(*sizes)) tensor.elements *= size->number;
    detail.inputs.push_back(std::move(tensor));
  }
  for (const auto* frame : first_items(entry["frames"]))
    detail.stack.push_back({short_text((*frame)["name"]), short_text((*frame)["filename"]),
                            static_cast<int>((*frame)["line"].number)});
  return detail;
}

/// That of the largest group. Its members are listed in a text.
std::int64_t job_size_in(const Pickle::Value& groups) {
  std::int64_t size = 0;
  for (const auto* group : groups.items) {
    const std::string_view members = (*group)["ranks"].text;
    if (members.size() > 2) size = std::max<std::int64_t>(size, std::ranges::count(members, ',') + 1);
  }
  return std::min(size, most_ranks);
}

}  // namespace

bool may_be_flight_dump(const fs::path& file) {
  // No text starts with this byte.
  return os::is_file(file) && os::starts_with_bytes(file, "\x80");
}

RankProcess flight_dump_in(std::string_view bytes, std::int64_t rank) {
  const Pickle pickle(bytes);
  const Pickle::Value& dump = pickle.root();
  if (dump["version"].text.empty()) throw InputError("it is a pickle of something else");
  const auto& items = dump["entries"].items;
  std::vector<FlightEntry> entries;
  for (const auto* item : items) {
    const Pickle::Value& entry = *item;
    entries.push_back({.id = std::ssize(entries),
                       .name = short_text(entry["profiling_name"]),
                       .group = short_text(entry["process_group"].at(0)),
                       .description = short_text(entry["process_group"].at(1)),
                       .number = entry["collective_seq_id"].number,
                       .is_between_two = entry["is_p2p"].number != 0,
                       .has_ended = entry["retired"].number != 0 || entry["state"].text == "completed"});
  }
  return {.member = {rank, job_size_in(dump["pg_config"]), RankSource::torch},
          .flight = condense(entries, [&](std::size_t index) { return detail_in(*items[index]); }, {})};
}

RankProcess read_flight_dump(const fs::path& file) {
  static const Pattern numbered(R"((?:^|[^0-9])([0-9]{1,6})(?:\.[A-Za-z]+)?$)");
  try {
    const auto rank = to_integer(numbered.extract(file.filename().string()));
    if (!rank) throw InputError("its name must end with its rank, as in trace_3");
    return flight_dump_in(os::read_file(file), *rank);
  } catch (const InputError& error) {
    throw InputError("cannot read {} as a dump of torch's flight recorder: {}", file.string(), error.what());
  }
}

}  // namespace crashrate
