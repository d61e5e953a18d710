#include "explain/first_failure.h"

#include <csignal>
#include <set>

#include "explain/ending.h"
#include "explain/log_ranks.h"
#include "explain/output.h"
#include "explain/owner.h"

namespace crashrate {
namespace {

using Failures = std::vector<Failure>;

/// A program that prints more lines than this after an error has gone on. Python flushes up to 8 KiB of
/// earlier output as it exits, and other ranks take a while to stop.
constexpr std::int64_t lines_while_dying = 300;
/// So many lines may be an error's own advice, or a script's farewell.
constexpr std::int64_t lines_of_remarks = 3;

bool comes_before(const LogEvent& a, const LogEvent& b) {
  return a.file == b.file && a.order < b.order && !a.is_quoted && !b.is_quoted;
}

/// Whether a process printed it of itself.
bool is_report(const Failure& failure) {
  const EventKind kind = failure.event->kind;
  return kind != EventKind::exit && kind != EventKind::cancel && kind != EventKind::memory_kill &&
         failure.symptom != Symptom::relayed;
}

bool is_doubtful(const Failure& failure) {
  return failure.event->caught == Caught::maybe;
}

/// Victims end in these ways too, so such an exit alone does not show a failure of the process's own.
bool is_plain_exit(const Failure& failure) {
  return failure.event->kind == EventKind::exit &&
         (failure.signal == 0 || failure.signal == SIGABRT || failure.event->is_for_memory);
}

Symptom symptom_of_exception(const LogEvent& event) {
  if (event.status.signal != 0)
    return event.status.signal == SIGTERM || event.status.signal == SIGINT ? Symptom::stopped : Symptom::own;
  // A rank launches no others, so a command that has failed under it is its own trouble.
  if (event.origin.rank && contains(event.message, "CalledProcessError")) return Symptom::own;
  const auto stack = python_stack_in(event);
  // What is raised while a broken connection is handled follows from that.
  for (const auto& earlier : std::span(event.chain).first(event.chain.size() - 1)) {
    if (const Symptom symptom = symptom_in(earlier, stack);
        symptom != Symptom::own && symptom != Symptom::relayed)
      return symptom;
  }
  return symptom_in(event.message, stack);
}

std::optional<Failure> failure_in(const LogEvent& event) {
  const int signal = signal_in(event.status);
  const auto with = [&](Symptom symptom) { return Failure{&event, symptom, signal}; };
  if (event.gpu_error) return with(Symptom::own);
  switch (event.kind) {
    case EventKind::exception:
      return with(symptom_of_exception(event));
    case EventKind::crash:
      return with(symptom_in(event.message, {}));
    case EventKind::collective:
      if (!event.state->waits_in) return {};
      return with(Symptom::timeout);
    case EventKind::exit:
      if (event.status.code == 0) return {};
      if (signal == SIGTERM || signal == SIGINT) return with(Symptom::stopped);
      return with(signal == 0 && !event.status.code ? Symptom::relayed : Symptom::own);
    case EventKind::cancel:
      return with(Symptom::stopped);
    case EventKind::memory_kill:
      return with(Symptom::relayed);
    default:
      return {};
  }
}

/// Leaves out the kills with which a launcher ends the ranks that are left.
Failures failures_in(const LogRecord& log) {
  Failures failures;
  std::set<std::pair<std::size_t, std::optional<std::int64_t>>> ended;
  for (const auto& event : log.events) {
    if (event.kind == EventKind::clean_up || event.kind == EventKind::cancel)
      ended.emplace(event.file, event.origin.pid);
    const auto failure = event.is_from_kernel ? std::nullopt : failure_in(event);
    if (!failure) continue;
    const bool is_kill = event.kind == EventKind::exit && !event.is_for_memory &&
                         (failure->signal == SIGKILL || failure->signal == SIGTERM);
    if (!is_kill || !ended.contains({event.file, event.origin.pid})) failures.push_back(*failure);
  }
  return failures;
}

/// Goes from the end of the log, since an exception is fatal only if the job ended soon after it.
void drop_survived(const LogRecord& log, SortedFailures& sorted) {
  const bool ends_well = good_end_of(log) != nullptr;
  Failures kept;
  const LogEvent* next_sure = nullptr;
  for (auto failure = sorted.all.rbegin(); failure != sorted.all.rend(); ++failure) {
    const LogEvent& event = *failure->event;
    if (next_sure != nullptr && next_sure->file != event.file) next_sure = nullptr;
    const std::int64_t lines_after =
        (next_sure == nullptr ? log.files[event.file].progress : next_sure->progress) - event.progress;
    const bool ends_no_sooner = next_sure == nullptr || next_sure->kind == EventKind::cancel;
    const bool is_at_end =
        lines_after <=
        (event.caught == Caught::maybe && ends_no_sooner ? lines_of_remarks : lines_while_dying);
    const bool is_sticky = event.gpu_error.has_value();
    const bool was_fatal =
        event.caught == Caught::no || is_sticky || (event.caught != Caught::yes && is_at_end);
    const bool is_refuted = ends_well && (event.caught != Caught::no || event.kind == EventKind::gpu_error);
    if (was_fatal && !is_refuted) {
      kept.push_back(*failure);
      if (!is_doubtful(*failure)) next_sure = &event;
    } else if (sorted.survived == nullptr) {
      sorted.survived = &event;
    }
  }
  sorted.all.assign(kept.rbegin(), kept.rend());
}

/// Whether that is how a process ends that has printed this.
bool fits(const Failure& report, const Failure& exit) {
  if (exit.event->kind != EventKind::exit || !may_be_same_process(*report.event, *exit.event)) return false;
  if (report.event->kind == EventKind::crash)
    return report.signal == exit.signal || (report.signal == 0 && exit.signal == SIGABRT);
  if (report.event->kind == EventKind::exception) return exit.event->status.code == 1;
  return exit.signal == 0 || exit.signal == SIGABRT;
}

/// Which failures are a process's own, and the first that it had.
class OwnFailures {
 public:
  OwnFailures(const LogRecord& log, const Failures& all) {
    for (const auto& failure : all) {
      const LogEvent& event = *failure.event;
      if (event.kind == EventKind::exit && event.origin.rank) exits_.push_back(failure);
      if (!is_report(failure)) continue;
      if (!event.origin.rank) {
        unnamed_.push_back(failure);
      } else if (!is_doubtful(failure) || failure.symptom != Symptom::own) {
        first_reports_.emplace(*event.origin.rank, failure);
      }
      if (failure.symptom == Symptom::timeout) timeouts_.emplace(event.file, &event);
    }
    for (const auto& event : log.events) {
      if (event.kind == EventKind::clean_up || event.kind == EventKind::cancel)
        stops_.emplace(event.file, &event);
    }
  }

