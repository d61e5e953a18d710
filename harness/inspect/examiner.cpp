#include "inspect/examiner.h"

#include "base/pattern.h"
#include "inspect/conflicts.h"
#include "inspect/elf_file.h"
#include "os/files.h"

namespace crashrate {
namespace {

/// A library that fails to load is unmapped again, and only the loader's message names it.
std::string refused_library(const Ending& ending) {
  static const Pattern refusal(R"((/[^:]*\.so[0-9.]*): undefined symbol|not found \(required by (/.*)\))");
  const auto found = ending.message.empty() ? std::nullopt : refusal.search(ending.message);
  const std::string path = found ? found->at(1) + found->at(2) : "";
  return !path.empty() && os::is_file(path) ? fs::canonical(path).string() : "";
}

bool add_once(const std::string& sentence, Strings& sentences) {
  if (contains(sentences, sentence)) return false;
  sentences.push_back(sentence);
  return true;
}

std::string edition_of(const Library& library) {
  if (library.package) return owner_text(library);
  return library.version.empty() ? "an unknown version" : "version " + library.version;
}

bool add_library(const Library& library, Arm& arm) {
  auto& all = arm.conditions.libraries;
  const auto place = std::ranges::lower_bound(all, library.path, {}, &Library::path);
  if (place == all.end() || place->path != library.path) {
    all.insert(place, library);
    return true;
  }
  if (*place == library) return false;
  return add_once(fmt::format("The rate mixes two conditions: {} was {} in some trials, and {} in others.",
                              library.path, edition_of(*place), edition_of(library)),
                  arm.details.mixtures);
}

bool add_finding(const Finding& finding, Arm& arm) {
  // A trial that dies early has mapped only some of the files that are in conflict.
  const auto covers = [](const Finding& a, const Finding& b) {
    return a.kind == b.kind &&
           std::ranges::all_of(b.libraries, [&](const Library& one) { return contains(a.libraries, one); });
  };
  auto& known = arm.details.findings;
  if (std::ranges::any_of(known, [&](const Finding& old) { return covers(old, finding); })) return false;
  std::erase_if(known, [&](const Finding& old) { return covers(finding, old); });
  known.push_back(finding);
  return true;
}

}  // namespace

void Examiner::forget_if_replaced(const std::vector<Strings>& mapped) {
  for (const auto& paths : mapped) {
    for (const auto& path : paths) {
      const std::string identity = os::identity_of(path);
      const auto known = identities_.try_emplace(path, identity).first;
      if (known->second == identity || !os::is_file(path)) continue;
      known->second = identity;
      catalogue_ = {};
      seen_.clear();
    }
  }
}

Examination Examiner::examine(const TrialRecord& trial, int driver_cuda) {
  forget_if_replaced(trial.mapped);
  Examination found;
  const auto is_new = [&](Strings key) { return seen_.emplace(trial.request.arm, std::move(key)).second; };
  const std::string refused = refused_library(trial.ending);
  for (const auto& mapped : trial.mapped) {
    Strings key = mapped;
    key.push_back(refused);
    if (!is_new(std::move(key))) continue;
    std::ranges::move(catalogue_.identify(mapped), std::back_inserter(found.libraries));
    Strings wanted = mapped;
    if (!refused.empty() && !contains(mapped, refused)) wanted.push_back(refused);
    std::ranges::move(find_conflicts(wanted, driver_cuda, catalogue_), std::back_inserter(found.findings));
  }
  for (const Ending* ending : endings_in(trial.ending)) {
    if (culprit_of(*ending) == nullptr || !is_new({"stack", ending->signature})) continue;
    std::ranges::move(find_stack_conflicts(ending->processes.front(), trial.mapped, catalogue_),
                      std::back_inserter(found.findings));
  }
  return found;
}

bool add_to_arm(const Examination& examination, const TrialRecord& trial, Arm& arm) {
  bool changed = trial.ending.ranks && !std::exchange(arm.details.has_ranks, true);
  for (const auto& library : examination.libraries) changed |= add_library(library, arm);
  for (const auto& finding : examination.findings) changed |= add_finding(finding, arm);
  for (const auto& note : trial.notes) changed |= add_once(note, arm.details.notes);
  for (const auto& refusal : trial.refusals) {
    auto& known = arm.details.refusals;
    if (known.size() >= most_refusals || contains(known, refusal)) continue;
    known.push_back(refusal);
    changed = true;
  }
  return changed;
}

}  // namespace crashrate
