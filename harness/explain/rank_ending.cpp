#include "explain/rank_ending.h"

#include <csignal>

#include "explain/cause.h"
#include "explain/ending.h"
#include "explain/launches.h"
#include "explain/log_ending.h"
#include "explain/rank_processes.h"
#include "explain/rank_stand.h"

namespace crashrate {
namespace {

/// Kills that are this close are of one command.
constexpr Seconds same_moment(0.25);

bool has_ended_badly(const RankProcess& process) {
  return process.exit && (process.exit->signal != 0 || process.exit->code.value_or(0) != 0);
}

bool has_made_calls(const RankProcess& process) {
  return process.flight && !process.flight->groups.empty();
}

bool has_exited_with_error(const RankProcess& process) {
  return has_ended_badly(process) && signal_in(*process.exit) == 0;
}

/// Whether the recorders show that these ranks made a call that does not fit the others'.
bool has_wrong_call(const RankVerdict& verdict) {
  const auto& fault = verdict.fault;
  return fault && !verdict.ranks.empty() && fault->odd.number > 0 && fault->usual.number > 0;
}

Symptom symptom_of(const Crash& crash) {
  return crash.signal == SIGABRT ? symptom_in(crash.abort_message + "\n" + crash.last_words, {})
                                 : Symptom::own;
}

/// The outcome is the whole job's, and a signature has only one. The bug is the first failure's.
Ending within(const Ending& whole, Ending first) {
  if (first.outcome != whole.outcome || first.signal != whole.signal)
    first.signature =
        fingerprint({first.signature, std::string(name_of(whole.outcome)), std::to_string(whole.signal)}, 12);
  std::tie(first.outcome, first.exit_code, first.signal, first.final_signal, first.observed) =
      std::tie(whole.outcome, whole.exit_code, whole.signal, whole.final_signal, whole.observed);
  return first;
}

/// A rank that is in a deadlock of its own, or waits for a kernel, needs no other rank to compare it with.
void identify_hang(Ending& hang) {
  identify(hang);
  if (hang.rank_fault || hang.processes.empty() || !hang.processes.front().rank || !cause_of(hang, {}))
    return;
  if (const RankPlace* place = place_of_rank(*hang.processes.front().rank, hang)) hang.ranks = place->ranks;
}

class RankedJob {
 public:
  explicit RankedJob(const Snapshot& job) : job_(job), ranks_(ranks_in(job)) {
    if (ranks_.members.empty()) return;
    // The first failure in the log would be that of the earlier ranks.
    if (job.log && !ranks_.was_restarted) logged_ = explain_log(*job.log);
    // A launcher's word on how a rank has ended adds nothing to what was seen, even as an exception.
    const bool is_of_exit = !logged_.has_exception || logged_.ending.signal != 0;
    if (job.is_traced && logged_.symptom == Symptom::own && is_of_exit) set_log_aside();
    if (logged_.symptom == Symptom::own && logged_.has_exception) place_exception();
    for (const auto& crash : job.crashes) {
      const auto rank = ranks_.rank_of(crash.process);
      if (!rank || symptom_of(crash) == Symptom::own) continue;
      logged_.victims.insert(*rank);
      logged_.has_timeout |= symptom_of(crash) != Symptom::lost_peer;
    }
  }

  [[nodiscard]] JobPart part() const {
    JobPart part{ranks_.size, ranks_.source};
    for (const auto& [rank, members] : ranks_.members) {
      RankRecord& record = part.ranks.emplace_back(rank, stand_at_end(rank, members), members.main.flight,
                                                   was_stopped(members.main));
      if (record.flight && !job_.is_stalled && job_.source != Observed::live) record.flight->idle.reset();
    }
    return part;
  }

  [[nodiscard]] Ending ending(Ending whole) const {
    // The ranks are not known once all of them have left their group.
    if (ranks_.members.empty() && !job_.ranked.empty() && symptom_in(whole.message, {}) == Symptom::lost_peer)
      whole.is_secondhand = true;
    if (ranks_.members.empty() || whole.outcome == Outcome::not_run) return whole;
    const auto takes_part = [](const auto& one) {
      return !one.second.main.exit || has_ended_badly(one.second.main);
    };
    for (auto& process : whole.processes) process.rank = ranks_.rank_of(process);
    const bool is_of_rank = !whole.processes.empty() && whole.processes.front().rank;
    // What goes wrong after all the ranks have ended well is not theirs.
    if (whole.outcome != Outcome::passed && !is_of_rank && std::ranges::none_of(ranks_.members, takes_part))
      return whole;
    if (!whole.ranks) whole.ranks.emplace();
    if (whole.outcome == Outcome::passed && job_.alive.empty()) return whole;
    if (whole.outcome == Outcome::gpu_fault) return with_faulting_ranks(std::move(whole));

    const RankVerdict verdict = judge_ranks(part());
    if (whole.outcome == Outcome::passed) {
      whole.places = verdict.places;
      return whole;
    }
    Ending ending = first_failure(verdict, whole);
    if (ending.bug.id != whole.bug.id) ending.later = crashes_beside(ending);
    return ending;
  }

