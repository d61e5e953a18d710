#pragma once

#include <memory>

#include "base/time.h"
#include "environments/environment.h"
#include "model/packages.h"
#include "os/files.h"

namespace crashrate {

/// A built environment. It cannot be pruned while this is held.
struct HeldEnvironment {
  fs::path prefix;
  std::shared_ptr<os::FileLock> lock;
};

/// Builds the requirements in the cache, unless an environment of the same content is complete there. `title`
/// says where the requirements came from. Throws Unavailable, and leaves nothing, if it does not install.
HeldEnvironment hold_environment(const Requirements& needs, const std::string& title,
                                 const Dialogue& dialogue);

/// Keeps any build in the cache: unless `prefix` is complete, it calls `ask` and then `build`.
HeldEnvironment hold_prefix(const fs::path& prefix, const std::string& title, const Notify& notify,
                            const std::function<void()>& ask, const std::function<void()>& build);

/// The place in the cache for whatever these texts describe.
fs::path prefix_named(const Strings& parts);
bool is_complete(const fs::path& prefix);

/// Where the requirements are or would be built.
fs::path prefix_for(const Requirements& needs);

bool is_built(const Requirements& needs);

/// What would be installed, in a few lines.
std::string requirements_summary(const Requirements& needs);

struct CachedEnvironment {
  fs::path prefix;
  std::string title;  ///< Empty if its install is under way, or was killed.
  std::int64_t bytes = 0;
  Seconds last_used{};
};

/// The least recently used first.
std::vector<CachedEnvironment> cached_environments();

/// False if a harness is using it.
bool remove_environment(const fs::path& prefix);

}  // namespace crashrate
