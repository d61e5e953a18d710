#include "report/json.h"

#include "base/signals.h"
#include "model/machine.h"
#include "model/serial.h"
#include "report/explanation.h"
#include "report/phrases.h"
#include "report/sections.h"

namespace crashrate {
namespace {

template <typename T>
Json or_null(const std::optional<T>& value) {
  if constexpr (NamedEnum<T>) {
    return value ? Json(name_of(*value)) : Json();
  } else {
    return value ? Json(*value) : Json();
  }
}

Json estimate_json(const Arm& arm, std::int64_t events, double confidence) {
  const Estimate result = estimate(arm, events, confidence);
  return {{"count", events},
          {"rate", or_null(result.rate)},
          {"lower", result.interval.lower},
          {"upper", result.interval.upper},
          {"upper_one_sided", result.at_most}};
}

Json signal_or_null(int signal) {
  return signal == 0 ? Json() : Json(signal_name(signal));
}

Json frames_json(const std::vector<Frame>& frames, const Process& process) {
  return array_of(frames, [&](const Frame& frame) -> Json {
    const auto id = process.build_ids.find(frame.path);
    return {{"module", text_or_null(module_of(frame))},
            {"offset", fmt::format("{:#x}", frame.offset)},
            {"function", text_or_null(frame.function)},
            {"source", text_or_null(to_string(frame.source))},
            {"inlined", to_strings(frame.inlined)},
            {"build_id", id == process.build_ids.end() ? Json() : Json(id->second)}};
  });
}

Json process_json(const Process& process) {
  return {{"pid", process.pid},
          {"root", process.is_root},
          {"command", process.command},
          {"rank", or_null(process.rank)},
          {"python", array_of(process.python, [](const PythonThread& thread) -> Json {
             return {{"name", thread.name}, {"frames", to_strings(thread.frames)}};
           })}};
}

Json process_with_threads_json(const Process& process) {
  Json json = process_json(process);
  json["threads"] = array_of(process.threads, [&](const Thread& thread) -> Json {
    return {{"ids", thread.ids},
            {"name", thread.name},
            {"main", thread.is_main},
            {"culprit", thread.is_culprit},
            {"frames", frames_json(thread.frames, process)}};
  });
  return json;
}

Json package_json(const std::optional<InstalledPackage>& package) {
  return package ? Json{{"name", package->name}, {"version", package->version}} : Json();
}

Json location_json(const std::optional<Location>& place) {
  if (!place) return {};
  return {{"file", text_or_null(place->file)},
          {"line", place->line == 0 ? Json() : Json(place->line)},
          {"test", text_or_null(place->test)},
          {"cell", place->cell == 0 ? Json() : Json(place->cell)}};
}

Json source_json(const SourceLine& line) {
  return line.line == 0 ? Json() : Json{{"file", line.file}, {"line", line.line}};
}

Json launches_json(const std::vector<LaunchPlace>& launches) {
  if (launches.empty()) return {};
  return array_of(launches, [](const LaunchPlace& launch) -> Json {
    return {{"kernel", text_or_null(launch.kernel)},
            {"stream", launch.stream},
            {"location", launch.is_users ? location_json(location_at(launch.place)) : Json()},
            {"backward_step", text_or_null(launch.backward_step)}};
  });
}

Json rank_places_json(const std::vector<RankPlace>& places) {
  if (places.empty()) return {};
  return array_of(places, [](const RankPlace& place) -> Json {
    const auto& [activity, waiting_in, line] = place.stand;
    return {{"ranks", place.ranks},
            {"location", line.line > 0 ? location_json(location_at(line)) : Json()},
            {"waiting_in", text_or_null(waiting_in)},
            {"activity", name_of(activity)}};
  });
}

Json sides_json(const Diagnosis* diagnosis) {
  if (diagnosis == nullptr || !diagnosis->mistake) return {};
  const GpuMistake& mistake = *diagnosis->mistake;
  Json sides = launches_json(mistake.second ? std::vector{mistake.first.launch, mistake.second->launch}
                                            : std::vector{mistake.first.launch});
  sides[0]["access"] =
      mistake.kind == MistakeKind::unwritten_memory ? "allocates" : name_of(mistake.first.access);
  if (mistake.second) sides[1]["access"] = name_of(mistake.second->access);
  return sides;
}

Json explanation_json(const Arm& arm, const Group& group) {
  const Explanation found = explanation_of(arm, group);
  Json cause;
  if (found.cause)
    cause = {{"kind", name_of(found.cause->kind)},
             {"explanation", found.cause->what + " " + found.cause->evidence},
             {"advice", advice_for(arm, group, found)},
             {"stack_is_victim", found.cause->stack_is_victim}};
  return {{"cause", cause},
          {"package", package_json(found.package)},
          {"blame",
           {{"party", name_of(found.blame.party)},
            {"package", package_json(found.blame.package)},
            {"location", location_json(found.blame.line)},
            {"evidence", text_or_null(found.blame.evidence)}}},
          {"location", location_json(found.location)},
          {"noticed", location_json(found.noticed)},
          {"kernel_line", source_json(group.ending.kernel_line)},
          {"kernel", text_or_null(found.kernel)},
          {"operator", found.call == nullptr ? Json() : operator_json(*found.call)},
          {"sides", sides_json(found.diagnosis)},
          {"launches", launches_json(group.ending.launches)},
          {"suspects", launches_json(group.ending.suspects)}};
}

Json diagnosis_json(const Arm& arm) {
  const auto& diagnosis = arm.details.diagnosis;
  if (!diagnosis) return {};
  return {{"method", diagnosis->method},
          {"faulted_again", diagnosis->faulted_again},
          {"kernel", text_or_null(diagnosis->kernel)},
          {"error", text_or_null(diagnosis->error)},
          {"obstacle", text_or_null(diagnosis->obstacle)},
          {"report", diagnosis->report},
          {"line", text_or_null(to_string(diagnosis->line))},
          {"bug", text_or_null(diagnosis->bug)},
          {"function", diagnosis->culprit ? text_or_null(diagnosis->culprit->function) : Json()},
          {"package",
           diagnosis->culprit ? package_json(package_of(diagnosis->culprit->path, arm.conditions)) : Json()}};
}

Json conditions_json(const Conditions& conditions) {
  const auto cuda = conditions.driver_cuda == 0 ? "" : cuda_release(conditions.driver_cuda);
  Json json{{"id", id_of(conditions)}};
  json.update(Json::parse(to_text(conditions)));
  json.update({{"gpu", text_or_null(conditions.gpu)},
               {"driver", text_or_null(conditions.driver)},
               {"driver_cuda", text_or_null(cuda)},
               {"environment", text_or_null(conditions.environment)},
               {"provoke", text_or_null(conditions.options.provoke)},
               {"check_output", text_or_null(conditions.options.check_output)},
               {"fence", text_or_null(conditions.fence)},
               {"input", text_or_null(conditions.input)},
               {"packages", array_of(conditions.packages,
                                     [](const Package& one) -> Json {
                                       return {{"name", one.name},
                                               {"version", one.version},
                                               {"manager", text_or_null(one.manager)},
                                               {"build", text_or_null(one.build)},
                                               {"source", text_or_null(one.source)}};
                                     })},
               {"libraries", array_of(conditions.libraries, library_json)}});
  return json;
}

Json ending_json(const Ending& ending) {
  const Thread* culprit = culprit_of(ending);
  return {{"outcome", name_of(ending.outcome)},
          {"signal", signal_or_null(ending.signal)},
          {"final_signal", signal_or_null(ending.final_signal)},
          {"phase", or_null(ending.phase)},
          {"address", ending.address ? Json(fmt::format("{:#x}", *ending.address)) : Json()},
          {"stack_overflow", ending.stack_overflow},
          {"observed", or_null(ending.observed)},
          {"exit_code", or_null(ending.exit_code)},
          {"cuda_error", text_or_null(ending.cuda_error)},
          {"kernel", text_or_null(ending.kernel)},
          {"message", ending.message.empty() ? ending.last_words : ending.message},
          {"exception", text_or_null(ending.exception)},
          {"sanitizer", text_or_null(ending.sanitizer)},
          {"wrong_line", ending.wrong_line ? Json{{"number", ending.wrong_line->number},
                                                  {"seen", text_or_null(ending.wrong_line->seen)},
                                                  {"usual", text_or_null(ending.wrong_line->usual)}}
                                           : Json()},
          {"nan_reached", ending.nan ? Json(name_of(ending.nan->reached)) : Json()},
          {"ranks", or_null(ending.ranks)},
          {"places", rank_places_json(ending.places)},
          {"process", ending.processes.empty() ? Json() : process_json(ending.processes.front())},
          {"frames",
           culprit == nullptr ? Json::array() : frames_json(culprit->frames, ending.processes.front())}};
}

Json group_json(const Arm& arm, const Group& group, double confidence) {
  Json json{{"id", group.ending.signature}, {"bug", group.bug}};
  json.update(group.role == Role::not_run ? Json{{"count", group.count}}
                                          : estimate_json(arm, group.count, confidence));
  json.update(ending_json(group.ending));
  json.update(explanation_json(arm, group));
  json.update({{"role", name_of(group.role)}, {"first_trial", group.first_trial}});
  return json;
}

Json gate_json(const Arm& arm) {
  if (!arm.spec.schedule.gate) return {};
  return {{"kind", name_of(arm.spec.schedule.gate->kind)},
          {"rate", arm.spec.schedule.gate->rate},
          {"other_rate",
           arm.spec.schedule.gate->other_rate > 0 ? Json(arm.spec.schedule.gate->other_rate) : Json()},
          {"verdict", name_of(arm.details.ruling.verdict)},
          {"new_signature", text_or_null(arm.details.ruling.signature)}};
}

Json onset_json(const std::optional<Onset>& onset) {
  if (!onset) return {};
  return {{"last_green", {{"run", onset->green_run}, {"commit", revision_json(onset->green)}}},
          {"first_red", {{"run", onset->red_run}, {"commit", revision_json(onset->red)}}},
          {"differing", onset->differing},
          {"command", onset->command}};
}

Json cut_json(const Arm& arm) {
  const auto& cut = arm.details.cut;
  if (!cut) return {};
  Json json{{"trial", cut->number},
            {"duration", cut->duration.count()},
            {"frames", ending_json(cut->ending)["frames"]}};
  json.update(explanation_json(arm, {.ending = cut->ending}));
  return json;
}

Json untraced_json(const std::optional<UntracedCheck>& check) {
  if (!check) return {};
  return {
      {"run", check->run}, {"trials", check->trials}, {"faults", check->faults}, {"differs", check->differs}};
}

Json places_json(const Arm& arm, double confidence) {
  if (arm.stop == Stop::once) return Json::array();
  return array_of(arm.places, [&](const Place& place) -> Json {
    const Estimate rate = estimate(place, confidence);
    return {{"node", text_or_null(place.node)},
            {"gpu", text_or_null(place.gpu)},
            {"trials", rate.count.n},
            {"passed", place.tally.of(Outcome::passed)},
            {"not_run", place.tally.of(Outcome::not_run)},
            {"faults", rate.count.k},
            {"lower", rate.interval.lower},
            {"upper", rate.interval.upper},
            {"stands_out", stands_out(arm, place, confidence)}};
  });
}

}  // namespace

std::string json_document(const Json& fields) {
  Json document{{"schema", 1}};
  document.update(fields);
  return document.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json revision_json(const std::optional<Revision>& revision) {
  return revision ? Json{{"hash", revision->hash}, {"dirty", revision->dirty}} : Json();
}

Json library_json(const Library& library) {
  return {{"path", library.path},
          {"version", text_or_null(library.version)},
          {"package", text_or_null(owner_text(library))}};
}

Json differences_json(const std::vector<Difference>& differences) {
  return array_of(differences, [](const Difference& one) -> Json {
    return {{"name", one.name}, {"before", text_or_null(one.before)}, {"after", text_or_null(one.after)}};
  });
}

Json findings_json(const std::vector<Finding>& findings) {
  return array_of(findings, [](const Finding& finding) -> Json {
    Strings files;
    for (const auto& library : finding.libraries) files.push_back(describe(library));
    return {
        {"kind", name_of(finding.kind)},
        {"message", fmt::format("{} The files: {}. {}", finding.problem, join(files, "; "), finding.advice)},
        {"paths", array_of(finding.libraries, std::mem_fn(&Library::path))},
        {"libraries", array_of(finding.libraries, library_json)},
        {"advice", finding.advice}};
  });
}

Json operator_json(const OperatorCall& call) {
  Json inputs = Json::array();
  for (const auto& argument : call.arguments) {
    for (const auto& [kind, text, tensor] : argument.given.values) {
      if (!tensor) continue;
      inputs.push_back({{"name", argument.name},
                        {"shape", tensor->shape},
                        {"strides", tensor->strides},
                        {"offset", tensor->offset},
                        {"dtype", tensor->dtype},
                        {"device", tensor->device},
                        {"range", tensor->range.empty() ? Json() : Json(tensor->range)}});
    }
  }
  return {{"name", call.name}, {"pass", call.is_backward ? "backward" : "forward"}, {"inputs", inputs}};
}

Json result_json(const Arm& arm, double confidence) {
  Json outcomes;
  for (const Outcome outcome : {Outcome::passed, Outcome::crashed, Outcome::gpu_fault, Outcome::failed,
                                Outcome::hung, Outcome::killed}) {
    outcomes[std::string(name_of(outcome))] = arm.tally.of(outcome);
  }
  if (arm.spec.options.check_nan || !arm.spec.options.check_output.empty())
    outcomes["wrong_result"] = arm.tally.of(Outcome::wrong_result);
  Json signatures = Json::array();
  Json failures = Json::array();
  for (const auto& group : arm.groups) {
    const bool faulted = group.role == Role::fault || is_fault(group.ending.outcome);
    (faulted ? signatures : failures).push_back(group_json(arm, group, confidence));
  }
  const Verdict verdict = verdict_of(arm);
  auto [findings, elsewhere, unusual] = sort_findings(arm);
  findings.insert(findings.end(), elsewhere.begin(), elsewhere.end());
  return {{"case", arm.spec.name},
          {"variant", arm.spec.variant},
          {"verdict", name_of(verdict)},
          {"summary", join(concat({{headline(arm, confidence)}, leading_explanation(arm)}), " ")},
          {"reason", verdict == Verdict::skipped ? Json(skip_reason(arm)) : Json()},
          {"expect", name_of(arm.spec.counting.expect)},
          {"gate", gate_json(arm)},
          {"stop", name_of(arm.stop)},
          {"seed", or_null(arm.spec.schedule.seed)},
          {"conditions", conditions_json(arm.conditions)},
          {"trials", arm.tally.trials()},
          {"not_run", arm.tally.of(Outcome::not_run)},
          {"uncounted", arm.uncounted.finished()},
          {"outcomes", outcomes},
          {"confidence", confidence},
          {"interval", arm.stop == Stop::once ? Json() : Json(name_of(method_for(arm)))},
          {"exit_139", estimate_json(arm, arm.tally.exit_139(), confidence)},
          {"faults", estimate_json(arm, arm.faults(), confidence)},
          {"clean_bound",
           arm.faults() == 0 && arm.stop != Stop::once ? Json(clean_bound(arm, confidence)) : Json()},
          {"untraced", untraced_json(arm.details.untraced)},
          {"cut_short", cut_json(arm)},
          {"onset", onset_json(arm.details.onset)},
          {"signatures", signatures},
          {"failures", failures},
          {"places", places_json(arm, confidence)},
          {"findings", findings_json(findings)},
          {"unusual", findings_json(unusual)},
          {"diagnosis", diagnosis_json(arm)},
          {"notes", caveats(arm)}};
}

Json results_json(const Run& run) {
  return array_of(run.arms, [&](const Arm& arm) { return result_json(arm, run.confidence); });
}

Json trial_json(const TrialRecord& trial) {
  Json json{{"number", trial.request.number},
            {"seed", trial.request.seed},
            {"started", format_time(trial.started)},
            {"duration", trial.duration.count()},
            {"slot", trial.slot},
            {"node", text_or_null(trial.node)},
            {"gpu", text_or_null(trial.gpu)},
            {"signature", text_or_null(trial.ending.signature)}};
  json.update(ending_json(trial.ending));
  json.update({{"output", joined(trial.output)},
               {"omitted_bytes", trial.output.omitted},
               {"files", trial.files},
               {"processes", array_of(trial.ending.processes, process_with_threads_json)},
               {"later_crashes", array_of(trial.ending.later, [](const Ending& crash) {
                  Json later{{"signature", crash.signature}};
                  later.update(ending_json(crash));
                  later["processes"] = array_of(crash.processes, process_with_threads_json);
                  return later;
                })}});
  return json;
}

}  // namespace crashrate
