#include "base/error.h"
#include "base/pattern.h"
#include "os/cache.h"
#include "os/command.h"
#include "prepare/launch.h"

namespace crashrate {
namespace {

bool splits_in_preload(const fs::path& path) {
  return path.string().find_first_of(" :") != std::string::npos;
}

}  // namespace

std::string preloadable(const fs::path& library) {
  if (!splits_in_preload(library)) return library;
  // A link to its folder, where that is enough, keeps $ORIGIN right for the library's own dependencies.
  const bool by_folder = !splits_in_preload(library.filename());
  const fs::path target = by_folder ? library.parent_path() : library;
  const fs::path link =
      os::cache_entry("links/" + fingerprint({target}),
                      [&](const fs::path& folder) { fs::create_symlink(target, folder / "link"); }) /
      "link";
  if (splits_in_preload(link))
    throw InputError(
        "LD_PRELOAD cannot hold the spaces or colons in {}; set CRASHRATE_CACHE to a path without any",
        library.string());
  return by_folder ? link / library.filename() : link;
}

fs::path locate_library(const std::string& name, const Variables& variables) {
  const bool is_path = contains(name, "/");
  if (is_path && !os::is_file(name)) throw InputError("there is no library {} to preload", name);

  // The loader only warns of a preload that it cannot use, so every trial would run without it and look
  // clean. In this mode, which is how ldd works, it lists what it would load and exits.
  os::Command listing{{"/proc/self/exe"}, variables};
  listing.variables["LD_TRACE_LOADED_OBJECTS"] = "1";
  listing.variables["LD_PRELOAD"] = is_path ? preloadable(name) : name;
  const auto result = os::run_command(listing);
  const std::string refusal = Pattern(R"(cannot be preloaded \((.*)\))").extract(result.err);
  if (is_path) {
    if (!refusal.empty()) throw InputError("{} is not a library that can be loaded: {}", name, refusal);
    return name;
  }
  static const Pattern resolved(R"(^\s*(\S+) => (/.*) \(0x)");
  for (const auto& line : split(result.out, "\n")) {
    if (const auto found = resolved.search(line); found && found->at(1) == name) return found->at(2);
  }
  throw Unavailable("{} is not on the system's library path; give --preload its full path", name);
}

}  // namespace crashrate
