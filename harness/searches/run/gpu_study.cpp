#include "searches/run/gpu_study.h"

#include <fmt/ranges.h>

#include <cmath>

#include "explain/bug.h"
#include "explain/stream_races.h"
#include "model/provocation.h"
#include "report/phrases.h"
#include "runtime/launch_ring.h"

namespace crashrate {
namespace {

std::string listed(const Sites& sites) {
  return fmt::format("{:x}", fmt::join(sites, ","));
}

Sites sites_of(const auto& groups) {
  Sites all;
  for (const auto& group : groups) all.insert(group.sites.begin(), group.sites.end());
  return all;
}

class Study {
 public:
  Study(Campaign& campaign, int arm, const Arm& stored, const Group& fault)
      : campaign_(campaign), arm_(arm), fault_(fault), launch_(campaign.launch_of(arm)) {
    launch_.keeping = {};
    launch_.options.timeout *= 10;
    launch_.traces_gpu = true;
    // Enough that the fault would show in nine of ten such rows of reruns.
    const double rate = static_cast<double>(fault.bug_count) / static_cast<double>(stored.tally.trials());
    tries_ = rate >= 0.9 ? 1 : static_cast<int>(std::min(10.0, std::ceil(std::log(0.1) / std::log1p(-rate))));
  }

  std::optional<GpuMistake> find_race() {
    rerun({});
    auto races = find_races(traces_);
    if (races.empty()) return std::nullopt;
    const Sites kept_in_order = sites_of(races);
    if (shows({{STUDY_VARIABLE, listed(kept_in_order)}})) return std::nullopt;
    // That rerun tells the kernels that write from those that read. But its host was never early.
    std::erase_if(races, [](const Race& race) { return race.mistake.kind != MistakeKind::pinned_memory; });
    std::ranges::copy_if(find_races(traces_), std::back_inserter(races), is_certain);
    constexpr std::size_t most_tried = 4;
    for (const Race& race : std::span(races).first(std::min(races.size(), most_tried))) {
      if (std::ranges::includes(race.sites, kept_in_order) || !shows({{STUDY_VARIABLE, listed(race.sites)}}))
        return with_others(race, races);
    }
    return std::nullopt;
  }

  std::optional<GpuMistake> find_unwritten_memory() {
    rerun({});
    const auto traces = traces_;
    const auto lines = allocating_lines(traces);
    std::span suspects = lines;
    bool was_seen = false;
    while (suspects.size() > 1) {
      const auto half = suspects.last(suspects.size() / 2);
      was_seen = shows({{POISONED_VARIABLE, listed(sites_of(half))}});
      suspects = was_seen ? half : suspects.first(suspects.size() - half.size());
    }
    if (suspects.empty()) return std::nullopt;
    const std::string poisoned = listed(suspects.front().sites);
    if (!was_seen && !shows({{POISONED_VARIABLE, poisoned}})) return std::nullopt;

    // Zeros help if they come before the read, so the reader is the last before which they do.
    const auto users = users_of(suspects.front().sites, traces);
    const auto too_late = std::ranges::partition_point(users, [&](const SiteGroup& user) {
      return !shows({{POISONED_VARIABLE, poisoned}, {WIPING_VARIABLE, listed(user.sites)}});
    });
    GpuMistake mistake{MistakeKind::unwritten_memory, suspects.front().side};
    if (too_late != users.begin()) mistake.second = std::prev(too_late)->side;
    return mistake.second || !shows({{POISONED_VARIABLE, ""}}) ? std::optional(mistake) : std::nullopt;
  }

 private:
  static GpuMistake with_others(const Race& race, const std::vector<Race>& all) {
    GpuMistake mistake = race.mistake;
    mistake.others = std::ssize(all) - 1;
    return mistake;
  }

  /// Returns whether it showed the fault. Throws Inconclusive unless it did that, or passed.
  bool rerun(const Variables& variables) {
    constexpr std::size_t longest_variable = 120'000;
    if (campaign_.is_out_of_time()) throw Inconclusive("the time budget ran out");
    Launch launch = launch_;
    launch.environment[STUDY_VARIABLE] = "";
    for (const auto& [name, value] : variables) {
      if (value.size() > longest_variable)
        throw Inconclusive("the program calls the GPU from too many places");
      launch.environment[name] = value;
    }
    TrialRecord trial = campaign_.run_aside(arm_, fault_.first_trial, launch);
    traces_ = std::move(trial.gpu_traces);
    const Ending& ending = trial.ending;
    if (ending.outcome != Outcome::passed && !may_be_same_bug(ending.bug, fault_.ending.bug))
      throw Inconclusive("it {}", describe(ending, {}));
    return ending.outcome != Outcome::passed;
  }

  bool shows(const Variables& variables) {
    for (int round = 0; round < tries_; ++round) {
      if (rerun(variables)) return true;
    }
    return false;
  }

  Campaign& campaign_;
  int arm_;
  const Group& fault_;
  Launch launch_;
  int tries_ = 1;
  std::vector<GpuTrace> traces_;  ///< Of the last rerun.
};

}  // namespace

Diagnosis study_on_gpu(Campaign& campaign, int arm, const Arm& stored, const Group& fault) {
  const Strings levers = Provocation::parse(stored.spec.options.provoke).levers;
  Diagnosis diagnosis{.method = "a trace of its work on the GPU"};
  Study study(campaign, arm, stored, fault);
  try {
    if (contains(levers, late_stream)) diagnosis.mistake = study.find_race();
    if (contains(levers, gpu_poison) && !diagnosis.mistake) diagnosis.mistake = study.find_unwritten_memory();
  } catch (const Inconclusive& obstacle) {
    diagnosis.obstacle = obstacle.what();
  }
  diagnosis.faulted_again = diagnosis.mistake.has_value();
  return diagnosis;
}

}  // namespace crashrate
