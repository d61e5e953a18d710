#include "operators/recording.h"

#include "explain/frames.h"
#include "explain/output.h"
#include "model/stored_fields.h"
#include "os/files.h"
#include "shipped/shipped.h"

namespace crashrate {

/// One line of a log. A call has one as it begins, and one as it ends.
struct LogLine {
  std::int64_t number = 0;
  int thread = 0;
  std::optional<OperatorCall> call;
  std::optional<OperatorCall> forward;
  std::optional<OperatorCall> end;  ///< It has only the results.
  std::string exception;
  std::string message;
  bool broke_gpu = false;
};
STORED_FIELDS(LogLine, number, thread, call, forward, end, exception, message, broke_gpu)

namespace {

constexpr std::size_t most_earlier_calls = 24;

/// By number, each with what its end has added.
std::map<std::int64_t, LogLine> calls_in(const fs::path& log) {
  constexpr std::size_t most_lines = 256;
  std::map<std::int64_t, LogLine> calls;
  const Strings lines = split(os::read_or_empty(log), "\n");
  for (const auto& text : std::span(lines).last(std::min(lines.size(), most_lines))) {
    LogLine line;
    try {
      line = nlohmann::json::parse(text).get<LogLine>();
    } catch (const nlohmann::json::exception&) {
      continue;  // The process died as it wrote this.
    }
    LogLine& call = calls[line.number];
    if (line.end) std::tie(line.call, line.forward) = std::tie(call.call, call.forward);
    if (line.call && line.end) line.call->results = line.end->results;
    call = std::move(line);
  }
  return calls;
}

/// It only gives another look at its input, and the tensors that use that say so themselves.
bool is_view(const OperatorCall& call) {
  OperatorReplay alone{{call}};
  const auto inputs = inputs_of(alone);
  return !call.name.ends_with('_') && !contains(call.overload, "out") &&
         std::ranges::all_of(call.results, [&](const Value& result) {
           return !result.tensor || contains(inputs, result.tensor->storage,
                                             [](const Input& one) { return one.tensor->storage; });
         });
}

/// Whether the trial ended in this call, or with its error.
bool is_the_end(const LogLine& line, const Ending& ending) {
  if (!line.call && !line.forward) return false;
  if (ending.outcome == Outcome::gpu_fault && ending.signal == 0)
    return line.broke_gpu || find_sticky_error(line.message);
  if (ending.signal == 0)
    return !line.exception.empty() && ("." + ending.exception).ends_with("." + line.exception) &&
           contains(ending.message, one_line(line.message, 1000).substr(0, 200));
  // A thread of torch's pool, or of the driver, faults for another thread's call.
  const Thread* culprit = culprit_of(ending);
  const bool is_python = ending.outcome == Outcome::crashed && culprit != nullptr &&
                         std::ranges::any_of(culprit->frames, runs_python_code);
  return !line.end && (!is_python || contains(culprit->ids, line.thread));
}

std::optional<Suspect> suspect_in(const fs::path& log, const Ending& ending) {
  const auto calls = calls_in(log);
  const auto found = std::find_if(calls.rbegin(), calls.rend(),
                                  [&](const auto& one) { return is_the_end(one.second, ending); });
  if (found == calls.rend()) return std::nullopt;
  const LogLine& last = found->second;
  const std::string name = log.filename();
  Suspect suspect{.call = last.call,
                  .forward = last.forward,
                  .exception = last.exception,
                  .message = last.message,
                  .values = log.parent_path() / fmt::format("values-{}-", split(name, "-").at(1))};
  for (auto line = std::next(found); line != calls.rend() && suspect.earlier.size() < most_earlier_calls;
       ++line) {
    const auto& call = line->second.call;
    if (call && line->second.exception.empty() && !is_view(*call) && obstacle_in(*call).empty())
      suspect.earlier.insert(suspect.earlier.begin(), *call);
  }
  return suspect;
}

/// Below autograd, which an operator that is called alone must pass through again.
OperatorReplay without_gradients(OperatorReplay replay) {
  for (const auto& input : inputs_of(replay)) input.tensor->requires_grad = false;
  return replay;
}

OperatorReplay alone(const Suspect& suspect) {
  const OperatorReplay replay{{suspect.call.value()}};
  return suspect.level == OperatorLevel::dispatch ? without_gradients(replay) : replay;
}

}  // namespace

void record_operators(Launch& launch, const fs::path& folder, OperatorLevel level,
                      const std::string& with_values) {
  os::remove_tree(folder);
  fs::create_directories(folder);
  if (launch.fence) launch.fence->writable.push_back(folder);
  launch.python_hooks = shipped_root() / python_hooks_folder;
  launch.options.check_nan = false;
  launch.environment["CRASHRATE_OPERATORS"] = folder;
  launch.environment["CRASHRATE_OPERATOR_LEVEL"] = name_of(level);
  launch.environment["CRASHRATE_OPERATOR_VALUES"] = with_values;
  launch.keeping = {};
  launch.options.timeout *= 20;
}

OperatorCall Suspect::at_fault() const {
  OperatorCall found = call ? *call : forward.value();
  found.is_backward |= forward.has_value();
  if (found.is_backward)
    std::tie(found.file, found.line) =
        forward ? std::pair(forward->file, forward->line) : std::pair(std::string(), 0);
  return found;
}

Recording read_recording(const fs::path& folder, OperatorLevel level, const Ending& ending) {
  const bool has_raised = ending.signal == 0;
  const auto logs = os::glob(folder, "calls-*");
  Recording recording{
      std::ranges::any_of(logs, [](const fs::path& log) { return os::size_of_file(log) > 0; }),
      os::is_file(folder / "compiled")};
  std::vector files = has_raised ? os::glob(folder, "raised-*") : logs;
  // Any other process was only ended in the middle of its work.
  if (!has_raised && !ending.processes.empty() && ending.processes.front().pid != 0)
    files = {folder / fmt::format("calls-{}", ending.processes.front().pid)};
  for (const auto& file : files) {
    if (!recording.suspect) recording.suspect = suspect_in(file, ending);
  }
  if (recording.suspect) recording.suspect->level = level;
  return recording;
}

std::vector<OperatorReplay> replays_of(const Suspect& suspect) {
  std::vector<OperatorReplay> replays;
  // A maintainer would rather see a forward call than its backward operator with inputs that are made up.
  if (suspect.forward && obstacle_in(*suspect.forward).empty()) replays.push_back({{*suspect.forward}, true});
  const bool has_call = suspect.call && obstacle_in(*suspect.call).empty();
  if (has_call) replays.push_back(alone(suspect));
  for (OperatorReplay replay : std::vector(replays)) {
    replay.has_negatives = true;
    replays.push_back(replay);
  }
  if (has_call && !suspect.earlier.empty()) {
    OperatorReplay chain{suspect.earlier};
    chain.calls.push_back(*suspect.call);
    replays.push_back(without_gradients(chain));
  }
  return replays;
}

OperatorReplay replay_with_values(const Suspect& suspect) {
  OperatorReplay replay = alone(suspect);
  for (const auto& input : inputs_of(replay)) {
    const std::int64_t storage = input.tensor->storage;
    if (os::is_file(suspect.values + std::to_string(storage)) && !contains(replay.real_storages, storage))
      replay.real_storages.push_back(storage);
  }
  return replay;
}

std::string obstacle_in(const OperatorCall& call) {
  for (const auto& argument : call.arguments) {
    const auto unknown = std::ranges::find(argument.given.values, ValueKind::unknown, &Value::kind);
    if (unknown != argument.given.values.end())
      return fmt::format("its argument {} is {}", argument.name, unknown->text);
  }
  return "";
}

}  // namespace crashrate
