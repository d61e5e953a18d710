#include "report/rank_text.h"

#include "explain/ranks.h"

namespace crashrate {
namespace {

/// Such as "waits for all_reduce at train.py:88".
std::string stand_phrase(const Stand& stand, bool is_one) {
  const auto& [activity, waiting_in, place] = stand;
  // What one does, what several do, and the word before what they are in.
  constexpr auto verbs = std::to_array<std::array<std::string_view, 3>>({
      {"was not seen", "were not seen", ""},
      {"has no collective open", "have no collective open", ""},
      {"was stopped", "were stopped", ""},
      {"has ended", "have ended", ""},
      {"gave up waiting", "gave up waiting", "in"},
      {"waits", "wait", "in"},
      {"waits for the GPU", "wait for the GPU", "in"},
      {"reads a pipe", "read a pipe", "in"},
      {"waits for a lock", "wait for a lock", "in"},
      {"sleeps", "sleep", "in"},
      {"is blocked", "are blocked", "in"},
      {"computes", "compute", ""},
      {"still gets through its collectives", "still get through their collectives", ""},
  });
  const auto& verb = verbs.at(static_cast<std::size_t>(activity));
  std::string text(verb[is_one ? 0 : 1]);
  if (!waiting_in.empty()) text += fmt::format(" {} {}", verb[2], one_line(waiting_in, 40));
  if (waiting_in.empty() && activity == Activity::communicates) text += " for other ranks";
  if (place.line > 0)
    text += fmt::format(" at {}:{}", one_line(fs::path(place.file).filename().string(), 60), place.line);
  return text;
}

std::vector<doc::Range> spans_of(const Ranks& ranks, std::int64_t size) {
  std::vector<doc::Range> spans;
  const auto share = [&](std::int64_t rank) { return static_cast<double>(rank) / static_cast<double>(size); };
  for (const auto rank : ranks) {
    // No page shows a smaller gap.
    if (spans.empty() || share(rank) - spans.back().upper > 0.001) spans.push_back({share(rank)});
    spans.back().upper = share(rank + 1);
  }
  return spans;
}

}  // namespace

std::string ranks_sentence(const Ending& ending) {
  if (!ending.ranks || ending.outcome == Outcome::passed) return "";
  if (!ending.ranks->empty()) {
    const std::string ranks = ranks_text(*ending.ranks);
    const auto& fault = ending.rank_fault;
    if (fault && fault->evidence == RankEvidence::stacks)
      return fmt::format("The suspect is {}, for not being where most are.", ranks);
    return (fault && is_stall(*fault) ? "The others waited for " : "It went wrong first on ") + ranks + ".";
  }
  const auto moves = [](const RankPlace& place) { return place.stand.activity == Activity::moves; };
  return std::ranges::any_of(ending.places, moves)
             ? "The ranks were still getting through their collectives, so the job looks slow and not stuck."
             : "The evidence singles out no rank.";
}

doc::Document rank_table(const Ending& ending, std::size_t most_rows) {
  const auto is_suspect = [&](const RankPlace& place) {
    return ending.ranks && std::ranges::any_of(place.ranks, [&](std::int64_t rank) {
             return std::ranges::binary_search(*ending.ranks, rank);
           });
  };
  std::int64_t size = 0;
  for (const auto& place : ending.places) size += std::ssize(place.ranks);
  std::vector<RankPlace> places = ending.places;
  if (places.size() > most_rows)
    std::ranges::stable_partition(std::span(places).subspan(1), [&](const RankPlace& place) {
      return is_suspect(place) || place.stand.activity == Activity::unseen;
    });
  doc::Table table;
  std::int64_t left_out = size;
  for (const auto& place : std::span(places).first(std::min(places.size(), most_rows))) {
    const bool is_odd = is_suspect(place);
    table.rows.push_back(
        {{.text = ranks_text(place.ranks, 3), .strong = is_odd, .spans = spans_of(place.ranks, size)},
         {stand_phrase(place.stand, place.ranks.size() == 1) + (is_odd ? "  <-" : "")}});
    left_out -= std::ssize(place.ranks);
  }
  if (left_out > 0)
    table.rows.push_back(
        {{counted(left_out, "more rank")},
         {fmt::format("in {}, which `show --all` lists",
                      counted(std::ssize(places) - std::ssize(table.rows), "other place"))}});
  return places.empty() ? doc::Document{} : doc::Document{table};
}

}  // namespace crashrate
