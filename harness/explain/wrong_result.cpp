#include "explain/wrong_result.h"

#include <fmt/ranges.h>

#include "explain/ending.h"
#include "explain/usual_output.h"

namespace crashrate {
namespace {

bool can_be_wrong(const Ending& ending) {
  return ending.outcome != Outcome::not_run && !is_fault(ending.outcome);
}

void end_as(Outcome outcome, std::string message, Ending& ending) {
  ending.outcome = outcome;
  ending.message = std::move(message);
  ending.processes.clear();
  identify(ending);
}

std::string inputs_of(const OperatorCall& call) {
  Strings inputs;
  for (const auto& argument : call.arguments) {
    for (const auto& [kind, text, tensor] : argument.given.values) {
      if (tensor) add_to(inputs, "{}: {}[{}]", argument.name, tensor->dtype, fmt::join(tensor->shape, ", "));
    }
  }
  return inputs.empty() ? "" : "(" + first_few(inputs, 4) + ")";
}

std::string message_of(const NanReport& nan) {
  std::string reached = fmt::format("a {}", name_of(nan.reached));
  if (nan.reached == NanSink::value)
    reached += nan.file.empty()
                   ? " that is read"
                   : fmt::format(" that is read at {}:{}", fs::path(nan.file).filename().string(), nan.line);
  if (!nan.call)
    return fmt::format("a NaN reached {}. It came with the data, or from {}", reached,
                       nan.has_unseen_code
                           ? "compiled code or a graph; run without those to name its operator"
                           : "another process, or code that is no torch operator");
  if (nan.is_blank)
    return fmt::format("a NaN reached {} from the memory of {}, which was not written, or not by an operator",
                       reached, nan.call->name);
  return fmt::format("{}{} made a NaN{}, which reached {}{}", nan.call->name, inputs_of(*nan.call),
                     nan.call->is_backward ? " in the backward pass" : "", reached,
                     nan.has_others ? ", as those of later operators did" : "");
}

std::string message_of(const WrongLine& line) {
  constexpr std::size_t width = 100;
  const auto quoted = [](const std::string& text) {
    return text.empty() ? "missing" : "\"" + whole_words(text, width) + "\"";
  };
  return fmt::format("matching line {} is {}, and is usually {}{}", line.number, quoted(line.seen),
                     quoted(line.usual), line.is_wording ? "; only words differ" : "");
}

}  // namespace

void check_for_nans(const std::vector<NanReport>& processes, Ending& ending) {
  if (!can_be_wrong(ending)) return;
  // The other ranks get a NaN from the one that made it.
  const auto rank = [](const NanReport& one) {
    return std::pair(one.reached != NanSink::none, one.call.has_value());
  };
  const auto best = std::ranges::max_element(processes, {}, rank);
  if (best != processes.end() && best->reached != NanSink::none) {
    ending.nan = *best;
    end_as(Outcome::wrong_result, message_of(*best), ending);
  } else if (processes.empty() && ending.outcome == Outcome::passed) {
    end_as(
        Outcome::not_run,
        "--check-nan saw no torch. It needs a Python that imports torch 2.4 or later, and reads PYTHONPATH",
        ending);
  }
}

void check_output(const UsualOutput& usual, Ending& ending) {
  const Strings lines = std::exchange(ending.checked_lines, {});
  const bool has_passed = ending.outcome == Outcome::passed;
  if (!usual.problem.empty()) {
    if (has_passed && usual.sets_aside) end_as(Outcome::not_run, usual.problem, ending);
  } else if (can_be_wrong(ending)) {
    ending.wrong_line = first_wrong_line(usual, lines, has_passed);
    if (ending.wrong_line) end_as(Outcome::wrong_result, message_of(*ending.wrong_line), ending);
  }
}

std::string gist_of_wrong_result(const Ending& ending) {
  // Which line goes wrong first is chance.
  if (!ending.nan) return ending.wrong_line && ending.wrong_line->is_wording ? "wording" : "output";
  const auto& call = ending.nan->call;
  return call ? fmt::format("NaN\n{}\n{}", call->name, call->is_backward ? "backward" : "forward") : "NaN";
}

CodePlace place_of(const NanReport& nan) {
  return nan.call ? CodePlace{"", nan.call->file, nan.call->line} : CodePlace{};
}

}  // namespace crashrate
