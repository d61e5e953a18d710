#include "searches/bisect/bisect.h"

#include <set>

#include "searches/bisect/bisect_policy.h"
#include "searches/bisect/disk_budget.h"
#include "searches/bisect/version_counts.h"

namespace crashrate {
namespace {

/// Does for the policy all that touches the store or the disk: it installs, checks libraries and confirms.
class Bisector {
 public:
  Bisector(Campaign& campaign, BisectVersions& search)
      : campaign_(campaign),
        search_(search),
        plan_(search.plan),
        result_(search.answer),
        rows_(result_.versions),
        disk_(campaign, plan_.bisect.disk_budget),
        policy_(rows_, plan_.bisect.gamma, plan_.cap.value_or(5000)) {}

  /// `before` is the answer as it was when the run was interrupted.
  bool run(const Bisection& before) {
    const bool finished = conclude(campaign_, result_.reason, [&] {
      recall(before);
      find_changes();
    });
    result_.warnings = bisection_warnings(campaign_.run(), result_, policy_.counts(), policy_.target(),
                                          plan_.bisect.confirm);
    for (const auto& row : rows_) {
      if (row.arm >= 0 && arm_at(row.arm).stop != Stop::skipped) campaign_.stop_arm(row.arm, Stop::adaptive);
    }
    return finished;
  }

 private:
  [[nodiscard]] const Arm& arm_at(int arm) const { return campaign_.run().arms.at(arm); }

  int arm_of(int version) {
    if (rows_[version].arm < 0) rows_[version].arm = campaign_.place_for(plan_.cases[version]);
    return rows_[version].arm;
  }

  /// Takes in what the user knows, and the trials of this run from before it was interrupted.
  void recall(const Bisection& before) {
    for (int version = 0; version < std::ssize(rows_); ++version) {
      const std::string& name = rows_[version].name;
      for (const auto& known : plan_.bisect.known) {
        if (known.version == name) policy_.add_known(version, known);
      }
      if (std::ranges::count(campaign_.run().arms, name, [](const Arm& arm) { return arm.spec.variant; }) ==
          0)
        continue;
      const auto searched = before.versions.empty() ? std::nullopt : before.versions.at(version).searched;
      const std::int64_t replayed = campaign_.replay(arm_of(version), policy_, searched);
      policy_.add_started(replayed);
      if (replayed > 0) reuse_stored_trials(version);
    }
    check_libraries();
  }

  void reuse_stored_trials(int version) {
    if (!plan_.bisect.reuse || !reused_.insert(version).second) return;
    campaign_.visit_earlier_trials(arm_of(version),
                                   [&](const Observation& trial) { policy_.add_stored(version, trial); });
  }

  void make_ready(int version, int spared = -1) {
    const int arm = arm_of(version);
    disk_.prepare(arm, spared);
    if (campaign_.is_prepared(arm)) {
      reuse_stored_trials(version);
    } else {
      policy_.set_aside(version, arm_at(arm).reason);
      disk_.discard(arm);
    }
    for (int other = 0; const auto& row : rows_) {
      const bool ready = row.arm >= 0 && campaign_.is_prepared(row.arm);
      policy_.set_ready(other++, ready, ready && !arm_at(row.arm).details.own_libraries.empty());
    }
  }

  /// Sets aside each version whose trials ran on other libraries than its own.
  void check_libraries() {
    for (int version = 0; version < std::ssize(rows_); ++version) {
      VersionRow& row = rows_[version];
      if (row.confirmed || row.trials <= row.earlier) continue;
      const Arm& arm = arm_at(row.arm);
      if (arm.details.own_libraries.empty() || arm.conditions.libraries.empty()) continue;
      const std::string problem = mapping_problem(arm.details.own_libraries, arm.conditions.libraries);
      row.confirmed = problem.empty();
      policy_.set_aside(version, problem);
    }
  }