  /// Whether it tells again what another failure tells better, or its process had already failed.
  [[nodiscard]] bool is_repeat(const Failure& failure) const {
    const LogEvent& event = *failure.event;
    if (const auto first = first_reports_.find(event.origin.rank.value_or(-1)); first != first_reports_.end())
      return first->second.event != &event;
    if (event.kind == EventKind::exit) {
      return std::ranges::any_of(
          unnamed_, [&](const Failure& report) { return !is_doubtful(report) && fits(report, failure); });
    }
    if (event.kind != EventKind::crash || event.origin.rank) return false;
    const auto tells_why = [&](const Failure& other) {
      return !other.event->message.empty() && other.signal == SIGABRT &&
             may_be_same_process(*other.event, event);
    };
    if (event.message.empty() && failure.signal == SIGABRT && std::ranges::any_of(unnamed_, tells_why))
      return true;
    const Ranks ranks = ranks_with_exit_of(failure);
    return !ranks.empty() && std::ranges::all_of(ranks, [&](std::int64_t rank) {
      return first_reports_.contains(rank) && comes_before(*first_reports_.at(rank).event, event);
    });
  }

  /// Whether the job had already timed out, or was being ended.
  [[nodiscard]] bool is_late(const Failure& failure) const {
    const auto follows = [&](const auto& firsts) {
      const auto first = firsts.find(failure.event->file);
      return first != firsts.end() && comes_before(*first->second, *failure.event);
    };
    // A launcher's signal brings about neither of these, and the lines of several nodes come in any order.
    const bool is_of_gpu = failure.event->gpu_error || contains(failure.event->message, "out of memory");
    return follows(timeouts_) || (is_report(failure) && follows(stops_) && !is_of_gpu);
  }

  /// A report with no prefix is of the ranks that ended in that way, unless a victim's is like it.
  [[nodiscard]] Ranks ranks_of(const Failure& failure) const {
    const LogEvent& event = *failure.event;
    if (is_plain_exit(failure) && !is_lone_exit(failure)) return {};
    if (is_doubtful(failure) && !event.gpu_error)
      return event.origin.rank ? ranks_with_exit_of(failure) : Ranks{};
    if (event.origin.rank) return {*event.origin.rank};
    const auto is_victims = [&](const Failure& other) {
      return other.symptom != Symptom::own && may_be_same_process(*other.event, event) &&
             (other.signal == failure.signal || event.kind == EventKind::gpu_error);
    };
    if (!is_report(failure) || std::ranges::any_of(unnamed_, is_victims)) return {};
    Ranks ranks = ranks_with_exit_of(failure);
    std::erase_if(ranks, [&](std::int64_t rank) { return first_reports_.contains(rank); });
    return ranks;
  }

