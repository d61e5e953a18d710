#include "report/estimate.h"
#include "report/sections.h"

namespace crashrate {
namespace {

/// A bad card may as well fail trials, or keep them from starting, as crash them.
stats::Count not_passed_in(const Tally& tally) {
  return {tally.finished() - tally.of(Role::clean), tally.finished()};
}

}  // namespace

std::string name_of(const Place& place) {
  const std::string card = place.gpu.empty() || place.gpu.starts_with("GPU") ? place.gpu : "GPU " + place.gpu;
  return std::string(trim(place.node + " " + card));
}

bool stands_out(const Arm& arm, const Place& place, double confidence) {
  const double each = 1 - ((1 - confidence) / static_cast<double>(arm.places.size()));
  const stats::Count own = not_passed_in(place.tally);
  return stats::confidence_sequence(own, each).lower >
         stats::confidence_sequence(not_passed_in(arm.tally) - own, each).upper;
}

doc::Document places_table(const Arm& arm, double confidence, std::size_t most) {
  if (arm.stop == Stop::once) return {};
  std::vector<Place> places = arm.places;
  std::ranges::stable_sort(places, std::greater(), [&](const Place& place) {
    return stats::clopper_pearson(not_passed_in(place.tally), confidence).lower;
  });
  places.resize(std::min(places.size(), most));
  doc::Table table;
  for (const auto& place : places) {
    const auto [count, rate, interval, at_most] = estimate(place, confidence);
    const std::int64_t others = not_passed_in(place.tally).k - count.k;
    const std::string counts =
        fmt::format("{} of {} ({}){}", count.k, count.n, range_text(interval),
                    others == 0 ? "" : fmt::format(", and {} that did not pass", others));
    table.rows.push_back({{name_of(place)},
                          {counts, {{interval.lower, interval.upper, rate}}},
                          {stands_out(arm, place, confidence) ? "<- worse than the rest" : ""}});
  }
  doc::Document body{table};
  if (places.size() < arm.places.size())
    body.emplace_back(
        doc::Text{fmt::format("and {} more, which `show --all` lists", arm.places.size() - places.size())});
  return places.empty() ? doc::Document{} : doc::Document{doc::item("Faults by node and GPU:", body)};
}

}  // namespace crashrate