 private:
  void set_log_aside() {
    logged_.symptom.reset();
    logged_.has_exception = false;
  }

  /// Until a rank has joined a group, its lines have no prefix. After that, torch gives one to an exception
  /// that ends the rank, so any other may have been handled.
  void place_exception() {
    auto& ranks = logged_.ending.ranks;
    if (logged_.origin.rank) return;
    if (const auto local = logged_.origin.local_rank; local && std::cmp_less(*local, ranks_.members.size())) {
      ranks = {ranks_.members.begin()->first + *local};
    } else if (std::ranges::all_of(ranks_.members,
                                   [](const auto& one) { return has_made_calls(one.second.main); })) {
      set_log_aside();
    } else if (!logged_.has_rival && ranks.value_or(Ranks{}).empty()) {
      ranks = lone_exit();
    }
  }

  /// Ranks that have failed while another had for unusually long not begun their collective may have given up
  /// on it, in words of their own.
  void doubt_if_held_up(Ending& failure) const {
    JobPart job{ranks_.size, ranks_.source};
    for (const auto& [rank, members] : ranks_.members) {
      const bool has_failed = contains(failure.ranks.value(), rank);
      const Stand stand =
          has_failed ? Stand{Activity::gave_up} : stand_of(members.stacks, members.main.flight);
      RankRecord& record =
          job.ranks.emplace_back(rank, stand, members.main.flight, was_stopped(members.main));
      if (record.flight && has_failed) record.flight->idle.reset();
    }
    const RankVerdict verdict = judge_ranks(job);
    if (!verdict.fault || verdict.fault->mistake != RankMistake::absent ||
        verdict.fault->evidence != RankEvidence::recorder ||
        !std::ranges::includes(verdict.fault->others, *failure.ranks))
      return;
    failure.ranks->clear();
    failure.places = verdict.places;
    failure.is_secondhand = true;
  }

  /// multiprocessing prints one rank's error, with no rank, and drops those of the others.
  [[nodiscard]] bool has_given_up(std::int64_t rank, const RankProcess& main) const {
    if (!logged_.victims.empty()) return logged_.victims.contains(rank);
    const auto ended_before = [&](const auto& other) {
      return other.second.main.exit && other.second.main.ended < main.ended;
    };
    const bool has_lost_peer =
        logged_.symptom == Symptom::lost_peer && std::ranges::any_of(ranks_.members, ended_before);
    return has_exited_with_error(main) && (logged_.has_timeout || has_lost_peer);
  }

  /// By its launcher, or with the whole job.
  [[nodiscard]] bool was_stopped(const RankProcess& main) const {
    if (!main.exit) return job_.alive.empty() && job_.source != Observed::log;
    const int signal = signal_in(*main.exit);
    const bool is_unknown = !main.exit->code && signal == 0;
    return signal == SIGTERM || signal == SIGKILL || (is_unknown && !job_.is_stalled);
  }

  [[nodiscard]] Stand stand_at_end(std::int64_t rank, const RankMembers& members) const {
    Stand last = stand_of(members.stacks, members.main.flight);
    if (has_given_up(rank, members.main))
      return is_waiting(last) && last.place.line > 0 ? Stand{Activity::gave_up, last.waiting_in, last.place}
                                                     : Stand{Activity::gave_up};
    if (!was_stopped(members.main)) return members.main.exit ? Stand{Activity::ended} : last;
    // Unless others have waited for it, a rank that is behind as the job is ended may only be the slowest.
    return logged_.has_timeout && !members.stacks.empty() ? last : Stand{Activity::stopped};
  }

