#include "base/pattern.h"
#include "cli/commands.h"
#include "cli/execute_search.h"
#include "cli/output.h"
#include "searches/bisect/bisect.h"
#include "searches/bisect/versions.h"
#include "searches/bisect_environments/bisect_environments.h"

namespace crashrate {
namespace {

Known parse_known(const std::string& text) {
  const auto parts = Pattern("^(.+)=([0-9]+)/([0-9]+)$").search(text);
  if (!parts || parse_count(parts->at(2)) > parse_count(parts->at(3)))
    throw InputError("\"{}\" is not VERSION=FAULTS/TRIALS; write it like 22.12=42/400", text);
  return {parts->at(1), parse_count(parts->at(2)), parse_count(parts->at(3))};
}

class BisectCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    const auto listed = [](Strings& list) {
      return [&list](const Strings& given) { list = split(join(given, ","), ","); };
    };
    flags.values("TARGET", "", "A case, a .cpp or .py file; or a command after --", into(targets_));
    flags.value("--pip", "SPEC", "Search the releases that a requirement allows, such as 'torch>=2.5'",
                into(pip_));
    flags.value("--conda", "SPEC", "The same for a conda package", into(conda_));
    flags.values("--with", "SPEC", "A package to install with every version", into(range_.fixed));
    flags.values("--channel", "NAME", "A conda channel to use (conda-forge)", into(range_.channels));
    flags.toggle("--pre", "Search pre-releases too", into(range_.prereleases));
    flags.values("--dirs", "A,B,C", "Search folders of libraries, or environments, oldest first",
                 listed(folders_));
    flags.values("--values", "A,B,C", "Search values, oldest first; {} in the command stands for each",
                 listed(values_));
    flags.value("--git", "GOOD..BAD", "Search commits, each in a checkout of its own", into(commits_));
    flags.value("--good", "ENV", "With --bad: find the packages that differ and bring the fault",
                into(good_));
    flags.value("--bad", "ENV", "The environment that has the fault", into(bad_));
    flags.values("--known", "V=K/N", "Version V is known to have faulted in K of N trials",
                 [this](const Strings& given) {
                   std::ranges::transform(given, std::back_inserter(bisect_.known), parse_known);
                 });
    flags.toggle("--reuse,--no-reuse{false}",
                 "Count stored trials under the same conditions (for --pip and --conda)",
                 [this](bool on) { reuse_ = on; });
    flags.toggle("--confirm,--no-confirm{false}",
                 "Check each boundary with pairs of trials, as it does by default", into(bisect_.confirm));
    flags.toggle("--no-map-check", "Use a version even if none of its libraries was mapped",
                 into(unchecked_));
    flags.value("--disk-budget", "SIZE", "The most that its environments may take at once (30G)",
                [this](const std::string& text) { bisect_.disk_budget = parse_size(text); });
    case_flags_.declare_for_search(flags, "The most trials in all (5000)");
  }

  ExitCode execute(const Invocation& invocation) override {
    auto targets = one_case(invocation, targets_, case_flags_, "bisect");
    BisectPlan plan{{versions_of(targets.front()), case_flags_.cap()}, bisect_, history_};
    Strings names;
    for (auto& spec : plan.cases) {
      names.push_back(spec.variant);
      if (!unchecked_) continue;
      spec.software.varied_files.clear();
      spec.software.varied_package.clear();
    }
    for (const auto& commit : history_ ? history_->commits : std::vector<Commit>{})
      names.push_back(commit.hash);
    for (auto& known : plan.bisect.known) {
      if (history_)
        known.version = trim(git(history_->repository,
                                 {"rev-parse", "--verify", "--end-of-options", known.version + "^{commit}"}));
      if (!contains(names, known.version))
        throw InputError("--known: {} is not among the versions; {}", known.version,
                         suggest(known.version, names));
    }
    plan.bisect.between_environments = !good_.empty();
    plan.bisect.gamma = invocation.chosen_confidence.value_or(plan.bisect.gamma);
    // A release is the same as last time, but a tag or a folder may have changed.
    plan.bisect.reuse = reuse_.value_or(!pip_.empty() || !conda_.empty());
    const auto execute_as = [&](auto search) {
      search.plan = plan;
      return execute_search(invocation, search, case_flags_.budget());
    };
    return good_.empty() ? execute_as(BisectVersions()) : execute_as(BisectEnvironments());
  }

 private:
  std::vector<Case> versions_of(const Case& base) {
    const std::array chosen{!pip_.empty(),    !conda_.empty(),   !folders_.empty(),
                            !values_.empty(), !commits_.empty(), !good_.empty() || !bad_.empty()};
    if (std::ranges::count(chosen, true) != 1 || good_.empty() != bad_.empty())
      throw InputError(
          "say what to search, with one of --pip, --conda, --dirs, --values, --git, or --good and --bad");
    range_.from_conda = !conda_.empty();
    range_.spec = pip_ + conda_;
    if (!range_.spec.empty()) return cases_for_releases(base, range_);
    if (!range_.fixed.empty()) throw InputError("--with goes with --pip or --conda");
    if (!commits_.empty())
      return cases_for_commits(base, history_.emplace(read_git_range(fs::current_path(), commits_)), say);
    if (!folders_.empty()) return cases_for_folders(base, folders_);
    if (!values_.empty()) return cases_for_values(base, values_);

    std::vector<Case> both;
    for (const auto& [name, path] : {std::pair("good", good_), std::pair("bad", bad_)}) {
      if (!fs::exists(path)) throw InputError("there is no environment {}", path);
      both.emplace_back(base).variant = name;
      setting_named("environment").apply(both.back(), {{path}, fs::current_path()});
    }
    return both;
  }

  Strings targets_;
  std::string pip_;
  std::string conda_;
  PackageRange range_;
  Strings folders_;
  Strings values_;
  std::string commits_;
  std::optional<GitHistory> history_;
  std::string good_;
  std::string bad_;
  std::optional<bool> reuse_;
  bool unchecked_ = false;
  BisectOptions bisect_;
  CaseFlags case_flags_;
};

const Registered<BisectCommand> bisect_command(
    {40, "bisect", "Find the version that brought or fixed a crash, with the probability that it is right",
     takes_command | takes_slurm});

}  // namespace
}  // namespace crashrate
