#include "shipped/shipped.h"

#include "os/cache.h"

namespace crashrate {

fs::path shipped_root() {
  const auto files = embedded_files();
  Strings contents;
  for (const auto& file : files) {
    contents.emplace_back(file.path);
    contents.emplace_back(file.bytes);
  }
  return os::cache_entry("shipped/" + fingerprint(contents, 12), unpack_shipped);
}

void unpack_shipped(const fs::path& folder) {
  for (const auto& file : embedded_files()) {
    fs::create_directories((folder / file.path).parent_path());
    os::write_file(folder / file.path, file.bytes);
    if (file.bytes.starts_with("\177ELF"))
      fs::permissions(folder / file.path,
                      fs::perms::owner_exec | fs::perms::group_exec | fs::perms::others_exec,
                      fs::perm_options::add);
  }
}

}  // namespace crashrate
