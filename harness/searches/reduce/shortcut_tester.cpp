#include "searches/reduce/shortcut_tester.h"

#include "explain/cause.h"
#include "os/landlock.h"
#include "os/machine.h"

namespace crashrate {
namespace {

/// Where a fault comes sooner than this, trying a shortcut takes about as long as it could save.
constexpr Seconds slow_enough(0.25);

/// Each kind of check with ordinary trials takes about one part in this many of a search's time.
constexpr int parts_for_one_check = 10;

Seconds time_for_a_fault(const Seen& seen) {
  return seen.time / std::max<std::int64_t>(1, seen.faults.k);
}

/// 0 unless more trials fit at once than the case has, and nothing that one does can reach another.
int jobs_for_width(Case spec, const Footprint& footprint, const World& world) {
  if (spec.work.has_given_jobs || spec.options.jobs != 1 || footprint.memory == 0 || !spec.fence.is_up ||
      spec.fence.allows_network || !spec.fence.writable.empty())
    return 0;
  spec.options.jobs = automatic_jobs;
  spec.schedule.spread = false;
  const auto jobs = std::min<std::int64_t>(world.prepare(spec).conditions.options.jobs,
                                           os::free_memory() / 2 / footprint.memory);
  return jobs > 1 ? static_cast<int>(jobs) : 0;
}

/// What damage to the heap hits depends on where each block lies, and so on all that was done before.
bool depends_on_imports(const Arm& arm, const Group& fault) {
  const auto imports_package = [](const CodePlace& place) {
    return place.function == "<module>" && contains(place.file, "-packages/") &&
           !place.file.ends_with("/__main__.py");
  };
  const auto cause = cause_of(arm, fault);
  const auto& processes = fault.ending.processes;
  return (cause && cause->kind == CauseKind::heap_corruption) ||
         (!processes.empty() &&
          std::ranges::any_of(processes.front().python, [&](const PythonThread& thread) {
            return std::ranges::any_of(thread.frames, imports_package);
          }));
}

/// A lever, and each check of results, is set up as the process starts.
bool may_start_warm(const Arm& original, const Footprint& footprint) {
  const Case& spec = original.spec;
  const bool has_fence =
      !spec.fence.is_up || (os::has_landlock() && spec.fence.kind != FenceKind::namespaces);
  return has_fence && !footprint.modules.empty() && spec.options.provoke.empty() &&
         spec.options.check_output.empty() && !spec.options.check_nan &&
         std::ranges::none_of(original.groups, std::bind_front(depends_on_imports, std::cref(original)));
}

}  // namespace

std::vector<Shortcut> ShortcutTester::shortcuts(const Case& given, const World& world) const {
  const Arm original = plain_.stored_original();
  // Faults on the device are run one at a time.
  if (time_for_a_fault(usual()) < slow_enough || original.conditions.slurm ||
      original.tally.of(Outcome::gpu_fault) > 0)
    return {};
  const Footprint footprint = plain_.footprint();
  // Provoked work stops at its first fault on the device, which must then be the only one.
  const bool may_provoke_gpu = !given.options.provoke.empty() && original.conditions.gpus > 0;
  const int width = may_provoke_gpu ? 0 : jobs_for_width(given, footprint, world);
  std::vector<Shortcut> ways;
  if (may_start_warm(original, footprint)) ways = {{true, width}};
  if (!ways.empty() && width > 0) ways.push_back({true});
  if (width > 0) ways.push_back({false, width});
  return ways;
}

/// Empty if it has earned its place.
std::string ShortcutTester::obstacle_to(CampaignTester& quick, const std::string& candidate) const {
  const Seen plain = candidate == original_ ? usual() : usual() + plain_.seen(candidate);
  // At the same rate, each of these is missed about once in twenty times.
  const double rate = cautious_rate(plain.faults);
  const Quota first{std::llround(3 / rate), 1, 2};
  const Quota enough{std::llround(8 / rate), 4, 2};
  quick.run({candidate}, first);
  if (quick.seen(candidate).meets(first)) quick.run({candidate}, enough);
  const Seen seen = quick.seen(candidate);
  if (seen.failures > 0 && plain.failures == 0) return quick.failure_of(candidate);
  if (!seen.meets(enough) || stats::rates_differ(seen.faults, plain.faults, 0.95))
    return fmt::format("the bug showed in {} of {}, against {} of {}", seen.faults.k,
                       counted(seen.faults.n, "trial"), plain.faults.k, plain.faults.n);
  return seen.time / seen.faults.n < 0.8 * plain.time / plain.faults.n ? "" : "they saved no time";
}

void ShortcutTester::try_shortcuts(const std::string& candidate, const Case& given, const World& world) {
  borne_out_.insert(candidate);
  bool can_start_warm = true;
  for (const Shortcut way : shortcuts(given, world)) {
    if (way.is_warm && !can_start_warm) continue;
    quick_ = std::make_unique<CampaignTester>(plain_, way);
    const std::string obstacle = obstacle_to(*quick_, candidate);
    if (way.is_warm) use_.why_not_warm = obstacle;
    if (obstacle.empty()) {
      use_.way = way;
      is_warm_ = way.is_warm;
      return;
    }
    can_start_warm = quick_->seen(candidate).failures < quick_->seen(candidate).faults.n;
    vain_trials_ += std::exchange(quick_, nullptr)->trials_apart();
  }
}

bool ShortcutTester::leave_warm_starts() {
  if (!is_warm_) return false;
  leave_shortcut();
  if (use_.way.jobs > 0) quick_ = std::make_unique<CampaignTester>(plain_, Shortcut{.jobs = use_.way.jobs});
  return true;
}

void ShortcutTester::leave_shortcut() {
  if (quick_) use_.trials += std::exchange(quick_, nullptr)->trials_apart();
  is_warm_ = false;
  checked_at_ = sampled_at_ = {};
}

void ShortcutTester::run(const Strings& candidates, const Quota& quota) {
  if (!quick_ || candidates == Strings{original_}) {
    plain_.run(candidates, quota);
    return;
  }
  quick_->run(candidates, quota);
  for (const auto& candidate : candidates) {
    if (quick_->seen(candidate).faults.k > 0) guesses_.insert(candidate);
  }
  const auto has_passed = [&](const std::string& candidate) {
    const Seen seen = quick_->seen(candidate);
    return seen.faults.n > 0 && seen.faults.k == 0 && seen.failures == 0;
  };
  const auto passed = std::ranges::find_if(candidates, has_passed);
  if (passed != candidates.end() && is_long_since(sampled_at_)) sample(*passed);
}

/// A shortcut that hides the fault in some candidates keeps a search from ever getting far.
void ShortcutTester::sample(const std::string& clean) {
  sampled_at_ = quick_->time_taken();
  const Quota quota{std::llround(1 / cautious_rate(usual().faults))};
  plain_.run({clean}, quota);
  if (!plain_.seen(clean).meets(quota)) return;
  // A quick test of a rare fault can miss it by chance.
  const Quota thorough = near_rate(cautious_rate(usual().faults), 1);
  quick_->run({clean}, thorough);
  if (quick_->seen(clean).meets(thorough)) return;
  use_.has_misled = true;
  leave_shortcut();
}

Seen ShortcutTester::seen(const std::string& candidate) const {
  return (quick_ && candidate != original_ ? *quick_ : plain_).seen(candidate);
}

bool ShortcutTester::is_guess(const std::string& candidate) const {
  return guesses_.contains(candidate) && !borne_out_.contains(candidate);
}

bool ShortcutTester::is_borne_out(const std::string& candidate) {
  if (!is_guess(candidate)) return true;
  if (quick_) checked_at_ = quick_->time_taken();
  // A bug that never fails to show needs one trial, if that shows it.
  const bool is_certain = usual().faults.k == usual().faults.n;
  if (is_certain) plain_.run({candidate}, {});
  const stats::Count first = plain_.seen(candidate).faults;
  const Quota quota = near_rate(cautious_rate(usual().faults), is_certain && first.k == first.n ? 1 : 2);
  plain_.run({candidate}, quota);
  if (plain_.seen(candidate).meets(quota)) return borne_out_.insert(candidate).second;
  use_.has_misled = true;
  leave_shortcut();
  return false;
}

bool ShortcutTester::is_long_since(Seconds check) const {
  return quick_ && quick_->time_taken() - check > parts_for_one_check * time_for_a_fault(usual());
}

}  // namespace crashrate
