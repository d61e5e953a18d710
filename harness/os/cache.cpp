#include "os/cache.h"

#include <pwd.h>
#include <unistd.h>

#include <stdexcept>

#include "os/scratch.h"
#include "os/variables.h"

namespace crashrate::os {

fs::path cache_root() {
  const Variables variables = current_variables();
  if (const auto chosen = lookup(variables, "CRASHRATE_CACHE"); !chosen.empty()) return fs::absolute(chosen);
  if (const auto xdg = lookup(variables, "XDG_CACHE_HOME"); !xdg.empty())
    return fs::absolute(xdg) / "crashrate";
  fs::path home = lookup(variables, "HOME");
  if (const passwd* user = home.empty() ? getpwuid(getuid()) : nullptr) home = user->pw_dir;
  if (home.empty()) throw std::runtime_error("there is no home folder for the cache; set CRASHRATE_CACHE");
  return fs::absolute(home) / ".cache/crashrate";
}

fs::path cache_folder(const fs::path& name) {
  fs::path folder = cache_root() / name;
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    throw std::runtime_error("cannot make " + folder.string() + ": " + error.message() +
                             "; set CRASHRATE_CACHE to a folder that you can write to");
  return folder;
}

fs::path cache_entry(const fs::path& name, const std::function<void(const fs::path&)>& fill) {
  fs::path entry = cache_root() / name;
  if (is_folder(entry)) return entry;
  const ScratchFolder staging(cache_folder(name.parent_path()));
  const fs::path draft = staging.path() / "entry";
  fs::create_directory(draft);
  fill(draft);
  std::error_code error;
  fs::rename(draft, entry, error);
  if (error && !is_folder(entry)) throw fs::filesystem_error("cannot add to the cache", entry, error);
  return entry;
}

}  // namespace crashrate::os
