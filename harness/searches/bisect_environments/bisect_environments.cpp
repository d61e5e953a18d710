#include "searches/bisect_environments/bisect_environments.h"

#include "environments/packages.h"
#include "explain/owner.h"
#include "searches/bisect/disk_budget.h"
#include "searches/reduce/campaign_tester.h"

namespace crashrate {
namespace {

const KnownSearch<BisectEnvironments> known_environments;

/// The arms of the two environments.
constexpr int bad_arm = 0;
constexpr int good_arm = 1;

/// A candidate is the good environment, with the packages that it lists as the bad one has them.
class Mixes final : public ReducibleList {
 public:
  Mixes(const Campaign& campaign, const std::vector<Case>& cases)
      : arms_(campaign.run().arms), cases_(cases) {}

  bool lists_candidates() const override { return true; }

  /// Once both environments have run.
  [[nodiscard]] Strings differing() const {
    Strings names;
    for (const auto& difference : differences(packages_of(good_arm), packages_of(bad_arm)))
      names.push_back(difference.name);
    return names;
  }

  /// Most mixes of many packages do not work at all, so those on the fault's stack are tried first.
  Strings starts(const std::vector<TrialRecord>& faults) override {
    const Strings all = differing();
    const Thread* culprit = culprit_of(faults.at(0).ending);
    Strings suspects;
    for (const auto& frame : culprit == nullptr ? std::vector<Frame>{} : culprit->frames) {
      const auto owner = package_of(frame.path, arms_[bad_arm].conditions);
      const auto item = std::ranges::find(all, owner ? normal_name(owner->name) : "", normal_name);
      if (item != all.end() && !contains(suspects, *item)) suspects.push_back(*item);
    }
    Strings candidates;
    for (const auto& suspect : suspects) candidates.push_back(text_of({suspect}));
    return concat({candidates, {text_of(suspects), text_of(all)}});
  }

  Case case_for(const std::string& candidate) override {
    if (candidate == original()) return cases_.at(1);
    Case spec = cases_.at(0);
    const Strings names = items_of(candidate);
    if (names.empty()) return spec;
    const auto is_changed = [&](const Package& package) { return contains(names, package.name); };
    std::vector<Package> mix;
    std::ranges::remove_copy_if(packages_of(good_arm), std::back_inserter(mix), is_changed);
    std::ranges::copy_if(packages_of(bad_arm), std::back_inserter(mix), is_changed);
    spec.software.environment.clear();
    spec.software.python.clear();
    spec.software.needs =
        requirements_for(mix, concat({arms_[bad_arm].details.indexes, arms_[good_arm].details.indexes}));
    spec.variant = names.size() > 3
                       ? fmt::format("good with {} of bad", counted(std::ssize(names), "package"))
                       : fmt::format("good with bad's {}", join(names, ", "));
    return spec;
  }

 private:
  [[nodiscard]] std::vector<Package> packages_of(int arm) const {
    return with_addresses(arms_.at(arm).conditions);
  }

  const std::vector<Arm>& arms_;
  const std::vector<Case>& cases_;
};

void reduce_differences(Campaign& campaign, const BisectPlan& plan, DiskBudget& installs, Reduction& answer) {
  Mixes mixes(campaign, plan.cases);
  CampaignTester tester(campaign, mixes, plan.cap, &installs);
  tester.name_fault(answer);
  Reducer reducer(mixes, tester, mixes.original(),
                  [&](const std::string& best) { mixes.describe(best, answer); });
  if (const Shows good = reducer.test(""); good != Shows::no_fault)
    throw Inconclusive("the good environment {}",
                       good == Shows::fault ? "shows the fault too" : "could not run the target");
  answer.items = mixes.differing();
  if (answer.items.empty())
    throw Inconclusive("the two environments have the same packages, so the cause is something else");
  if (std::ranges::none_of(mixes.starts(tester.faulting_trials()),
                           std::bind_front(&Reducer::adopt, &reducer)))
    throw Inconclusive(
        "a copy with all of the bad environment's packages did not show the fault, so it could not be "
        "rebuilt or the cause is not a package");
  reducer.minimize();
  if (answer.minimal.empty()) throw Inconclusive("the good environment shows the fault too");
  answer.passes = reducer.passes();
  find_unproven(reducer, answer);
  answer.conclusive = true;
}

std::vector<Difference> guilty_differences(const Run& run, const Reduction& reduction) {
  if (!reduction.conclusive) return {};
  auto all = differences(run.arms.at(good_arm).conditions.packages, run.arms.at(bad_arm).conditions.packages);
  std::erase_if(all, [&](const Difference& one) { return !contains(reduction.minimal, one.name); });
  return all;
}

}  // namespace

bool BisectEnvironments::search(Campaign& campaign) {
  campaign.skip_what_does_not_compile();
  answer = {};
  DiskBudget installs(campaign, plan.bisect.disk_budget);
  const bool has_ended = conclude(campaign, answer.reason, [&] {
    const std::string problem = hold_to_output_of(Case(plan.cases.at(0)), campaign, plan.cases);
    if (!problem.empty()) throw Inconclusive("{}", problem);
    reduce_differences(campaign, plan, installs, answer);
  });
  installs.remove_all();
  return has_ended;
}

Strings BisectEnvironments::summary(const Run& run) const {
  if (!answer.conclusive) return {inconclusive_sentence(answer)};
  Strings changes;
  for (const auto& [name, before, after] : guilty_differences(run, answer))
    add_to(changes, "{} from {} to {}", name, before.empty() ? "none" : before,
           after.empty() ? "none" : after);
  Strings sentences{fmt::format("Of {} that differ, the good environment gets the fault by changing {}.",
                                counted(std::ssize(answer.items), "package"), join(changes, "; "))};
  if (!answer.unproven.empty())
    add_to(sentences, "The rest did not work without {}, which may be needed only for that.",
           join(answer.unproven, ", "));
  return concat(
      {sentences, {fmt::format("An environment was called clean after {} passes.", answer.passes)}});
}

Json BisectEnvironments::fields(const Run& run) const {
  Json json{{"trials", trials_in(run)}, {"changes", Json::array()}, {"versions", arms_as_versions(run)}};
  if (const auto guilty = guilty_differences(run, answer); !guilty.empty())
    json["changes"].push_back({{"kind", "introduced"},
                               {"before", "good"},
                               {"after", "bad"},
                               {"posterior", nullptr},
                               {"packages", differences_json(guilty)}});
  json.update(reduction_json(answer));
  return json;
}

}  // namespace crashrate