  [[nodiscard]] Ending with_faulting_ranks(Ending whole) const {
    std::set<std::int64_t> ranks;
    for (const auto& work : job_.gpu_work) {
      if ((work.has_error || work.dumped) && ranks_.by_pid.contains(work.pid))
        ranks.insert(ranks_.by_pid.at(work.pid));
    }
    whole.ranks = ranks.empty() ? logged_.ending.ranks.value_or(Ranks{}) : Ranks(ranks.begin(), ranks.end());
    return whole;
  }

  /// When the first rank ended badly; the end of time if none is known to have.
  [[nodiscard]] Seconds first_bad_end() const {
    Seconds first = Seconds::max();
    for (const auto& [rank, members] : ranks_.members) {
      if (has_ended_badly(members.main) && members.main.ended > Seconds())
        first = std::min(first, members.main.ended);
    }
    return first;
  }

  /// The ranks that have the job's first crash, unless that followed from something else.
  [[nodiscard]] Ranks crashed_first(const Ending& whole) const {
    if (whole.outcome != Outcome::crashed || whole.processes.empty()) return {};
    const auto first = std::ranges::find(job_.crashes, whole.processes.front().pid,
                                         [](const Crash& one) { return one.process.pid; });
    const auto process = std::ranges::find(job_.ranked, whole.processes.front().pid, &RankProcess::pid);
    const bool is_late = process != job_.ranked.end() && process->ended > first_bad_end();
    // A rank that has raised an error often crashes on its way out, and so do its victims.
    if (first == job_.crashes.end() || is_late || symptom_of(*first) != Symptom::own ||
        (whole.phase == Phase::exit && logged_.symptom && logged_.has_exception))
      return {};
    std::set<std::int64_t> ranks;
    for (const auto& crash : job_.crashes) {
      const auto rank = ranks_.rank_of(crash.process);
      if (rank && (&crash == &*first || ending_of({.crashes = {crash}}).bug.id == whole.bug.id))
        ranks.insert(*rank);
    }
    return {ranks.begin(), ranks.end()};
  }

  /// A launcher kills ranks only after one has failed, and a scheduler kills them all.
  [[nodiscard]] std::optional<Ending> killed_first() const {
    const Seconds first = first_bad_end();
    Ending killed{.outcome = Outcome::killed, .signal = SIGKILL, .ranks = Ranks{}};
    bool is_first = false;
    for (const auto& [rank, members] : ranks_.members) {
      const RankProcess& main = members.main;
      if (!main.exit || signal_in(*main.exit) != SIGKILL || main.ended - first > same_moment) continue;
      is_first |= main.ended == first;
      killed.ranks->push_back(rank);
      if (killed.processes.empty()) killed.processes = with_stand_first(members.stacks);
    }
    if (!is_first || (std::ssize(*killed.ranks) == ranks_.size && !job_.has_memory_kill)) return {};
    killed.message = fmt::format("{} got SIGKILL", ranks_text(*killed.ranks));
    if (job_.has_memory_kill) killed.shortage = Shortage::host_kill;
    // Where a process is when it is killed is chance.
    Ending anywhere{.outcome = Outcome::killed, .signal = SIGKILL};
    identify(anywhere);
    std::tie(killed.signature, killed.bug) = std::tie(anywhere.signature, anywhere.bug);
    return killed;
  }

  [[nodiscard]] std::optional<Ending> own_failure(Ending whole) const {
    if (whole.ranks = crashed_first(whole); !whole.ranks->empty()) return whole;
    if (const auto killed = killed_first()) return within(whole, *killed);
    if (logged_.symptom != Symptom::own) return {};
    Ending raised = within(whole, logged_.ending);
    if (!raised.ranks) raised.ranks.emplace();
    if (job_.has_memory_kill && logged_.ending.signal == SIGKILL) raised.shortage = Shortage::host_kill;
    // In a job that lives, it may be an error that was printed and survived.
    const auto is_over = [&](std::int64_t rank) {
      const auto members = ranks_.members.find(rank);
      return members != ranks_.members.end() && has_left(stand_at_end(rank, members->second));
    };
    if (!job_.alive.empty() && std::ranges::none_of(*raised.ranks, is_over)) return {};
    return raised;
  }

  /// The one rank that has exited with an error, if the rest were only stopped or gave up on it.
  [[nodiscard]] Ranks lone_exit() const {
    Ranks ranks;
    for (const auto& [rank, members] : ranks_.members) {
      if (has_exited_with_error(members.main) && !logged_.victims.contains(rank)) ranks.push_back(rank);
    }
    return ranks.size() == 1 ? ranks : Ranks{};
  }

