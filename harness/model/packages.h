#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "base/user_text.h"

namespace crashrate {

/// What to install into a new environment.
struct Requirements {
  std::string python;  ///< Such as "3.10", "3.13t" or ">=3.11.9". Empty for the caller's version, or for
                       ///< whatever `conda` asks.
  Strings channels;
  Strings conda;
  Strings pip;                   ///< Lines of a requirements file, with every path absolute.
  Strings forced;                ///< Installed by pip afterwards, whatever the other packages ask for.
  bool pip_is_complete = false;  ///< `pip` lists every package, so their own requirements are not looked at.
  UserVariables variables;
  Strings remarks;      ///< What had to be changed on reading it, for the plan.
  Strings constraints;  ///< Lines of constraints files.
  std::string lock;     ///< A uv.lock, or a pyproject.toml for uv to lock. It is installed before `pip`.
};

/// One that is installed.
struct Package {
  Identifier name;  ///< For pip, in lower case with hyphens.
  Identifier version;
  Identifier manager;  ///< "pip" or "conda"; empty for a Python that neither installed.
  Identifier build;
  Identifier channel;
  std::string address;  ///< Of conda's archive. It is never stored, since it can hold a token.

  /// Where it came from, if its name and version do not say: pip's direct address, conda's whole channel, or
  /// `free_threaded` for a Python.
  UserCode source;

  bool operator==(const Package&) const = default;
};

inline constexpr std::string_view free_threaded = "free-threaded";

/// pip's normal form of a project's name.
std::string normal_name(std::string_view name);

/// "numpy==2.1.0", "numpy @ git+https://..." or "numpy=2.1.0=py311_0": the request for exactly this package.
std::string pin_of(const Package& package);

/// One name that two environments do not have alike. Either side may be empty.
struct Difference {
  std::string name;
  std::string before;
  std::string after;
};

std::vector<Difference> differences(const Variables& before, const Variables& after);
std::vector<Difference> differences(const std::vector<Package>& before, const std::vector<Package>& after);

}  // namespace crashrate