 private:
  [[nodiscard]] Ranks ranks_with_exit_of(const Failure& report) const {
    Ranks ranks;
    for (const auto& exit : exits_) {
      if (fits(report, exit)) ranks.push_back(*exit.event->origin.rank);
    }
    return ranks;
  }

  /// A victim's error would be in the log if those of other victims are, unless its start is cut off. And
  /// Python's victims exit with 1.
  [[nodiscard]] bool is_lone_exit(const Failure& exit) const {
    const auto is_victim = [&](const auto& report) {
      return report.second.symptom == Symptom::lost_peer && report.second.event->file == exit.event->file &&
             report.second.event->progress > 0;
    };
    const auto is_silent_too = [&](const Failure& other) {
      const auto rank = other.event->origin.rank;
      return rank != exit.event->origin.rank && other.symptom == Symptom::own &&
             !first_reports_.contains(*rank);
    };
    const auto is_same_or_ended = [&](const Failure& other) {
      return other.event->origin.rank == exit.event->origin.rank || other.symptom != Symptom::own;
    };
    return (std::ranges::any_of(first_reports_, is_victim) && std::ranges::none_of(exits_, is_silent_too)) ||
           (exit.signal == 0 && exit.event->status.code != 1 &&
            std::ranges::all_of(exits_, is_same_or_ended));
  }

