#include "explain/flight_record.h"

#include <numeric>

#include "base/pattern.h"
#include "explain/owner.h"
#include "explain/ranks.h"

namespace crashrate {
namespace {

/// One name for what backends and releases spell in several ways.
std::string operation_in(const std::string& name) {
  static const Pattern plain("^(?:[a-z]+:)?_?([A-Za-z0-9_]*)");
  static const Pattern flat("_(base|oop)$");
  const std::string operation = flat.replace(plain.extract(name), "");
  return operation == "all_reduce_barrier" ? "barrier" : operation;
}

std::string sizes_text(const std::vector<TensorSize>& tensors) {
  Strings parts;
  for (const auto& [elements, type] : tensors) add_to(parts, "{} x {}", elements, type);
  return first_few(parts, 4);
}

/// A program that is all installed is placed by whoever called torch.
CodePlace callers_line(const std::vector<CodePlace>& stack) {
  auto found =
      std::ranges::find_if(stack, [](const CodePlace& one) { return is_users_python(one.file, {}); });
  if (found == stack.end())
    found = std::ranges::find_if(stack, [](const CodePlace& one) {
      return !contains(one.file, "/torch/") && !is_standard_python(one.file);
    });
  return found == stack.end() ? CodePlace{} : *found;
}

RecordedCall call_from(const FlightEntry& entry, const FlightDetail& detail) {
  const std::string operation = operation_in(entry.name);
  const bool has_sizes = !may_be_uneven(operation) && operation != "barrier";
  return {operation, has_sizes ? sizes_text(detail.inputs) : "", callers_line(detail.stack)};
}

/// The one longest gap may be the start of the job, or a checkpoint.
Seconds usual_gap_in(const std::vector<FlightEntry>& entries, const std::vector<std::size_t>& order) {
  std::array<Seconds, 2> longest{};
  for (std::size_t at = 1; at < order.size(); ++at) {
    longest[1] = std::max(longest[1], entries[order[at]].made - entries[order[at - 1]].made);
    std::ranges::sort(longest, std::greater());
  }
  return longest[1];
}

/// By group, and whether they are between two ranks; and then by number.
using SortedEntries = std::map<std::pair<std::string, bool>, std::map<std::int64_t, std::size_t>>;

SortedEntries sorted_into_groups(const std::vector<FlightEntry>& entries,
                                 const std::vector<std::size_t>& order) {
  SortedEntries groups;
  for (const std::size_t index : order) {
    const FlightEntry& entry = entries[index];
    // A group counts apart for each of its backends.
    const std::string name = entry.name.substr(0, entry.name.find(':') + 1) + entry.group;
    const bool is_pairs = entry.is_between_two || entry.name.ends_with(":coalesced");
    const std::int64_t number = is_pairs ? entry.id : entry.number;
    if (number >= 0 && number < 1LL << 60) groups[{name, is_pairs}][number] = index;
  }
  return groups;
}

}  // namespace

FlightRecord condense(const std::vector<FlightEntry>& entries,
                      const std::function<FlightDetail(std::size_t)>& detail_of, std::optional<Seconds> now) {
  std::vector<std::size_t> order(entries.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) { return entries[index].id; });
  FlightRecord flight{.usual_gap = usual_gap_in(entries, order)};
  if (now && !order.empty()) flight.idle = *now - entries[order.back()].made;

  for (const auto& [key, numbered] : sorted_into_groups(entries, order)) {
    const std::vector<std::pair<std::int64_t, std::size_t>> all(numbered.begin(), numbered.end());
    // Calls end in order, and those that are sent off in a batch are never marked.
    const auto open = std::find_if(all.rbegin(), all.rend(), [&](const auto& one) {
                        return entries[one.second].has_ended;
                      }).base();
    const std::int64_t kept = key.second ? 1 : kept_calls;
    const auto first = open - std::min(open - all.begin(), kept);
    GroupRecord group{.name = key.first,
                      .is_everyone = entries[all.front().second].description == "default_pg",
                      .is_pairs = key.second,
                      .ended = static_cast<std::size_t>(open - first)};
    for (const auto& [number, index] : std::span(first, open + std::min(all.end() - open, kept))) {
      const RecordedCall call = call_from(entries[index], detail_of(index));
      group.numbers.push_back(number);
      group.calls.push_back(std::ranges::find(flight.calls, call) - flight.calls.begin());
      if (group.calls.back() == flight.calls.size()) flight.calls.push_back(call);
    }
    flight.groups.push_back(std::move(group));
  }
  return flight;
}

const RecordedCall* call_numbered(std::int64_t number, const GroupRecord& group, const FlightRecord& flight) {
  const auto found = std::ranges::lower_bound(group.numbers, number);
  if (found == group.numbers.end() || *found != number) return nullptr;
  return &flight.calls.at(group.calls.at(found - group.numbers.begin()));
}

const RecordedCall* open_call_in(const FlightRecord& flight) {
  const RecordedCall* open = nullptr;
  for (const auto& group : flight.groups) {
    if (group.ended < group.calls.size() && (open == nullptr || !group.is_pairs))
      open = &flight.calls.at(group.calls[group.ended]);
  }
  return open;
}

bool is_advancing(const FlightRecord& flight) {
  // Looking at a job holds it up a little.
  constexpr Seconds least(1);
  return flight.idle && *flight.idle < std::max(least, 2 * flight.usual_gap);
}

}  // namespace crashrate
