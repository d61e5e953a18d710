#include "searches/bisect/coverage.h"

#include <ranges>

#include "base/pattern.h"
#include "environments/checkout.h"
#include "os/cache.h"
#include "os/files.h"
#include "report/phrases.h"

namespace crashrate {
namespace {

/// A file that the arm took from the user's checkout, and that is not the same in every commit.
std::string taken_from_user(const Arm& arm, const std::set<std::string>& changed, const Strings& tracked) {
  const Checkout& checkout = arm.spec.software.checkout.value();
  for (const auto& [path, digest] : arm.details.code) {
    if (!os::is_within(path, checkout.repository) || os::is_within(path, os::cache_root()) ||
        !prefix_holding(path).empty())
      continue;
    const std::string name = fs::path(path).lexically_relative(checkout.repository);
    const bool is_code = extension_of(name) == ".py" || os::starts_with_bytes(path, "\177ELF");
    if (!contains(checkout.carried, name) &&
        (changed.contains(name) || (is_code && !contains(tracked, name))))
      return path;
  }
  return "";
}

/// A library of a package that the repository has the source of, and that came from the environment.
std::string taken_from_environment(const Arm& arm) {
  static const Pattern module("-packages/([A-Za-z0-9_]+)[/.]");
  const Checkout& checkout = arm.spec.software.checkout.value();
  for (const auto& [path, digest] : arm.details.code) {
    const std::string name = module.extract(path);
    if (!name.empty() && !os::is_within(path, checkout_folder(checkout).parent_path()) &&
        !os::glob(checkout.repository, "{,src/,python/}" + name + "/__init__.py").empty())
      return path;
  }
  return "";
}

}  // namespace

std::string other_code_in(const Run& run, const GitHistory& history) {
  const auto changed = files_changed_in(history);
  const Strings tracked = paths_from_git(history.repository, {"ls-files", "--recurse-submodules"});
  for (const auto& arm : run.arms) {
    if (const std::string file = taken_from_user(arm, changed, tracked); !file.empty())
      return fmt::format(
          "trials used {} from your own checkout, which is the same for every commit; have the repro find it "
          "by a relative path",
          file);
    if (const std::string file = taken_from_environment(arm); !file.empty())
      return fmt::format(
          "trials used {}, which is installed, and not what each commit has; give a --build that installs "
          "it, such as 'pip install .'",
          file);
  }
  return "";
}

void require_both_ends(const Run& run, const BisectPlan& plan, const Bisection& result, bool any_fault) {
  auto line = result.versions | std::views::filter([](const VersionRow& row) { return !row.off_line; });
  for (const VersionRow* end : {&line.front(), &line.back()}) {
    if (end->set_aside.empty() && end->trials > 0) continue;
    const std::string ending = end->arm < 0 ? "" : other_ending(run.arms.at(end->arm));
    throw Inconclusive("{}, but nothing is known of {}, at one end of the range: {}",
                       any_fault ? "the fault is in every version that could be used"
                                 : "no version that could be used had the fault",
                       end->short_name(), one_line(ending.empty() ? end->set_aside : ending, 300));
  }
  if (!plan.git) return;
  if (const std::string doubt = other_code_in(run, *plan.git); !doubt.empty())
    throw Inconclusive("no change was seen, but {}", doubt);
  const auto changed = files_changed_in(*plan.git);
  const Strings at_good = paths_from_git(
      plan.git->repository, {"ls-tree", "-r", "--name-only", plan.git->commits.at(plan.git->good).hash});
  for (const auto& name : plan.cases.at(0).software.checkout.value().carried) {
    if (changed.contains(name) && contains(at_good, name))
      throw Inconclusive(
          "no change was seen, but {} changed in this range, and every commit ran your copy of it", name);
  }
}

}  // namespace crashrate