  Failures exits_;    ///< Those with a rank.
  Failures unnamed_;  ///< The reports with none.
  std::map<std::int64_t, Failure> first_reports_;
  std::map<std::size_t, const LogEvent*> timeouts_;  ///< By file, the first timeout...
  std::map<std::size_t, const LogEvent*> stops_;     ///< ...and the first move to end the job.
};

/// Equal for failures that look like one mistake.
std::string likeness_of(const Failure& failure) {
  const LogEvent& event = *failure.event;
  if (event.gpu_error) return event.gpu_error->name;
  if (failure.signal != 0 || event.kind != EventKind::exception) return std::to_string(failure.signal);
  return gist_of({.outcome = Outcome::failed, .message = event.message});
}

/// The most believable kind of failure that there is among a process's own.
Failures best_of(const Failures& own, bool has_timeout) {
  Failures best;
  const auto take = [&](auto is_fit) {
    if (best.empty()) std::ranges::copy_if(own, std::back_inserter(best), is_fit);
  };
  take([](const Failure& one) { return !is_plain_exit(one) && (!is_doubtful(one) || one.event->gpu_error); });
  if (best.empty() && !has_timeout) {
    take(is_doubtful);
    if (!best.empty()) return {best.back()};
  }
  take([](const Failure& one) { return is_plain_exit(one) && one.event->origin.rank; });
  return best;
}

/// A traceback through the outermost frame is also printed by a script that catches the error and goes on.
void drop_outlived(Failures& own, bool has_ranks, SortedFailures& sorted) {
  const Failure last = own.back();
  std::erase_if(own, [&](const Failure& one) {
    const bool is_outlived = one.event->caught == Caught::unlikely && !one.event->gpu_error &&
                             comes_before(*one.event, *last.event) && last.event->kind != EventKind::exit &&
                             last.event->progress - one.event->progress >= lines_of_remarks &&
                             (!has_ranks || last.event->caught == Caught::no);
    if (is_outlived) sorted.survived = one.event;
    return is_outlived;
  });
}

void choose_among(const Failures& own, const OwnFailures& judge, SortedFailures& sorted) {
  const Failure& first = own.front();
  const auto first_victim = std::ranges::find_if(sorted.all, [&](const Failure& one) {
    return one.symptom == Symptom::lost_peer && comes_before(*first.event, *one.event);
  });
  const std::string mistake = likeness_of(first);
  std::map<std::int64_t, Failure> alike;
  std::set<Origin> seen;
  for (const auto& failure : own) {
    const LogEvent& event = *failure.event;
    if (likeness_of(failure) == mistake) {
      if (!seen.insert(event.origin).second) continue;
      for (const auto rank : judge.ranks_of(failure)) alike.emplace(rank, failure);
    } else if ((first_victim != sorted.all.end() && is_report(failure) &&
                comes_before(*first_victim->event, event)) ||
               (may_be_same_process(*first.event, event) && comes_before(*first.event, event) &&
                !event.origin.rank)) {
      if (sorted.later == nullptr) sorted.later = &event;
    } else if (sorted.rival == nullptr) {
      sorted.rival = &event;
    }
  }
  sorted.first = first;
  if (alike.empty() || sorted.rival != nullptr) return;
  sorted.first = alike.begin()->second;
  for (const auto& [rank, failure] : alike) sorted.ranks.push_back(rank);
}

CodePlace users_place_in(const LogEvent& event) {
  for (const auto& frame : python_stack_in(event)) {
    if (is_users_python(frame.file, {})) return frame;
  }
  return {};
}

/// A backend with no watchdog raises an error in each rank that waits, and that stands for its state.
std::vector<RankState> states_in(const LogRecord& log, const Failures& all) {
  std::vector<RankState> states;
  for (const auto& event : log.events) {
    if (!event.state || event.kind == EventKind::member || !event.origin.rank) continue;
    RankState& state = states.emplace_back(*event.state);
    if (state.group.empty() && state.rank != event.origin.rank) {
      states.pop_back();
      continue;
    }
    state.rank = *event.origin.rank;
    state.place = users_place_in(event);
  }
  if (!states.empty()) return states;
  for (const auto& [event, symptom, signal] : all) {
    if (event->origin.rank && (symptom == Symptom::timeout || symptom == Symptom::lost_peer))
      states.push_back(
          {.rank = *event->origin.rank, .waits_in = Collective{}, .place = users_place_in(*event)});
  }
  return states;
}

/// With no failure of a process's own, the one that tells most stands for the job.
void choose_symptom(const LogRecord& log, SortedFailures& sorted) {
  std::map<std::size_t, const LogEvent*> first_in_file;
  for (const auto& failure : sorted.all) first_in_file.emplace(failure.event->file, failure.event);
  const auto telling = [&](const Failure& one) {
    const LogEvent& event = *one.event;
    // Slurm also cancels a step because a task has failed, which may be in another file.
    if (event.kind == EventKind::cancel && first_in_file.at(event.file) == &event &&
        (log.files.size() == 1 || contains(event.message, "DUE TO")))
      return std::pair(Symptom::own, false);
    // Any error says more than an exit does.
    return std::pair(one.symptom == Symptom::own ? Symptom::relayed : one.symptom,
                     one.symptom != Symptom::own || is_doubtful(one));
  };
  sorted.first = std::ranges::min(sorted.all, {}, telling);
  const auto& [event, symptom, signal] = *sorted.first;
  if (symptom != Symptom::mismatch && symptom != Symptom::timeout) return;
  if (auto odd = find_odd_ranks(states_in(log, sorted.all), ranks_heard_in(log));
      odd && (symptom == Symptom::timeout || odd->fault.mistake == RankMistake::mismatch)) {
    sorted.ranks = std::move(odd->ranks);
    sorted.rank_fault = std::move(odd->fault);
  } else if (symptom == Symptom::mismatch) {
    sorted.rank_fault = RankFault{RankMistake::mismatch};
  }
  for (const auto& failure : sorted.all) {
    if (sorted.ranks.empty() || !failure.event->state || failure.event->origin.rank != sorted.ranks.front())
      continue;
    sorted.first = failure;
    break;
  }
}

}  // namespace

SortedFailures sort_failures(const LogRecord& log) {
  SortedFailures sorted{failures_in(log)};
  drop_survived(log, sorted);
  if (sorted.all.empty()) return sorted;
  const OwnFailures judge(log, sorted.all);
  Failures own;
  const LogEvent* late = nullptr;
  for (const auto& failure : sorted.all) {
    if (failure.symptom != Symptom::own || judge.is_repeat(failure)) continue;
    if (!judge.is_late(failure)) {
      own.push_back(failure);
    } else if (late == nullptr && is_report(failure)) {
      late = failure.event;
    }
  }
  const bool has_timeout = std::ranges::any_of(sorted.all, [](const Failure& one) {
    return one.symptom == Symptom::timeout || one.symptom == Symptom::mismatch;
  });
  if (own = best_of(own, has_timeout); own.empty()) {
    choose_symptom(log, sorted);
  } else {
    drop_outlived(own, log.has_ranks, sorted);
    // A kernel's assertion has no prefix, and the error that follows it may have another name.
    if (std::ranges::any_of(
            own, [](const Failure& one) { return one.event->gpu_error && one.event->origin.rank; }))
      std::erase_if(own, [](const Failure& one) { return one.event->gpu_error && !one.event->origin.rank; });
    choose_among(own, judge, sorted);
  }
  if (sorted.later == nullptr && late != sorted.first->event) sorted.later = late;
  return sorted;
}

const LogEvent* good_end_of(const LogRecord& log) {
  const LogEvent* end = nullptr;
  for (const auto& event : log.events) {
    if (event.kind != EventKind::exit || event.caught != Caught::no) continue;
    if (event.status.code != 0) return nullptr;
    if (log.files[event.file].progress - event.progress <= lines_of_remarks + 1) end = &event;
  }
  return end;
}

std::vector<CodePlace> python_stack_in(const LogEvent& event) {
  if (event.is_mixed) return {};
  if (event.kind == EventKind::collective) return event.stack;
  Ending printed{.exit_code = 1};
  add_python_report({event.text}, printed);
  return printed.printed_python;
}

}  // namespace crashrate
