#include "store/upgrade.h"

#include <nlohmann/json.hpp>

#include "base/pattern.h"
#include "explain/bug.h"
#include "explain/ending.h"
#include "explain/frames.h"
#include "model/serial.h"

namespace crashrate {
namespace {

using Stored = nlohmann::json;

/// Both released formats were written under this number.
constexpr std::string_view first_version = "0.1.0";

void upgrade_ending(Stored& ending) {
  if (ending.contains("bug") && ending["bug"].contains("manner"))
    ending["bug"]["symptom"] = ending["bug"]["manner"];
  ending.emplace("was_dumped", contains(ending.value("message", ""), "CUDBG_"));
  for (auto& process : ending["processes"]) {
    process.emplace("python_problem", "none were read");
  }
  for (auto& later : *ending.emplace("later", Stored::array()).first) upgrade_ending(later);
}

void upgrade_triage(Stored& answer) {
  if (const std::string details = answer.value("diagnosed", ""); !details.empty())
    answer["diagnosis"] = Stored::parse(details)["diagnosis"];
  for (auto& stage : answer["stages"]) {
    if (stage.contains("end")) continue;
    const std::string status = stage.value("status", "");
    stage["end"] = status == "unfinished" && !stage.value("can_go_on", true) ? "stuck" : status;
    if (stage["summary"] == "It has not run.") stage["end"] = "not_begun";
    stage["detail"] = stage["summary"];
  }
}

/// The outcome, then the signal, then the innermost frame of its own code, as far as the entry has them.
std::vector<Match> matches_for(const Stored& entry) {
  static const Pattern particulars(R"(([(<$.@]|::h[0-9a-f]{16}).*|^_R.*)");
  const auto text = [](const Stored& value) { return value.is_string() ? value.get<std::string>() : ""; };
  std::vector<Match> matches{{MatchKind::outcome, text(entry.at("outcome"))}};
  if (entry.at("signal").is_null() || entry["outcome"] != "crashed") return matches;
  matches.push_back({MatchKind::signal, text(entry["signal"])});
  std::vector<Frame> frames;
  for (const auto& frame : entry.at("frames"))
    frames.push_back({text(frame.at("module")), 0, text(frame.at("function"))});
  if (const auto own = own_frames(frames); !own.empty()) {
    const std::string name = particulars.replace(own.front().function, "");
    matches.push_back({MatchKind::frame, name.empty() ? parse_library_name(own.front().path).stem : name});
  }
  return matches;
}

std::string path_of(const Case& spec) {
  return spec.file.empty() ? spec.work.source : spec.file;
}

}  // namespace

Ending upgraded_ending(std::string_view stored) {
  auto fields = from_text<Stored>(stored);
  if (!fields.contains("was_dumped")) upgrade_ending(fields);
  auto ending = from_text<Ending>(to_text(fields));
  // The first release stored no bug. Its endings keep their phase and signature.
  if (ending.bug.id.empty() && !ending.signature.empty()) ending.bug = bug_of(ending);
  return ending;
}

StoredSearch upgraded_search(StoredSearch stored, std::size_t arms) {
  if (auto plan = Stored::parse(stored.kind == "reduce" ? stored.plan : "", nullptr, false);
      plan.contains("reduce_preloads")) {
    if (plan["reduce_preloads"] == true) plan["what"] = "preloads";
    stored.plan = to_text(plan);
  }
  auto answer = Stored::parse(stored.answer, nullptr, false);
  if (stored.kind == "triage" && answer.contains("answer")) {
    upgrade_triage(answer["answer"]);
    stored.answer = to_text(answer);
  }
  if (stored.kind == "bisect" && answer.contains("bisection") && answer["bisection"].contains("versions")) {
    // An interrupt during a build left a version with an arm that was never stored.
    for (auto& version : answer["bisection"]["versions"]) {
      if (version.value("arm", -1) < static_cast<int>(arms)) continue;
      version["arm"] = -1;
      stored.answer = to_text(answer);
    }
  }
  return stored;
}

Run upgraded_for_new_trials(Run run, const Store& store) {
  static const Pattern match(R"re(("kind":"signature",("symptom":"",)?"value":"|"signature:)([0-9a-f]+))re");
  if (run.version != first_version) return run;
  Variables today;
  const auto translate = [&](const Strings& found) {
    for (const auto& stored : today.empty() ? store.distinct_endings() : Strings{}) {
      Ending ending = upgraded_ending(stored);
      const Strings old{ending.signature, from_text<Stored>(stored).value("former_signature", "")};
      identify(ending);
      for (const auto& id : concat({old, {ending.signature}})) today[id] = ending.signature;
    }
    const auto known = today.lower_bound(found[3]);
    if (known == today.end() || !known->first.starts_with(found[3]))
      throw InputError(
          "the run looks for signature:{}, an id of crashrate {} that no stored trial has, so new trials "
          "could not match it; start a new run",
          found[3], first_version);
    return found[1] + (known->second.starts_with(found[3]) ? found[3] : known->second);
  };
  run.search.plan = match.replace(run.search.plan, translate);
  for (auto& arm : run.arms) {
    arm.spec = from_text<Case>(match.replace(to_text(arm.spec), translate));
    arm.conditions.counting = from_text<Strings>(match.replace(to_text(arm.conditions.counting), translate));
  }
  return run;
}

void add_matches_of_old_bundle(std::string_view result, const Strings& faults, const Strings& others,
                               Counting& counting) {
  std::vector<std::vector<Match>> wanted;
  const Stored results = from_text<Stored>(result).at("results");
  for (const auto& arm : results) {
    for (const char* list : {"signatures", "failures"}) {
      for (const auto& entry : arm.value(list, Stored::array())) {
        if (contains(faults, entry.value("id", ""))) wanted.push_back(matches_for(entry));
        if (contains(others, entry.value("id", ""))) counting.allow.push_back(matches_for(entry).back());
      }
    }
  }
  // Every kind of match must hold, so only the kinds that all of its faults have can be asked for.
  for (const auto& matches : wanted) {
    const auto shared = std::ranges::min(wanted, {}, &std::vector<Match>::size).size();
    counting.match.insert(counting.match.end(), matches.begin(), matches.begin() + shared);
  }
}

bool is_same_case(const Case& a, const Case& b) {
  if (label(a) != label(b)) return false;
  if (a.origin.empty() == b.origin.empty()) return a.origin == b.origin || path_of(a) == path_of(b);
  // The first release stored only the whole path, which differs between checkouts.
  const auto& [old, origin] = a.origin.empty() ? std::tie(a, b.origin) : std::tie(b, a.origin);
  return path_of(old).ends_with(origin.starts_with('/') ? origin : "/" + origin) ||
         (origin == shipped_origin && contains(path_of(old), "/shipped/"));
}

}  // namespace crashrate
