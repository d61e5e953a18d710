#include "cases/shipped.h"

#include "base/text.h"
#include "os/cache.h"

namespace crashrate {

std::filesystem::path shipped_root() {
  const auto files = embedded_files();
  Words contents;
  for (const auto& file : files) {
    contents.emplace_back(file.path);
    contents.emplace_back(file.bytes);
  }
  return os::cache_entry("shipped/" + fingerprint(contents, 12), [&](const std::filesystem::path& root) {
    for (const auto& file : files) {
      std::filesystem::create_directories((root / file.path).parent_path());
      os::write_file(root / file.path, file.bytes);
    }
  });
}

}  // namespace crashrate
