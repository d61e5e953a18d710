#include <algorithm>

#include "explain/frames.h"
#include "explain/owner.h"
#include "model/notebook.h"
#include "report/phrases.h"
#include "searches/reduce/reduce.h"

namespace crashrate {
namespace {

Strings list_sentences(const Reduction& answer) {
  if (answer.minimal.empty()) return {"The fault needs none of them: it shows with the target alone."};
  Strings sentences{fmt::format("The fault needs {}: {} of {}.", join(answer.minimal, ", then "),
                                answer.minimal.size(), answer.items.size())};
  if (answer.order_matters == true) {
    add_to(sentences, "The order matters: {} is clean.", join(answer.clean_order, ", then "));
  } else if (answer.minimal.size() > 1) {
    sentences.emplace_back(
        answer.order_matters ? "It faults in every order that was tried."
                             : "Whether the order matters is not known, since another order could not run.");
  }
  if (!answer.unproven.empty())
    add_to(sentences,
           "Without {} the rest could not run, so that may be needed only to get as far as the fault.",
           join(answer.unproven, " or "));
  return sentences;
}

/// pytest's ids start from its root, and the command's from the working folder.
bool is_same_test(const std::string& a, const std::string& b) {
  const auto tail = [](const std::string& id) { return id.substr(id.rfind('/', id.find("::")) + 1); };
  return contains(b, "::") ? tail(a) == tail(b) : a == b;
}

std::string test_that_dies(const Reduction& answer, const Arm& fresh) {
  const auto place =
      fresh.groups.empty() ? std::nullopt : location_of(fresh.groups.front().ending, fresh.conditions);
  const auto test = std::ranges::find_if(
      answer.minimal, [&](const std::string& item) { return place && is_same_test(item, place->test); });
  return test == answer.minimal.end() ? "" : *test;
}

Strings test_sentences(const Reduction& answer, const Arm& fresh) {
  const std::string dies = test_that_dies(answer, fresh);
  Strings blamed;
  for (const auto& item : answer.minimal) {
    if (item != dies)
      blamed.push_back(
          contains(item, "::") || answer.left == std::ssize(answer.minimal) ? item : "collecting " + item);
  }
  Strings sentences{fmt::format("The fault needs {} of the {} that the process ran.", answer.left,
                                counted(answer.size, "test"))};
  if (!dies.empty())
    add_to(sentences, "It dies in {}{}.", dies, blamed.empty() ? ", which needs no other test" : "");
  if (dies.empty() && fresh.groups.front().ending.phase == Phase::exit)
    sentences.emplace_back("It dies at exit, after the tests have ended.");
  if (!blamed.empty()) add_to(sentences, "To blame: {}.", join(blamed, ", then "));
  return sentences;
}

Strings script_sentences(const Reduction& answer, const Arm& fresh) {
  Strings sentences{
      fmt::format("The same bug shows with {} of {}.", answer.left, counted(answer.size, "statement"))};
  if (!answer.needs.empty()) add_to(sentences, "The script still reads {}.", first_few(answer.needs));
  if (answer.is_unchecked)
    sentences.emplace_back(
        "It could not be built with sanitizers, so check that the result has no undefined behaviour of its "
        "own.");
  const Ending& ending = fresh.groups.front().ending;
  const Thread* culprit = culprit_of(ending);
  if (ending.outcome == Outcome::hung) {
    sentences.emplace_back(
        "A hang is known only by where it waits, so check that this one waits for the same reason.");
  } else if (culprit != nullptr && std::ranges::any_of(culprit->frames, is_foreign_call)) {
    sentences.emplace_back(
        "ctypes and cffi pass on wrong arguments unchecked, so check that the call still gets what it "
        "needs.");
  }
  return sentences;
}

Strings shortcut_sentences(const ShortcutUse& use) {
  Strings sentences;
  if (!use.why_not_warm.empty())
    add_to(sentences, "Warm starts were tried and given up: {}.", use.why_not_warm);
  Strings ways;
  if (use.way.is_warm) ways.emplace_back("with the imports already done");
  if (use.way.jobs > 0) add_to(ways, "{} at a time", use.way.jobs);
  if (!ways.empty())
    add_to(sentences, "The search ran its trials {}{}", join(ways, ", "),
           use.has_misled ? "; they misled it, so it stepped back and went on without them."
                          : ", and then checked the result with ordinary ones.");
  return sentences;
}

Json shortcut_json(const ShortcutUse& use) {
  return {{"warm", use.way.is_warm},
          {"jobs", use.way.jobs > 0 ? Json(use.way.jobs) : Json()},
          {"trials", use.trials},
          {"misled", use.has_misled},
          {"why_not_warm", text_or_null(use.why_not_warm)}};
}

}  // namespace

int Reduce::subject(const Run& run) const {
  const bool is_verified =
      answer.fresh_arm >= 0 && verdict_of(run.arms.at(answer.fresh_arm)) == Verdict::faults;
  return is_verified ? answer.fresh_arm : Search::subject(run);
}

Strings Reduce::summary(const Run& run) const {
  if (!answer.conclusive) {
    Strings sentences{inconclusive_sentence(answer)};
    if (answer.left < answer.size) add_to(sentences, "So far, {}.", progress().at(0));
    return sentences;
  }
  Strings sentences = concat({findings(run), pin_sentences(plan.pins)});
  add_to(sentences,
         "A part counts as needed if without it the rest fails, faults far more rarely, or is clean in {} "
         "trials.",
         answer.passes);
  return concat({sentences, shortcut_sentences(answer.shortcut)});
}

Strings Reduce::findings(const Run& run) const {
  Strings sentences;
  if (plan.what == Unit::statements) {
    sentences = script_sentences(answer, run.arms.at(answer.fresh_arm));
  } else {
    sentences = plan.what == Unit::tests ? test_sentences(answer, run.arms.at(answer.fresh_arm))
                                         : list_sentences(answer);
  }
  if (!answer.refusals.empty())
    sentences = concat(
        {sentences,
         refusal_sentences(answer.refusals),
         {"A refusal can itself make a program crash, so compare this bug with that of `crashrate run`."}});
  return sentences;
}

Strings Reduce::progress() const {
  if (answer.size == 0) return {};
  return {fmt::format("{} of {} {} left", answer.left, answer.size, name_of(plan.what))};
}

Document Reduce::sections(const Run& run, Detail detail) const {
  const bool is_short = run.arms.size() <= 16 || detail == Detail::full;
  if (plan.what == Unit::imports || plan.what == Unit::preloads)
    return is_short ? Document{arms_table(run)} : Document{};
  if (!answer.conclusive || detail == Detail::full) return {};
  if (const Workload& work = run.arms.at(answer.fresh_arm).spec.work; !work.serving.items.empty())
    return {doc::item("The server, and then its client:",
                      {doc::Code{command_line(work) + "\n" + client_line(work.serving), "sh"}})};
  if (!answer.command.empty())
    return {doc::item("To run it:", {doc::Code{shell_join(answer.command), "sh"}})};
  if (plan.what != Unit::statements) return {};
  const std::string code =
      is_notebook(answer.script_file) ? join(code_cells(answer.script), "\n\n") : std::string(answer.script);
  return std::ranges::count(code, '\n') > 40
             ? Document{}
             : Document{doc::item(
                   "What is left:",
                   {doc::Code{code, is_compiled_source(answer.script_file.string()) ? "cpp" : "python"}})};
}

Strings Reduce::local_notes() const {
  if (answer.script_file.empty()) return {};
  const bool was_moved =
      !plan.output.empty() && answer.script_file.parent_path() != plan.output.parent_path();
  const std::string file =
      answer.script_file.string() + (was_moved ? ", since -o would have replaced a file of yours" : "");
  if (!answer.conclusive) return {"The best so far is in " + file};
  const bool keeps_script =
      plan.what == Unit::imports && plan.cases.at(0).work.source.filename() != "imports.py";
  if (keeps_script)
    return {"The script with those imports is " + file,
            "Its own statements and imports were not reduced; `reduce --lines` does that."};
  return {"The result is in " + file};
}

Json Reduce::fields(const Run& run) const {
  Json json = reduction_json(answer);
  json.update({{"unit", name_of(plan.what)},
               {"pinned", plan.pins.values},
               {"size", answer.size},
               {"left", answer.left},
               {"script_text", answer.script_file.empty() ? Json() : Json(answer.script)},
               {"command", answer.command.empty() ? Json() : Json(answer.command)},
               {"needs", answer.needs},
               {"trials", trials_in(run) + answer.trials},
               {"shortcut", shortcut_json(answer.shortcut)},
               {"verified",
                answer.fresh_arm < 0 ? Json() : result_json(run.arms.at(answer.fresh_arm), run.confidence)}});
  if (plan.what == Unit::tests)
    json["dies"] =
        answer.fresh_arm < 0 ? Json() : text_or_null(test_that_dies(answer, run.arms.at(answer.fresh_arm)));
  return json;
}

}  // namespace crashrate
