#include "explain/bug.h"

#include <csignal>
#include <set>

#include "base/signals.h"
#include "explain/cause.h"
#include "explain/mechanism.h"
#include "explain/output.h"
#include "explain/signature.h"
#include "explain/waits.h"

namespace crashrate {
namespace {

std::string bug_id(const Strings& parts) {
  return fingerprint(concat({{"bug"}, parts}), 12);
}

bool is_wild(const Ending& ending) {
  return ending.signal == SIGSEGV && !ending.stack_overflow && !is_near_null(ending);
}

/// The first names of the frames. A nameless frame stands for its library.
Strings first_names(const std::vector<Frame>& frames, std::size_t most) {
  Strings names;
  for (const auto& frame : frames) {
    const std::string name = frame.function.empty() ? code_name(frame.path) : plain_name(frame.function);
    if (names.size() < most && (names.empty() || names.back() != name)) names.push_back(name);
  }
  return names;
}

/// Memory that is damaged in a process with one thread at work could have been damaged by any of its code.
std::string damaged_heap_of(const Process& process) {
  static const Pattern entry("^main$");
  for (const auto& thread : process.threads) {
    const auto main = std::ranges::find_if(thread.frames,
                                           [](const Frame& frame) { return entry.found_in(frame.function); });
    if (main != thread.frames.end() && !is_interpreter(*main))
      return bug_id({"damaged heap", code_name(main->path)});
  }
  return bug_id({"damaged heap"});
}

std::string race_in(const std::string& code) {
  return bug_id({"memory that threads damage", code});
}

/// Python ends a thread that wants its lock back, while C++ destroys what the thread uses: two defects.
std::string thread_left_in(const std::string& code, const Process& process) {
  const bool in_python = std::ranges::any_of(process.threads, [](const Thread& thread) {
    return std::ranges::any_of(thread.frames, is_interpreter);
  });
  return bug_id({in_python ? "thread at Python's exit" : "thread at exit", code});
}

/// A bug that is named by where it faults.
BugKey key_by_place(const Ending& ending, const Thread& culprit) {
  const Strings how{ending.sanitizer.empty() ? signal_name(ending.signal) : "", gist_of(ending)};
  if (ending.stack_overflow) return {bug_id(concat({{"recursion"}, recursion_of(culprit, false)}))};

  const auto own = own_frames(culprit.frames);
  const Frame top = own.empty() ? culprit.frames.front() : own.front();
  // An abort is often made by a helper, so its caller counts too.
  const std::size_t depth = ending.signal == SIGABRT || top.function.empty() ? 2 : 1;
  Strings names = first_names(own, depth);
  if (own.empty()) {
    std::vector<Frame> named;
    std::ranges::remove_copy_if(relevant_frames(culprit.frames), std::back_inserter(named),
                                &std::string::empty, &Frame::function);
    const std::string called = ending.address ? called_function(culprit) : "";
    names = called.empty() ? first_names(named, 2) : Strings{called};
  }
  BugKey key{bug_id(concat({how, names}))};
  // A file that was cut short faults wherever it is read next.
  if ((own.empty() || top.function.empty()) && ending.signal != SIGBUS) {
    const Variables& builds = ending.processes.front().build_ids;
    key.exact = bug_id({key.id, ending.signature});
    key.build = builds.contains(top.path) ? builds.at(top.path) : fingerprint({top.path});
    // The signature has a Python frame only if one could be read.
    if (own.empty()) key.build += python_functions(ending).empty() ? "" : "+python";
  }
  return key;
}

/// A loop is caught anywhere in what it calls, so it may also be the hang of one of its callers.
BugKey key_of_hang(const Ending& ending, const Thread& culprit) {
  static const Pattern sleeping("nanosleep|^_*(GI_+)?(u?sleep|select|sched_yield)|^time_sleep");
  const bool loops = culprit.running || culprit.moving > 0 || passes_through(culprit, sleeping);
  const Strings python = python_functions(ending);
  const Strings native = first_names(own_frames(std::span(culprit.frames).subspan(culprit.moving)), 3);
  const Strings chain = concat({native, python});
  const auto id_at = [&](std::size_t at) {
    return bug_id({loops ? "loop" : "blocked", at < chain.size() ? chain[at] : ""});
  };
  if (!loops) return {bug_id(concat({{"blocked"}, native.empty() ? python_wait_of(ending) : native}))};
  BugKey key{id_at(0)};
  for (std::size_t at = 1; at < std::min(chain.size(), native.size() + 2); ++at) {
    // Nearly every stack has these.
    if (chain[at] != "main" && chain[at] != "<module>") key.also.push_back(id_at(at));
  }
  return key;
}

void add_possible_races(const Ending& ending, bool among_threads, BugKey& key) {
  const Process& process = ending.processes.front();
  const Thread* culprit = &process.threads.front();
  // Damage also shows as a null pointer, a lock that is never freed, or a call to a destroyed object.
  const bool may_be_damage =
      ending.signal == SIGSEGV || ending.signal == SIGBUS || has_damaged_heap(ending) ||
      has_bad_free(ending) || contains(ending.message, "pure virtual") ||
      (ending.outcome == Outcome::hung && (waits_for_lock(*culprit) || has_second_caller(ending)));
  if (!may_be_damage || ending.stack_overflow) return;
  if (among_threads) key.also.push_back(race_in(entered_code(*culprit)));
  for (const auto& thread : std::span(process.threads).subspan(1)) {
    const std::string theirs = is_idle(thread) || !is_callers_thread(thread) ? "" : entered_code(thread);
    if (!theirs.empty())
      key.also.push_back(ending.phase == Phase::exit ? thread_left_in(theirs, process) : race_in(theirs));
  }
}

/// Threads that damage memory make a process die in a new place each time, so such a bug is named by the code
/// that they share. A fault that only might be such damage keeps its own name, and notes the other.
BugKey key_of(const Ending& ending) {
  const Thread* culprit = culprit_of(ending);
  // Whether a kernel is named depends on the driver, and on how the trial was run.
  if (ending.outcome == Outcome::gpu_fault && ending.was_dumped && !ending.kernel.empty())
    return {bug_id({ending.signature}),
            {bug_id({signature_of({.outcome = ending.outcome, .cuda_error = ending.cuda_error})})}};
  if (culprit == nullptr || ending.outcome == Outcome::gpu_fault || !identity_in_job(ending).empty())
    return {has_damaged_heap(ending) ? bug_id({"damaged heap"}) : bug_id({ending.signature})};
  const Process& process = ending.processes.front();
  const std::string code = entered_code(*culprit);
  if (outlives_exit(ending) && !code.empty()) return {thread_left_in(code, process)};

  const bool hung = ending.outcome == Outcome::hung;
  // Which of the two threads got where first is chance.
  if (const auto knot = hung ? gil_knot_in(process) : std::nullopt)
    return {bug_id({"the GIL and a lock", entered_code(*knot->keeper)})};
  const bool among_threads = !code.empty() && (!culprit->is_main || has_second_caller(ending));
  BugKey key = hung ? key_of_hang(ending, *culprit) : key_by_place(ending, *culprit);
  if (has_damaged_heap(ending)) {
    key = {among_threads ? race_in(code) : damaged_heap_of(process)};
  } else if (is_wild(ending) && has_second_caller(ending)) {
    key = {.id = race_in(code), .place = key.id};
  } else if (is_wild(ending) || has_bad_free(ending) ||
             (ending.signal == SIGSEGV && code.empty() && is_interpreter(culprit->frames.front()))) {
    key.also.push_back(damaged_heap_of(process));
  }

  add_possible_races(ending, among_threads, key);
  std::erase(key.also, key.id);
  std::ranges::sort(key.also);
  key.also.erase(std::unique(key.also.begin(), key.also.end()), key.also.end());
  return key;
}

std::string symptom_of(const Ending& ending) {
  if (culprit_of(ending) == nullptr || !identity_in_job(ending).empty()) return "";
  if (ending.outcome == Outcome::hung) {
    const auto cause = cause_of(ending, {});
    return cause ? std::string(name_of(cause->kind)) : "no known cause";
  }
  // A race or earlier damage gives any address.
  if (ending.signal != SIGSEGV || !ending.address || ending.stack_overflow || has_damaged_heap(ending) ||
      outlives_exit(ending) || has_second_caller(ending))
    return "";
  return is_wild(ending) ? "wild pointer" : "null pointer";
}

}  // namespace

BugKey bug_of(const Ending& ending) {
  BugKey key = key_of(ending);
  key.symptom = symptom_of(ending);
  return key;
}

Likeness likeness(const BugKey& seen, const BugKey& known) {
  const auto could_be = [&](const std::string& id) {
    return std::ranges::any_of(concat({{seen.id, seen.place, seen.exact}, seen.also}),
                               [&](const std::string& own) { return own.starts_with(id); });
  };
  // Within one build, a place with no name is told apart by its offset.
  if (seen.id == known.id && seen.build == known.build && seen.exact != known.exact)
    return Likeness::different;
  if (could_be(known.id)) return Likeness::same;
  return std::ranges::any_of(known.also, could_be) ? Likeness::linked : Likeness::different;
}

bool is_bug(const BugKey& seen, const Match& bug) {
  return likeness(seen, {bug.value}) == Likeness::same &&
         (bug.symptom.empty() || seen.symptom.empty() || seen.symptom == bug.symptom);
}

void group_into_bugs(std::vector<Group>& groups) {
  std::map<std::string, std::int64_t> trials;
  for (const auto& group : groups) trials[group.ending.bug.id] += group.count;
  for (auto& group : groups) {
    const BugKey& key = group.ending.bug;
    const bool shares_name = std::ranges::any_of(groups, [&](const Group& other) {
      return other.ending.bug.id == key.id && !may_be_same_bug(key, other.ending.bug);
    });
    group.bug = shares_name ? key.exact : key.id;
    // It joins the commonest bug that could be its cause.
    std::int64_t most = 0;
    for (const auto& id : key.also) {
      if (trials.contains(id) && trials[id] > most) std::tie(group.bug, most) = std::tie(id, trials[id]);
    }
  }
}

Match commonest_bug(std::vector<Group> groups, bool for_any_build) {
  std::erase_if(groups, [](const Group& group) { return group.role != Role::fault; });
  group_into_bugs(groups);
  std::map<std::string, std::int64_t> trials;
  for (const auto& [role, count, first, ending, bug, bug_count] : groups) {
    const bool by_own_name = bug == ending.bug.id || bug == ending.bug.exact;
    const std::string& own = for_any_build || ending.bug.exact.empty() ? ending.bug.id : ending.bug.exact;
    trials[by_own_name ? own : bug] += count;
  }
  if (trials.empty()) return {MatchKind::bug};
  Match bug{MatchKind::bug,
            std::ranges::max_element(trials, {}, [](const auto& one) { return one.second; })->first};
  std::set<std::string> symptoms;
  for (const auto& group : groups) {
    if (is_bug(group.ending.bug, bug)) symptoms.insert(group.ending.bug.symptom);
  }
  if (!for_any_build && symptoms.size() == 1) bug.symptom = *symptoms.begin();
  return bug;
}

void KnownBugs::add(const Ending& ending) {
  endings_.push_back({.outcome = ending.outcome,
                      .signal = ending.signal,

                      .bug = ending.bug});
}

bool KnownBugs::could_have(const Ending& ending) const {
  return std::ranges::any_of(endings_, [&](const Ending& known) {
    return known.outcome == ending.outcome && known.signal == ending.signal;
  });
}

bool KnownBugs::has(const Ending& ending) const {
  const BugKey& key = ending.bug;
  const auto is_from_its_build = [&](const Ending& known) {
    return known.bug.id == key.id && known.bug.build == key.build;
  };
  // What was seen of a bug in this very build is exact, and beats what other builds showed of it.
  const bool is_exact = std::ranges::any_of(endings_, is_from_its_build);
  return std::ranges::any_of(endings_, [&](const Ending& known) {
    const bool counts = !is_exact || known.bug.id != key.id || is_from_its_build(known);
    return counts && likeness(key, known.bug) == Likeness::same;
  });
}

}  // namespace crashrate
