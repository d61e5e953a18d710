#include "inspect/examiner.h"

#include "inspect/conflicts.h"
#include "model/pattern.h"
#include "model/signature.h"
#include "os/files.h"

namespace crashrate {
namespace {

/// A library that fails to load is unmapped again, and only the loader's message names it.
std::string refused_library(const Ending& ending) {
  static const Pattern refusal(R"((/[^:]*\.so[0-9.]*): undefined symbol)");
  const std::string path = ending.message.empty() ? "" : refusal.extract(ending.message);
  return !path.empty() && os::is_file(path) ? std::filesystem::canonical(path).string() : "";
}

void add_findings(const std::vector<Finding>& findings, Arm& arm) {
  for (const auto& finding : findings) {
    // A trial that dies early has mapped only some of the files that are in conflict.
    const auto covers = [](const Finding& a, const Finding& b) {
      return a.kind == b.kind && std::ranges::all_of(b.libraries, [&](const Library& one) {
               return std::ranges::count(a.libraries, one) > 0;
             });
    };
    auto& known = arm.insights.findings;
    if (std::ranges::any_of(known, [&](const Finding& old) { return covers(old, finding); })) continue;
    std::erase_if(known, [&](const Finding& old) { return covers(finding, old); });
    known.push_back(finding);
  }
}

}  // namespace

bool Examiner::examine(const TrialRecord& trial, Arm& arm) {
  const auto before = seen_.size();
  const auto is_new = [&](Words key) { return seen_.emplace(trial.request.arm, std::move(key)).second; };
  for (const auto& mapped : trial.mapped) {
    Words key = mapped;
    key.push_back(refused_library(trial.ending));
    if (is_new(std::move(key))) add_process(mapped, trial.ending, arm);
  }
  if (const Thread* culprit = culprit_of(trial.ending);
      culprit != nullptr && is_new({"stack", trial.ending.signature})) {
    add_findings(find_symbol_clashes(culprit->frames, catalogue_), arm);
  }
  for (const auto& note : trial.notes) {
    if (is_new({"note", note}) && std::ranges::count(arm.insights.notes, note) == 0)
      arm.insights.notes.push_back(note);
  }
  return seen_.size() > before;
}

void Examiner::add_process(Words mapped, const Ending& ending, Arm& arm) {
  auto& all = arm.conditions.libraries;
  for (const auto& library : catalogue_.identify(mapped)) {
    const auto place = std::ranges::lower_bound(all, library.path, {}, &Library::path);
    if (place == all.end() || place->path != library.path) all.insert(place, library);
  }
  if (const auto refused = refused_library(ending);
      !refused.empty() && std::ranges::count(mapped, refused) == 0) {
    mapped.push_back(refused);
  }
  add_findings(find_conflicts(mapped, arm.conditions.driver_cuda, catalogue_), arm);
}

}  // namespace crashrate
