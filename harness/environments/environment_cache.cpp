#include "environments/environment_cache.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "base/pattern.h"
#include "environments/install.h"
#include "environments/requirements.h"
#include "model/serial.h"
#include "os/cache.h"

namespace crashrate {
namespace {

using Mode = os::FileLock::Mode;

/// It is written last, so an environment without it is not complete. Its time is that of the last use.
fs::path marker_of(const fs::path& prefix) {
  return prefix.parent_path() / "complete";
}

/// It lies beside the environment's folder, and outlives it.
fs::path lock_of(const fs::path& prefix) {
  return prefix.parent_path().string() + ".lock";
}

std::string python_in_plan(const Requirements& needs) {
  static const Pattern spec("(^|::|/)python([ =<>~!]+|-)([0-9][^ =-]*)");
  if (!needs.python.empty()) return needs.python;
  if (needs.conda.empty()) return callers_python() + ", as on the PATH";
  const auto found = spec.search(join(needs.conda, "\n"));
  return found ? (found->at(2).find_first_of("<>~!") == std::string::npos ? "" : found->at(2)) + found->at(3)
               : "as conda chooses, if any";
}

}  // namespace

fs::path prefix_for(const Requirements& needs) {
  Requirements content = needs;
  content.remarks.clear();
  content.variables.clear();
  if (content.python.empty() && content.conda.empty()) content.python = callers_python();
  // A stored run names its prefix, so a field that is not set must not change that.
  auto fields = from_text<nlohmann::json>(to_text(content));
  fields.erase("lock");
  if (needs.constraints.empty()) fields.erase("constraints");
  Strings parts{to_text(fields)};
  for (const auto& line : needs.pip) {
    const fs::path path = local_path_in(line);
    if (!path.empty())
      parts.push_back(line.starts_with("-e") ? os::read_or_empty(path / "pyproject.toml")
                                             : os::identity_of_tree(path));
  }
  if (!needs.lock.empty()) parts.insert(parts.end(), {needs.lock, os::read_or_empty(needs.lock)});
  return prefix_named(parts);
}

fs::path prefix_named(const Strings& parts) {
  return os::cache_root() / "environments" / fingerprint(parts, 12) / "prefix";
}

bool is_complete(const fs::path& prefix) {
  return os::is_file(marker_of(prefix));
}

bool is_built(const Requirements& needs) {
  return is_complete(prefix_for(needs));
}

std::string requirements_summary(const Requirements& needs) {
  // Each place that packages come from is shown, however long the list.
  static const Pattern site("[a-z+]+://[^/ ]+");
  Strings options;
  Strings packages;
  std::set<std::string> sites;
  for (const auto& line : needs.pip) {
    (line.starts_with('-') ? options : packages)
        .push_back(one_line(without_password(line.substr(0, line.find(" --hash"))), 120));
    if (const auto found = line.starts_with('-') ? std::nullopt : site.search(without_password(line)))
      sites.insert(found->front());
  }
  Strings archives;
  std::set<std::string> channels(needs.channels.begin(), needs.channels.end());
  for (const auto& spec : needs.conda) {
    const std::string plain = spec.substr(0, spec.find('#'));
    archives.push_back(contains(spec, "::") ? spec : fs::path(plain).filename().string());
    if (contains(spec, "://") && !contains(spec, "::"))
      channels.insert(fs::path(plain).parent_path().parent_path());
  }

  std::string text = fmt::format("  python {}\n", python_in_plan(needs));
  if (!archives.empty())
    text += fmt::format(
        "  from {}: {}\n",
        channels.empty() ? "conda-forge" : without_password(fmt::format("{}", fmt::join(channels, ", "))),
        first_few(archives));
  if (!packages.empty()) text += fmt::format("  by pip: {}\n", first_few(packages));
  if (!sites.empty()) text += fmt::format("  some straight from {}\n", fmt::join(sites, ", "));
  if (!options.empty()) text += fmt::format("  by pip: {}\n", join(options, ", "));
  if (!needs.forced.empty()) text += fmt::format("  by pip, over those: {}\n", first_few(needs.forced));
  constexpr std::size_t most_remarks = 5;
  for (const auto& remark : needs.remarks | std::views::take(most_remarks))
    text += fmt::format("  {}\n", remark);
  if (needs.remarks.size() > most_remarks)
    text += fmt::format("  {} more are like those.\n", needs.remarks.size() - most_remarks);
  return text;
}

HeldEnvironment hold_prefix(const fs::path& prefix, const std::string& title, const Notify& notify,
                            const std::function<void()>& ask, const std::function<void()>& build) {
  os::cache_folder("environments");
  while (true) {
    auto lock = std::make_shared<os::FileLock>(lock_of(prefix));
    lock->take(Mode::shared, [&] { notify("waiting for another crashrate, which is installing " + title); });
    if (is_complete(prefix)) {
      std::error_code ignored;
      fs::last_write_time(marker_of(prefix), fs::file_time_type::clock::now(), ignored);
      return {prefix, lock};
    }
    lock.reset();
    ask();

    // Whoever holds it now is building it or has built it, and the next round waits for them.
    os::FileLock building(lock_of(prefix));
    if (!building.try_take(Mode::exclusive) || is_complete(prefix)) continue;
    os::remove_tree(prefix.parent_path());
    fs::create_directories(prefix.parent_path());
    try {
      build();
      os::write_file(marker_of(prefix), title);
    } catch (...) {
      os::remove_tree(prefix.parent_path());
      throw;
    }
  }
}

HeldEnvironment hold_environment(const Requirements& needs, const std::string& title,
                                 const Dialogue& dialogue) {
  const fs::path prefix = prefix_for(needs);
  InstallSteps steps;
  const auto ask = [&] {
    steps = plan_install(needs, prefix);
    dialogue.ask(fmt::format("{} needs a new environment, which {} would build in {}:\n{}", title,
                             steps.tools, prefix.string(), requirements_summary(needs)));
  };
  return hold_prefix(prefix, title, dialogue.notify, ask, [&] {
    dialogue.notify(fmt::format("installing {} with {}", title, steps.tools));
    run_install(steps, needs, prefix, dialogue.notify);
  });
}

std::vector<CachedEnvironment> cached_environments() {
  std::vector<CachedEnvironment> all;
  for (const auto& folder : os::glob(os::cache_root(), "environments/*")) {
    if (!os::is_folder(folder)) continue;
    const fs::path marker = marker_of(folder / "prefix");
    all.push_back({folder / "prefix", os::read_or_empty(marker), os::size_of_tree(folder),
                   os::modified(os::is_file(marker) ? marker : folder)});
  }
  std::ranges::sort(all, {}, &CachedEnvironment::last_used);
  return all;
}

bool remove_environment(const fs::path& prefix) {
  os::FileLock lock(lock_of(prefix));
  if (!lock.try_take(Mode::exclusive)) return false;
  fs::remove(marker_of(prefix));
  os::remove_tree(prefix.parent_path());
  return true;
}

}  // namespace crashrate
