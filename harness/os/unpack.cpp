#include "os/unpack.h"

#include <archive.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "os/signals.h"

namespace crashrate::os {
namespace {

constexpr std::size_t block_size = 1 << 16;

class Unpacker {
 public:
  explicit Unpacker(const fs::path& file) {
    for (const auto support :
         {archive_read_support_filter_zstd, archive_read_support_filter_xz, archive_read_support_filter_gzip,
          archive_read_support_filter_bzip2, archive_read_support_format_raw})
      support(reader_.get());
    archive_entry* entry = nullptr;
    is_open_ = archive_read_open_filename(reader_.get(), file.c_str(), block_size) == ARCHIVE_OK &&
               archive_read_next_header(reader_.get(), &entry) == ARCHIVE_OK;
  }

  /// Empty at the end, and after an error.
  std::string_view next() {
    const la_ssize_t size = is_open_ ? archive_read_data(reader_.get(), block_.data(), block_.size()) : 0;
    return {block_.data(), static_cast<std::size_t>(std::max<la_ssize_t>(size, 0))};
  }

  [[nodiscard]] std::string error() const {
    const char* cause = archive_error_string(reader_.get());
    return cause == nullptr ? "" : cause;
  }

 private:
  std::unique_ptr<archive, decltype(&archive_read_free)> reader_{archive_read_new(), archive_read_free};
  std::string block_ = std::string(block_size, '\0');
  bool is_open_ = false;
};

}  // namespace

std::string unpacked_start(const fs::path& file, std::size_t size) {
  return std::string(Unpacker(file).next().substr(0, size));
}

std::string unpack(const fs::path& file, const fs::path& copy) {
  Unpacker source(file);
  std::ofstream out(copy, std::ios::binary);
  const std::string zeros(block_size, '\0');
  std::streamoff size = 0;
  for (auto block = source.next(); !block.empty(); size += std::ssize(block), block = source.next()) {
    throw_if_interrupted();
    if (!zeros.starts_with(block) && !(out.seekp(size) << block).flush())
      throw_errno("unpack " + file.string() + " into " + copy.string() + ", which TMPDIR chooses");
  }
  fs::resize_file(copy, size);
  return source.error();
}

}  // namespace crashrate::os
