#include "searches/bisect_environments/bisect_environments.h"

#include "environments/packages.h"
#include "searches/bisect/disk_budget.h"
#include "searches/bisect_environments/minimize.h"
#include "searches/bisect_environments/same_fault.h"

namespace crashrate {
namespace {

/// Tries the good environment with some of its packages as the bad one has them.
class EnvironmentMixer {
 public:
  EnvironmentMixer(Campaign& campaign, const BisectPlan& plan, Reduction& result)
      : campaign_(campaign), cases_(plan.cases), disk_(campaign, plan.bisect.disk_budget), result_(result) {}

  /// The bad environment is arm 0, and the good one arm 1.
  void search(std::optional<std::int64_t> cap) {
    SameFault fault(campaign_, cases_.at(1), cap);
    result_.bug = fault.fault().bug();
    result_.signature = fault.fault().signature;
    result_.passes = fault.passes();
    if (const Shows good = fault.test(cases_.at(0)); good != Shows::no_fault) {
      throw Inconclusive("the good environment {}",
                         good == Shows::fault ? "shows the fault too" : "could not run the target");
    }
    bad_ = with_addresses(campaign_.run().arms[0].conditions);
    good_ = with_addresses(campaign_.run().arms[1].conditions);
    for (const auto& difference : differences(good_, bad_)) result_.items.push_back(difference.name);
    if (result_.items.empty())
      throw Inconclusive("the two environments have the same packages, so the cause is something else");

    const Words faulting = first_faulting_set(fault);
    result_.minimal = faulting;

    const Minimum minimum = minimize(static_cast<int>(faulting.size()), [&](const Selection& selection) {
      const Shows shows = selection.empty() ? Shows::no_fault : test(fault, items_at(faulting, selection));
      if (shows == Shows::fault) result_.minimal = items_at(faulting, selection);
      return shows;
    });
    result_.unproven = items_at(faulting, minimum.unproven);
    result_.conclusive = true;
  }

 private:
  /// Most mixes of many packages do not work at all, so those on the fault's stack are tried first.
  Words first_faulting_set(SameFault& fault) {
    const Words suspects = packages_on_stack();
    std::vector<Words> candidates;
    for (const auto& suspect : suspects) candidates.push_back({suspect});
    candidates.insert(candidates.end(), {suspects, result_.items});
    for (const auto& names : candidates) {
      if (!names.empty() && test(fault, names) == Shows::fault) return names;
    }
    throw Inconclusive(
        "a copy with all of the bad environment's packages did not show the fault, so it could not be "
        "rebuilt or the cause is not a package");
  }

  Words packages_on_stack() {
    const Arm bad = campaign_.store().load_run(campaign_.stored()).arms.at(0);
    const Thread* culprit = bad.groups.empty() ? nullptr : culprit_of(bad.groups.front().ending);
    Words names;
    for (const auto& frame : culprit == nullptr ? std::vector<Frame>{} : culprit->frames) {
      const auto library = std::ranges::find(bad.conditions.libraries, frame.path, &Library::path);
      if (library == bad.conditions.libraries.end() || !library->package) continue;
      const std::string owner = normal_name(library->package->name);
      const auto item = std::ranges::find(result_.items, owner, normal_name);
      if (item != result_.items.end() && std::ranges::count(names, *item) == 0) names.push_back(*item);
    }
    return names;
  }

  Shows test(SameFault& fault, const Words& names) {
    if (const auto known = tried_.find(names); known != tried_.end()) return known->second;
    const auto is_changed = [&](const Package& package) {
      return std::ranges::count(names, package.name) > 0;
    };
    std::vector<Package> mix;
    std::ranges::remove_copy_if(good_, std::back_inserter(mix), is_changed);
    std::ranges::copy_if(bad_, std::back_inserter(mix), is_changed);

    Case spec = cases_.at(0);
    spec.software.environment.clear();
    spec.software.python.clear();
    spec.software.recipe = recipe_for(
        mix, concat({campaign_.run().arms[0].details.indexes, campaign_.run().arms[1].details.indexes}));
    spec.variant = names.size() > 3
                       ? fmt::format("good with {} of bad", counted(std::ssize(names), "package"))
                       : fmt::format("good with bad's {}", join(names, ", "));
    const int arm = campaign_.place_for(fault.looking_for_it(spec));
    disk_.prepare(arm);
    const Shows shows = fault.test(arm);
    disk_.discard(arm);
    return tried_[names] = shows;
  }

  Campaign& campaign_;
  const std::vector<Case>& cases_;
  DiskBudget disk_;
  Reduction& result_;
  std::vector<Package> good_;
  std::vector<Package> bad_;
  std::map<Words, Shows> tried_;
};

std::vector<Difference> guilty_differences(const Run& run, const Reduction& reduction) {
  if (!reduction.conclusive) return {};
  auto all = differences(run.arms.at(1).conditions.packages, run.arms.at(0).conditions.packages);
  std::erase_if(all,
                [&](const Difference& one) { return std::ranges::count(reduction.minimal, one.name) == 0; });
  return all;
}

}  // namespace

bool BisectEnvironments::search(Campaign& campaign) {
  campaign.skip_what_does_not_compile();
  answer = {};
  return conclude(campaign, answer.reason,
                  [&] { EnvironmentMixer(campaign, plan, answer).search(plan.cap); });
}

Words BisectEnvironments::summary(const Run& run) const {
  if (!answer.conclusive) return {inconclusive_sentence(answer)};
  Words changes;
  for (const auto& [name, before, after] : guilty_differences(run, answer))
    add_to(changes, "{} from {} to {}", name, before.empty() ? "none" : before,
           after.empty() ? "none" : after);
  Words sentences{fmt::format("Of {} that differ, the good environment gets the fault by changing {}.",
                              counted(std::ssize(answer.items), "package"), join(changes, "; "))};
  if (!answer.unproven.empty())
    add_to(sentences, "The rest did not work without {}, which may be needed only for that.",
           join(answer.unproven, ", "));
  return concat(
      {sentences, {fmt::format("An environment was called clean after {} passes.", answer.passes)}});
}

Json BisectEnvironments::fields(const Run& run) const {
  Json json{{"trials", trials_in(run)}, {"changes", Json::array()}, {"versions", arms_as_versions(run)}};
  if (const auto guilty = guilty_differences(run, answer); !guilty.empty()) {
    json["changes"].push_back({{"kind", "introduced"},
                               {"before", "good"},
                               {"after", "bad"},
                               {"posterior", nullptr},
                               {"packages", differences_json(guilty)}});
  }
  json.update(reduction_json(answer));
  return json;
}

}  // namespace crashrate
