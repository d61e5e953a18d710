#include <csignal>
#include <ranges>

#include "logs/form.h"

// What NCCL and torch's watchdog say of ranks and their collectives.
namespace crashrate::logs {
namespace {

/// The rank and the group in "[Rank 2]", "[PG 1 Rank 2]" or "[PG ID 0 PG GUID 0(default_pg) Rank 2]".
std::optional<RankState> state_in(const Passage& passage) {
  static const Pattern label(R"(\[(?:PG (?:ID )?([0-9]+)[^\]G]*(?:G GUID ([^ ]+) )?)?Rank ([0-9]+)\])");
  const auto found = label.search(passage.text);
  const auto rank = found ? id_from(found->at(3)) : std::nullopt;
  if (!rank) return {};
  const std::string& id = found->at(1);
  const std::string& name = found->at(2);
  RankState state{*rank, name, name.empty() ? id == "0" : name == "0" || contains(name, "default_pg")};
  // An id counts within one process, so that groups with no member in common share it.
  if (name.empty() && !id.empty())
    state.group =
        "id " + id +
        (passage.origin.rank.value_or(*rank) == *rank ? "" : fmt::format(" of {}", *passage.origin.rank));
  return state;
}

/// The watchdog tells of one timeout on several lines. Null if there is none of that process so far.
template <typename Test>
LogEvent* last_timeout(const Passage& passage, LogRecord& log, Test fits) {
  constexpr std::size_t most_searched = 8192;
  for (auto& event : log.events | std::views::reverse | std::views::take(most_searched)) {
    if (event.origin == passage.origin && event.kind == EventKind::collective && event.file == passage.file &&
        event.state->waits_in && fits(*event.state))
      return &event;
  }
  return nullptr;
}

void read_watchdog(const Passage& passage, LogRecord& log) {
  static const Pattern work(
      R"(Watchdog caught collective operation timeout: WorkNCCL\((?:SeqNum=([0-9]+), )?OpType=([A-Z_]+)(?:, (NumelIn=[0-9]+, NumelOut=[0-9]+))?)");
  static const Pattern failed_work("(?:at work|at NCCL work|sequence id): ([0-9]+)");
  static const Pattern counts(
      "[Ll]ast enqueued (?:NCCL )?work: (-?[0-9]+), last (?:started work: -?[0-9]+, last )?completed (?:NCCL "
      ")?work: (-?[0-9]+)");
  auto state = state_in(passage);
  if (!state) return;
  const auto timeout = work.search(passage.text);
  const auto number = to_integer(timeout ? timeout->at(1) : failed_work.extract(passage.text));
  const auto is_same = [&](const RankState& known) {
    return known.rank == state->rank && known.waits_in->number == number;
  };
  if (LogEvent* known = number ? last_timeout(passage, log, is_same) : nullptr) {
    if (known->state->group.empty())
      std::tie(known->state->group, known->state->is_everyone) = std::tie(state->group, state->is_everyone);
    return;
  }
  if (timeout) state->waits_in = {number.value_or(0), timeout->at(2), timeout->at(3)};
  // With work still in its queue, a rank may itself be waiting.
  if (const auto found = counts.search(passage.text); found && !timeout && found->at(1) == found->at(2))
    state->last_started = to_integer(found->at(1));
  LogEvent& event = add_event(passage, EventKind::collective, log);
  event.message = first_line(passage).substr(timeout ? passage.text.find(timeout->front()) : 0);
  event.state = std::move(state);
}

Fit fit_numbered(Passage& /*passage*/, std::string_view line) {
  return starts_like(line, "#0") ? Fit::own : Fit::end;
}

void read_collectives_stack(const Passage& passage, LogRecord& log) {
  static const Pattern frame("^#[0-9]+ ([^ ]+) from (.*):([0-9]{1,9})$");
  LogEvent* event = last_timeout(passage, log, [](const RankState&) { return true; });
  if (event == nullptr || !event->stack.empty()) return;
  event->text += passage.text;
  for (const auto& line : split(passage.text, "\n")) {
    if (const auto found = frame.search(line))
      event->stack.push_back(
          {found->at(1), found->at(2), static_cast<int>(to_integer(found->at(3)).value_or(0))});
  }
}

void read_monitors_abort(const Passage& passage, LogRecord& log) {
  LogEvent& event = add_event(passage, EventKind::crash, log);
  event.status.signal = SIGABRT;
  event.message = first_line(passage);
}

void read_member(const Passage& passage, LogRecord& log) {
  static const Pattern member(R"(:([0-9]+):[0-9]+ \[[0-9]+\] NCCL INFO .* rank ([0-9]+) nranks ([0-9]+) )");
  const auto found = member.search(passage.text);
  if (!found) return;
  LogEvent& event = add_event(
      {.origin = passage.origin, .file = passage.file, .order = passage.order, .progress = passage.progress},
      EventKind::member, log);
  event.origin.pid = to_integer(found->at(1));
  event.state = {id_from(found->at(2)).value_or(0)};
  event.group_size = to_integer(found->at(3)).value_or(0);
}

}  // namespace

std::vector<Form> nccl_forms() {
  return {
      {.words = {"Watchdog caught collective", "last enqueued ", "dump signal"}, .read = read_watchdog},
      {.words = {"Stack trace of the failed collective:"},
       .read = read_collectives_stack,
       .fit = fit_numbered,
       .drops_rank = true},
      {.words = {"Terminating the process after attempting"}, .read = read_monitors_abort},
      {.words = {"Init COMPLETE"}, .read = read_member},
  };
}

}  // namespace crashrate::logs
