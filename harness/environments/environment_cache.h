#pragma once

#include <memory>

#include "base/time.h"
#include "environments/environment.h"
#include "model/recipe.h"
#include "os/files.h"

namespace crashrate {

/// A built environment. It cannot be pruned while this is held.
struct HeldEnvironment {
  std::filesystem::path prefix;
  std::shared_ptr<os::FileLock> lock;
};

/// Builds the recipe in the cache, unless an environment of the same content is complete there. `title` says
/// where the recipe came from. Throws Unavailable, and leaves nothing, if it does not install.
HeldEnvironment hold_environment(const Recipe& recipe, const std::string& title, const Dialogue& dialogue);

/// The same for anything else that is built: unless `prefix` is complete, it calls `ask` and then `build`.
HeldEnvironment hold_prefix(const std::filesystem::path& prefix, const std::string& title,
                            const Notify& notify, const std::function<void()>& ask,
                            const std::function<void()>& build);

/// The place in the cache for whatever these texts describe.
std::filesystem::path prefix_named(const Words& parts);
bool is_complete(const std::filesystem::path& prefix);

/// Where the recipe is or would be built.
std::filesystem::path prefix_for(const Recipe& recipe);

bool is_built(const Recipe& recipe);

/// What would be installed, in a few lines.
std::string recipe_summary(const Recipe& recipe);

struct CachedEnvironment {
  std::filesystem::path prefix;
  std::string title;  ///< Empty if its install is under way, or was killed.
  std::int64_t bytes = 0;
  Seconds last_used{};
};

/// The least recently used first.
std::vector<CachedEnvironment> cached_environments();

/// False if a harness is using it.
bool remove_environment(const std::filesystem::path& prefix);

}  // namespace crashrate