  [[nodiscard]] Ending hang(const RankVerdict& verdict) const {
    std::vector<Process> processes;
    for (const auto& [rank, members] : ranks_.members)
      processes.insert(processes.end(), members.stacks.begin(), members.stacks.end());
    for (Process process : job_.alive) {
      process.rank.reset();
      if (!ranks_.by_pid.contains(process.pid) && !process.threads.empty())
        processes.push_back(std::move(process));
    }
    Ending hang = hang_by(verdict, std::move(processes));
    if (!hang.is_secondhand) add_running_kernel(job_.gpu_work, hang);
    identify_hang(hang);
    return hang;
  }

  /// A rank that has exited with an error, and has printed none.
  [[nodiscard]] std::optional<Ending> silent_failure() const {
    const bool has_unplaced_error = logged_.has_exception && logged_.victims.empty();
    const Ranks exited = lone_exit();
    if (exited.empty() || logged_.has_timeout || has_unplaced_error ||
        std::ssize(ranks_.members) < ranks_.size)
      return {};
    const auto code = ranks_.members.at(exited.front()).main.exit.value_or(ExitStatus{}).code;
    Ending failed{.outcome = Outcome::failed, .exit_code = code, .ranks = exited};
    identify(failed);
    failed.message = fmt::format("{} exited with code {}", ranks_text(exited), code.value_or(0));
    return failed;
  }

  [[nodiscard]] Ending weighed_against(const RankVerdict& verdict, Ending own, const Ending& whole) const {
    const bool is_on_way_out = own.outcome == Outcome::crashed && own.phase == Phase::exit;
    if (is_on_way_out && !verdict.ranks.empty() && verdict.fault->evidence == RankEvidence::recorder)
      return within(whole, hang(verdict));
    if (has_wrong_call(verdict) &&
        std::ranges::find_first_of(*own.ranks, verdict.ranks) == own.ranks->end()) {
      // A wrong call gives other ranks wrong data. But ranks that have failed may make one as they clean up.
      if (own.ranks != verdict.fault->others) return within(whole, hang(verdict));
      own.ranks->clear();
    }
    if (!own.ranks->empty() && (own.processes.empty() || is_on_way_out) && own.shortage == Shortage::none)
      doubt_if_held_up(own);
    return own;
  }

  [[nodiscard]] Ending first_failure(const RankVerdict& verdict, const Ending& whole) const {
    auto own = own_failure(whole);
    if (const auto failed = own ? std::nullopt : silent_failure()) own = within(whole, *failed);
    if (own) return weighed_against(verdict, *own, whole);
    const bool says_more_than_log = !verdict.ranks.empty() || (verdict.fault && !logged_.ending.rank_fault);
    if (says_more_than_log || whole.outcome == Outcome::hung) return within(whole, hang(verdict));
    const bool only_relays_crash = logged_.symptom == Symptom::relayed && !job_.crashes.empty();
    if (!logged_.symptom || logged_.symptom == Symptom::own || only_relays_crash) return whole;
    Ending ending = within(whole, logged_.ending);
    if (!ending.ranks) ending.ranks.emplace();
    return ending;
  }

  /// A crash that is only the way in which a backend gives up is no second bug.
  [[nodiscard]] std::vector<Ending> crashes_beside(const Ending& first) const {
    std::vector<Ending> others;
    for (const auto& crash : job_.crashes) {
      Ending other = ending_of({.crashes = {crash}});
      if (symptom_of(crash) == Symptom::own && is_fault(other.outcome) && other.bug.id != first.bug.id &&
          !contains(others, other.signature, &Ending::signature))
        others.push_back(std::move(other));
    }
    return others;
  }

  const Snapshot& job_;
  JobRanks ranks_;
  LogAnswer logged_;  ///< With the victims and timeouts that only crashes show.
};

}  // namespace

JobPart part_of(const Snapshot& job) {
  return RankedJob(job).part();
}

Ending ending_among_ranks(const Snapshot& job, Ending whole) {
  return RankedJob(job).ending(std::move(whole));
}

Ending ending_by_verdict(const RankVerdict& verdict, const Ending& whole) {
  Ending hang = hang_by(verdict, whole.processes);
  if (!hang.processes.empty() && !hang.is_secondhand &&
      hang.processes.front().pid == whole.processes.front().pid)
    hang.suspects = whole.suspects;
  identify_hang(hang);
  return within(whole, hang);
}

}  // namespace crashrate
