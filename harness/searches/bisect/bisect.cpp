#include "searches/bisect/bisect.h"

#include <ranges>
#include <set>

#include "os/deadline.h"
#include "searches/bisect/bisect_policy.h"
#include "searches/bisect/coverage.h"
#include "searches/bisect/disk_budget.h"
#include "searches/bisect/version_counts.h"
#include "searches/untraced.h"

namespace crashrate {
namespace {

const KnownSearch<BisectVersions> known_versions;

class MeanTime {
 public:
  void add(Seconds time, std::int64_t count) {
    time_ += time;
    count_ += count;
  }
  [[nodiscard]] Seconds mean() const { return time_ / std::max<std::int64_t>(1, count_); }

 private:
  Seconds time_{1e-6};
  std::int64_t count_ = 0;
};

/// Does for the policy all that touches the store or the disk: it installs, and checks libraries.
class Bisector {
 public:
  Bisector(Campaign& campaign, BisectVersions& search)
      : campaign_(campaign),
        search_(search),
        plan_(search.plan),
        result_(search.answer),
        rows_(result_.versions),
        disk_(campaign, plan_.bisect.disk_budget),
        policy_(plan_, 1 - campaign.run().confidence, result_) {}

  void run() {
    if (plan_.git) follow(plan_.git->main_line());
    recall();
    find_changes();
  }

  void wind_up() {
    disk_.trim();
    result_.warnings = bisection_warnings(campaign_.has_begun() ? campaign_.stored_run() : campaign_.run(),
                                          result_, policy_.counts(), policy_.target(), plan_.bisect.confirm);
    if (const std::string doubt =
            plan_.git && !result_.changes.empty() ? other_code_in(campaign_.run(), *plan_.git) : "";
        !doubt.empty())
      add_to(result_.warnings, "A change in some of the code would be missed, since {}.", doubt);
    if (!unclear_merge_.empty())
      add_to(
          result_.warnings,
          "The branch that {} merged showed no one change of its own, so the cause may lie anywhere in it.",
          unclear_merge_);
    for (const auto& row : rows_) {
      if (row.arm >= 0 && arm_at(row.arm).stop != Stop::skipped) campaign_.stop_arm(row.arm, Stop::adaptive);
    }
  }

 private:
  [[nodiscard]] const Arm& arm_at(int arm) const { return campaign_.run().arms.at(arm); }

  int arm_of(int version) {
    if (rows_[version].arm < 0) rows_[version].arm = campaign_.place_for(plan_.case_at(version));
    return rows_[version].arm;
  }