  std::optional<stats::VersionSearch::Finding> search() {
    // A fault in the repro itself would otherwise have every version installed in vain.
    constexpr int most_failures_without_a_trial = 8;
    while (!policy_.is_over()) {
      const auto unusable =
          std::ranges::count_if(rows_, [](const VersionRow& row) { return !row.set_aside.empty(); });
      const bool any_trial = std::ranges::any_of(
          rows_, [](const VersionRow& row) { return row.set_aside.empty() && row.trials > row.earlier; });
      if (unusable >= most_failures_without_a_trial && !any_trial)
        throw Inconclusive("none of the first {} versions that were tried could be used", unusable);
      if (policy_.is_at_cap())
        throw Inconclusive("no answer reached {:.10g}% probability in {} trials; -n allows more",
                           100 * plan_.bisect.gamma, trials_in(campaign_.run()));
      if (campaign_.is_out_of_time()) throw Inconclusive("the time budget ran out");

      const int version = policy_.wanted();
      make_ready(version);
      if (rows_[version].set_aside.empty())
        campaign_.drive(policy_, arm_at(rows_[version].arm).conditions.options.jobs);
      check_libraries();
    }
    return policy_.finding();
  }

  void find_changes() {
    using enum BisectVerdict;
    auto finding = search();
    if ((!finding || (finding->any_fault && finding->edges.empty())) &&
        policy_.follow_one_fault(!plan_.cases.front().counting.match.empty()))
      finding = search();
    if (!finding) throw Inconclusive("fewer than two versions could be used");

    result_.posterior = finding->posterior;
    auto& changes = result_.changes;
    for (const auto& edge : finding->edges) {
      const BisectVerdict plain = edge.rises ? introduced : fixed;
      changes.push_back({policy_.is_replaced(edge) ? fault_changed : plain, edge.before, edge.after});
    }
    for (auto& row : rows_) row.searched = row.arm < 0 ? 0 : arm_at(row.arm).tally.finished();
    campaign_.save_search(search_.stored());
    for (std::size_t index = 0; plan_.bisect.confirm && index < changes.size(); ++index)
      confirm(finding->edges[index], changes[index]);

    if (changes.empty()) {
      result_.verdict = finding->any_fault ? no_change : no_fault;
    } else if (std::ranges::count(changes, fault_changed, &Change::kind) > 0) {
      result_.verdict = fault_changed;
    } else {
      result_.verdict = changes.size() == 2 ? window : changes.front().kind;
    }
  }

  /// Runs fresh trials in pairs, so that neither drift nor streaks can favour one side.
  void confirm(const BisectPolicy::Edge& edge, Change& change) {
    make_ready(edge.before);
    make_ready(edge.after, arm_of(edge.before));
    Pairing pairing{arm_of(edge.before), arm_of(edge.after)};
    if (!campaign_.is_prepared(pairing.a) || !campaign_.is_prepared(pairing.b))
      throw Inconclusive("the boundary's versions could not be made ready to confirm it");
    PairedPolicy pairs({&pairing}, 1 - campaign_.run().confidence, PairedPolicy::usual_cap,
                       plan_.cases.front().schedule.seed.value_or(0),
                       [this](const Observation& trial) { return policy_.target().judge(trial); });
    campaign_.drive(pairs, arm_at(pairing.a).conditions.options.jobs);
    change.confirmation = pairing;
    if (pairing.verdict != (edge.rises ? CompareVerdict::b_worse : CompareVerdict::a_worse)) {
      throw Inconclusive("the search pointed at {} to {}, but {} pairs of trials did not confirm it",
                         rows_[edge.before].name, rows_[edge.after].name, pairing.pairs);
    }
  }

  Campaign& campaign_;
  const Search& search_;
  const BisectPlan& plan_;
  Bisection& result_;
  std::vector<VersionRow>& rows_;
  DiskBudget disk_;
  BisectPolicy policy_;
  std::set<int> reused_;
};

}  // namespace

bool BisectVersions::search(Campaign& campaign) {
  campaign.skip_what_does_not_compile();
  const Bisection before = std::exchange(answer, {});
  for (const auto& spec : plan.cases) answer.versions.push_back({spec.variant});
  return Bisector(campaign, *this).run(before);
}

InstallTerms terms_for(const BisectOptions& options) {
  return {
      .further = fmt::format(
          "The search builds more like it as it needs them, without asking again, and keeps them within {}.",
          format_size(options.disk_budget))};
}

}  // namespace crashrate
