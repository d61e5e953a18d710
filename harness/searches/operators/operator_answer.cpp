#include "operators/replay.h"
#include "report/explanation.h"
#include "report/phrases.h"
#include "searches/operators/reduce_operators.h"

namespace crashrate {
namespace {

std::string shown_in(const Arm& arm) {
  return fmt::format("{} of {}", arm.faults(), counted(arm.tally.trials(), "fresh run"));
}

std::string call_sentence(const OperatorCall& call) {
  const std::string place = fmt::format("{}:{}", call.file, call.line);
  if (call.file.empty()) return fmt::format("The program's call was {}.", describe(call));
  return fmt::format("The program's call was {}, {} {}.", describe(call),
                     call.is_backward ? "in the backward pass of" : "at", place);
}

}  // namespace

Strings ReduceOperators::summary(const Run& run) const {
  const Reduction& reduction = answer.reduction;
  Strings sentences{reduction.conclusive ? "It faults in " + operator_title(answer.found.value()) + "."
                                         : inconclusive_sentence(reduction)};
  if (!reduction.conclusive) return sentences;
  add_to(sentences, "With {} and none of the program, Python shows the same bug in {}{}.",
         counted(reduction.left, "operator"), shown_in(run.arms.at(reduction.fresh_arm)),
         answer.cpp_arm < 0 ? "" : ", and C++ in " + shown_in(run.arms.at(answer.cpp_arm)));
  if (answer.cpp_arm < 0) add_to(sentences, "There is no repro in C++: {}.", answer.why_no_cpp);
  if (!answer.was_shrunk)
    sentences.emplace_back(
        answer.ran_out_of_faults
            ? "It was not shrunk to the end, since that would fault the GPU more often than "
              "--max-device-faults allows."
            : "It was not shrunk to the end, since quick trials did not agree with fresh ones.");
  if (!answer.variables.empty())
    add_to(sentences, "Those runs had the program's {}.", first_few(answer.variables));
  if (!reduction.needs.empty())
    add_to(sentences, "It needs real values of the program's, in {}. A report has them only with --include.",
           first_few(reduction.needs));
  return sentences;
}

Document ReduceOperators::sections(const Run& /*run*/, Detail detail) const {
  const UserCode& script = answer.reduction.script;
  if (!answer.reduction.conclusive || detail == Detail::full || std::ranges::count(script, '\n') > 40)
    return {};
  return {doc::item("What is left:", {doc::Code{script, "python"}})};
}

Strings ReduceOperators::local_notes() const {
  Strings notes;
  if (answer.found) notes.push_back(call_sentence(answer.found->call));
  if (answer.device_faults > 0)
    add_to(notes, "This faulted the GPU {}{}.", counted(answer.device_faults, "time"),
           answer.used_sanitizer ? "; the other candidates ran under compute-sanitizer" : "");
  const bool was_moved = !plan.folder.empty() && answer.reduction.script_file != plan.folder / "repro.py";
  if (answer.reduction.conclusive)
    add_to(notes, "The result is in {}{}{}", answer.reduction.script_file.string(),
           answer.cpp_file.empty() ? "" : " and repro.cpp",
           was_moved ? ", since -o would have replaced a file of yours" : "");
  return notes;
}

Json ReduceOperators::fields(const Run& run) const {
  const Reduction& reduction = answer.reduction;
  const auto result_of = [&](int arm) {
    return arm < 0 ? Json() : result_json(run.arms.at(arm), run.confidence);
  };
  Json json = reduction_json(reduction);
  json.update({{"unit", "operators"},
               {"left", reduction.left},
               {"script_text", reduction.conclusive ? Json(reduction.script) : Json()},
               {"needs", reduction.needs},
               {"trials", trials_in(run) + reduction.trials},
               {"verified", result_of(reduction.fresh_arm)},
               {"cpp", text_or_null(answer.cpp_file)},
               {"cpp_verified", result_of(answer.cpp_arm)},
               {"operator", answer.found ? operator_json(answer.found->call) : Json()},
               {"only_with", answer.found ? answer.found->only_with : Strings{}},
               {"device_faults", answer.device_faults}});
  return json;
}

}  // namespace crashrate