  /// Takes in what the user knows, and the trials of this run from before it was interrupted.
  void recall() {
    for (int version = 0; version < std::ssize(rows_); ++version) {
      const std::string& name = rows_[version].name;
      for (const auto& known : plan_.bisect.known) {
        if (known.version == name) policy_.add_known(version, known);
      }
      if (!contains(campaign_.run().arms, name, [](const Arm& arm) { return arm.spec.variant; })) continue;
      const std::int64_t replayed = campaign_.replay(arm_of(version), policy_);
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
    const bool is_new = !campaign_.is_prepared(arm);
    const os::Stopwatch building;
    disk_.prepare(arm, spared);
    if (is_new) builds_.add(building.elapsed(), 1);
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

  void run_trials(int version) {
    const os::Stopwatch clock;
    const std::int64_t before = trials_in(campaign_.run());
    campaign_.drive(policy_, arm_at(rows_[version].arm).conditions.options.jobs);
    trials_.add(clock.elapsed(), trials_in(campaign_.run()) - before);
    if (plan_.git || plan_.cases.front().software.needs)
      policy_.set_cost_of_new(builds_.mean() / trials_.mean());
  }

  /// If the answer could be a merge, half of the doubt that is still allowed is kept for the search within
  /// it.
  void follow(const std::vector<int>& line) {
    const auto is_merge = [&](int commit) { return plan_.git->commits[commit].parents.size() > 1; };
    const bool may_go_deeper =
        std::any_of(line.begin() + 1, line.end() - (result_.merges.empty() ? 0 : 1), is_merge);
    const double doubt =
        std::max(1e-6, 1 - (plan_.bisect.gamma / (result_.merges.empty() ? 1 : result_.posterior)));
    line_ = line;
    policy_.follow_line(line, 1 - (may_go_deeper ? doubt / 2 : doubt));
  }

  /// Where the one change came with a merge, this finds it among the commits that were merged.
  void look_into_merges(stats::VersionSearch::Finding& finding) {
    if (!plan_.git || finding.edges.size() != 1) return;
    const Edge outer = finding.edges.front();
    const std::vector<int> outer_line = line_;
    if (!contains(plan_.git->commits[outer.after].parents, outer.before)) return;

    for (const auto& line : plan_.git->merged_lines(outer.after, outer.before)) {
      result_.merges.push_back(outer.after);
      follow(line);
      const auto inner = search();
      const bool is_clear = inner && inner->edges.size() == 1 && inner->edges[0].rises == outer.rises &&
                            !policy_.unconfirmed(inner->edges);
      if (is_clear) result_.posterior *= inner->posterior;
      if (is_clear && inner->edges[0].before != line.end()[-2]) {
        finding = *inner;
        if (finding.edges[0].after != outer.after) look_into_merges(finding);
        return;
      }
      if (!is_clear) unclear_merge_ = rows_[outer.after].short_name();
      result_.merges.pop_back();
      policy_.follow_line(line_ = outer_line, plan_.bisect.gamma);
      policy_.finding();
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
      if (campaign_.is_out_of_time()) throw Inconclusive("the time budget ran out{}", check_under_way());
      if (policy_.is_at_cap())
        throw TooFewTrials("no answer {} in {} trials{}",
                           policy_.edge_to_check()
                               ? "was confirmed"
                               : fmt::format("reached {:.10g}% probability", 100 * plan_.bisect.gamma),
                           trials_in(campaign_.run()), check_under_way());

      const int version = policy_.wanted();
      const int partner = policy_.partner_of(version);
      make_ready(version, partner < 0 ? -1 : rows_[partner].arm);
      if (rows_[version].set_aside.empty()) run_trials(version);
      check_libraries();
      campaign_.save_search(search_.stored());
    }
    return policy_.finding();
  }

  /// For the end of a reason.
  [[nodiscard]] std::string check_under_way() const {
    const auto edge = policy_.edge_to_check();
    if (!edge) return "";
    return fmt::format(", while the step from {} to {}, which looked likeliest, was still being checked",
                       rows_[edge->before].short_name(), rows_[edge->after].short_name());
  }

  void find_changes() {
    using enum BisectVerdict;
    auto finding = search();
    if ((!finding || (finding->any_fault && finding->edges.empty())) &&
        policy_.follow_one_fault(!plan_.cases.front().counting.match.empty()))
      finding = search();
    if (!finding) throw Inconclusive("fewer than two versions could be used");

    result_.posterior = finding->posterior;
    if (const auto edge = policy_.unconfirmed(finding->edges))
      throw Inconclusive("the search pointed at {} to {}, but {} pairs of trials did not confirm it",
                         rows_[edge->before].short_name(), rows_[edge->after].short_name(),
                         policy_.check_of(*edge)->pairing.pairs);
    look_into_merges(*finding);
    auto& changes = result_.changes;
    for (const auto& edge : finding->edges) {
      const BisectVerdict plain = edge.rises ? introduced : fixed;
      changes.push_back({policy_.is_replaced(edge) ? fault_changed : plain, edge.before, edge.after});
      if (const BoundaryCheck* check = policy_.check_of(edge)) {
        Pairing& pairing = changes.back().confirmation.emplace(check->pairing);
        std::tie(pairing.a, pairing.b) = std::tie(rows_[edge.before].arm, rows_[edge.after].arm);
      }
    }
    if (changes.empty()) require_both_ends(campaign_.run(), plan_, result_, finding->any_fault);
    if (!finding->any_fault && !plan_.cap) check_ends_untraced();

    if (changes.empty()) {
      result_.verdict = finding->any_fault ? no_change : no_fault;
    } else if (contains(changes, fault_changed, &Change::kind)) {
      result_.verdict = fault_changed;
    } else {
      result_.verdict = changes.size() == 2 ? window : changes.front().kind;
    }
  }

  void check_ends_untraced() {
    auto used = rows_ | std::views::filter(
                            [](const VersionRow& row) { return row.arm >= 0 && row.set_aside.empty(); });
    if (used.empty()) return;
    for (const int arm : {used.back().arm, used.front().arm}) {
      disk_.prepare(arm);
      require_clean_untraced(campaign_, arm);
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
  std::vector<int> line_;
  std::string unclear_merge_;
  MeanTime builds_;
  MeanTime trials_;
};

}  // namespace

Case BisectPlan::case_at(int version) const {
  if (!git) return cases.at(version);
  Case spec = cases.at(0);
  spec.variant = spec.software.checkout.value().commit = git->commits.at(version).hash;
  return spec;
}

bool BisectVersions::search(Campaign& campaign) {
  campaign.skip_what_does_not_compile();
  answer = {.checks = answer.checks};
  if (plan.git) {
    for (const auto& commit : plan.git->commits)
      answer.versions.push_back(
          {.name = commit.hash, .about = fmt::format("\"{}\" by {}", commit.subject, commit.author)});
  } else {
    for (const auto& spec : plan.cases) answer.versions.push_back({spec.variant});
  }
  Bisector bisector(campaign, *this);
  const bool concluded = conclude(campaign, answer.reason, [&] {
    const std::string problem =
        hold_to_output_of(plan.case_at(plan.git ? plan.git->good : 0), campaign, plan.cases);
    if (!problem.empty()) throw Inconclusive("{}", problem);
    bisector.run();
  });
  bisector.wind_up();
  return concluded;
}

NextStep BisectVersions::next_step(const Run& run) const {
  const std::int64_t more = std::max<std::int64_t>(trials_in(run), 200);
  if (answer.verdict == BisectVerdict::no_fault) return {"to look for a rarer fault", 3 * more};
  return answer.verdict == BisectVerdict::inconclusive ? step_after_obstacle(more) : NextStep{};
}

void BisectVersions::allow_more(const Run& run, std::int64_t trials) {
  const std::int64_t cap = plan.cap.value_or(BisectOptions::usual_cap);
  if (answer.verdict == BisectVerdict::inconclusive) {
    plan.cap = std::max(cap, trials_in(run)) + trials;
  } else {
    plan.bisect.fewest_trials = trials_in(run) + trials;
    // A fault that shows only now still has to be searched for.
    plan.cap = std::max(cap, plan.bisect.fewest_trials + (plan.cap ? 0 : cap));
  }
}

InstallTerms terms_for(const BisectOptions& options) {
  return {
      .further = fmt::format(
          "The search builds more like it as it needs them, without asking again, and keeps them within {}.",
          format_size(options.disk_budget))};
}

}  // namespace crashrate
