#include "cases/origin.h"

#include "model/case.h"
#include "os/cache.h"
#include "os/files.h"

namespace crashrate {

std::string origin_of(const fs::path& file) {
  const fs::path whole = fs::weakly_canonical(fs::absolute(file));
  std::error_code ignored;
  if (os::is_within(whole, fs::weakly_canonical(os::cache_root() / "shipped", ignored)) && !ignored)
    return std::string(shipped_origin);
  if (const fs::path top = os::repository_holding(whole.parent_path()); !top.empty())
    return whole.lexically_relative(top);
  return os::is_within(whole, fs::current_path()) ? whole.lexically_relative(fs::current_path()) : whole;
}

}  // namespace crashrate
