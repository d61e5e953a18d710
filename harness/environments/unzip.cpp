#include "environments/unzip.h"

#include <archive.h>
#include <archive_entry.h>

#include <fstream>
#include <memory>

#include "base/error.h"
#include "os/signals.h"

namespace crashrate {
namespace {

class ZipReader {
 public:
  ZipReader(fs::path zip, const ZipLimits& limits) : zip_(std::move(zip)), limits_(limits) {
    archive_read_support_format_zip_seekable(reader_.get());
    check(archive_read_open_filename(reader_.get(), zip_.c_str(), buffer_.size()));
  }

  void unpack_into(const fs::path& folder) {
    for (archive_entry* entry = nullptr;
         check(archive_read_next_header(reader_.get(), &entry)) != ARCHIVE_EOF;) {
      if (++entries_ > limits_.entries) refuse(fmt::format("it has over {} entries", limits_.entries));
      const fs::path file = folder / safe_name(entry);
      if (archive_entry_filetype(entry) == AE_IFDIR) continue;
      std::error_code error;
      fs::create_directories(file.parent_path(), error);
      if (error || fs::exists(file, error)) refuse("two of its entries have the same name");
      copy_data(file);
      if ((archive_entry_perm(entry) & S_IXUSR) != 0)
        fs::permissions(file, fs::perms::owner_exec, fs::perm_options::add);
    }
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError("cannot unpack {}: {}", zip_.string(), cause);
  }

  la_ssize_t check(la_ssize_t status) const {
    if (status >= ARCHIVE_OK) return status;
    const char* cause = archive_error_string(reader_.get());
    refuse(
        fmt::format("it is damaged or not a zip ({}); get it again", cause == nullptr ? "no detail" : cause));
  }

  fs::path safe_name(archive_entry* entry) const {
    const char* text = archive_entry_pathname(entry);
    fs::path name = text == nullptr ? "" : text;
    const auto is_unsafe = [](const fs::path& part) { return part == ".." || part.string().size() > 255; };
    if (name.empty() || name.is_absolute() || name.string().size() > 1024 ||
        std::ranges::any_of(name, is_unsafe)) {
      refuse(fmt::format("its entry \"{}\" is not a path inside its folder", one_line(name.string(), 80)));
    }
    const auto type = archive_entry_filetype(entry);
    if (type != AE_IFREG && type != AE_IFDIR)
      refuse(fmt::format("its entry \"{}\" is a link or a device", one_line(name.string(), 80)));
    return name;
  }

  /// It counts what really comes out, since the sizes that a zip declares may be false.
  void copy_data(const fs::path& file) {
    std::ofstream out(file, std::ios::binary);
    while (const auto size = check(archive_read_data(reader_.get(), buffer_.data(), buffer_.size()))) {
      os::throw_if_interrupted();
      bytes_ += size;
      if (bytes_ > limits_.bytes) refuse(fmt::format("it expands to over {} MiB", limits_.bytes >> 20));
      out.write(buffer_.data(), size);
    }
    if (!out.flush()) throw Error("cannot write {}; check that its disk has room", file.string());
  }

  fs::path zip_;
  ZipLimits limits_;
  std::unique_ptr<archive, decltype(&archive_read_free)> reader_{archive_read_new(), archive_read_free};
  std::vector<char> buffer_ = std::vector<char>(1 << 18);
  std::int64_t entries_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace

void unzip(const fs::path& zip, const fs::path& folder, const ZipLimits& limits) {
  ZipReader(zip, limits).unpack_into(folder);
}

}  // namespace crashrate
