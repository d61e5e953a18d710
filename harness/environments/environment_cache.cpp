#include "environments/environment_cache.h"

#include <fmt/ranges.h>

#include "environments/install.h"
#include "model/serial.h"
#include "os/cache.h"

namespace crashrate {
namespace {

namespace fs = std::filesystem;
using Mode = os::FileLock::Mode;

/// It is written last, so an environment without it is not complete. Its time is that of the last use.
fs::path marker_of(const fs::path& prefix) {
  return prefix.parent_path() / "complete";
}

/// It lies beside the environment's folder, and outlives it.
fs::path lock_of(const fs::path& prefix) {
  return prefix.parent_path().string() + ".lock";
}

std::string listed(const Words& specs) {
  constexpr std::size_t most = 12;
  const auto end = specs.begin() + std::min(specs.size(), most);
  return fmt::format("{}{}", fmt::join(specs.begin(), end, ", "),
                     end == specs.end() ? "" : fmt::format(", and {} more", specs.end() - end));
}

void build(const Recipe& recipe, const fs::path& prefix, const std::string& title, const InstallSteps& steps,
           const Notify& notify) {
  os::remove_tree(prefix.parent_path());
  fs::create_directories(prefix.parent_path());
  try {
    run_install(steps, recipe, prefix, notify);
    os::write_file(marker_of(prefix), title);
  } catch (...) {
    os::remove_tree(prefix.parent_path());
    throw;
  }
}

}  // namespace

fs::path prefix_for(const Recipe& recipe) {
  Recipe content = recipe;
  content.remarks.clear();
  content.variables.clear();
  if (content.python.empty() && content.conda.empty()) content.python = callers_python();
  Words parts{to_text(content)};
  for (const auto& line : recipe.pip) {
    if (const fs::path path = local_path_in(line); !path.empty()) parts.push_back(os::identity_of_tree(path));
  }
  return os::cache_root() / "environments" / fingerprint(parts, 12) / "prefix";
}

bool is_built(const Recipe& recipe) {
  return os::is_file(marker_of(prefix_for(recipe)));
}

std::string recipe_summary(const Recipe& recipe) {
  // Where packages come from is always shown, however long the list.
  Words sources;
  Words packages;
  for (const auto& line : recipe.pip)
    (line.starts_with('-') || contains(line, "://") ? sources : packages).push_back(line);
  Words archives = recipe.conda;
  for (auto& spec : archives) spec.erase(0, spec.rfind('/') + 1);
  std::string text;
  if (!recipe.python.empty()) text += fmt::format("  python {}\n", recipe.python);
  if (!recipe.conda.empty()) {
    text += fmt::format("  from {}: {}\n", recipe.channels.empty() ? "conda-forge" : listed(recipe.channels),
                        listed(archives));
  }
  if (!packages.empty()) text += fmt::format("  by pip: {}\n", listed(packages));
  for (const auto& line : sources) text += fmt::format("  by pip: {}\n", line);
  if (!recipe.forced.empty()) text += fmt::format("  by pip, over those: {}\n", listed(recipe.forced));
  for (const auto& remark : recipe.remarks) text += fmt::format("  {}\n", remark);
  return text;
}

HeldEnvironment hold_environment(const Recipe& recipe, const std::string& title, const Dialogue& dialogue) {
  const fs::path prefix = prefix_for(recipe);
  os::cache_folder("environments");
  const auto waiting = [&] {
    dialogue.notify("waiting for another crashrate, which is installing " + title);
  };
  while (true) {
    auto lock = std::make_shared<os::FileLock>(lock_of(prefix));
    lock->take(Mode::shared, waiting);
    if (os::is_file(marker_of(prefix))) {
      std::error_code ignored;
      fs::last_write_time(marker_of(prefix), fs::file_time_type::clock::now(), ignored);
      return {prefix, lock};
    }
    lock.reset();
    const InstallSteps steps = plan_install(recipe, prefix);
    dialogue.ask(fmt::format("{} needs a new environment, which {} would build in {}:\n{}", title,
                             steps.tools, prefix.string(), recipe_summary(recipe)));
    // Whoever holds it now is building it or has built it, and the next round waits for them.
    if (os::FileLock building(lock_of(prefix));
        building.try_take(Mode::exclusive) && !os::is_file(marker_of(prefix))) {
      dialogue.notify(fmt::format("installing {} with {}", title, steps.tools));
      build(recipe, prefix, title, steps, dialogue.notify);
    }
  }
}

std::vector<CachedEnvironment> cached_environments() {
  std::vector<CachedEnvironment> all;
  for (const auto& folder : os::glob(os::cache_root(), "environments/*")) {
    if (!os::is_folder(folder)) continue;
    const fs::path marker = marker_of(folder / "prefix");
    all.push_back({folder / "prefix", os::try_read_file(marker).value_or(""), os::size_of_tree(folder),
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
