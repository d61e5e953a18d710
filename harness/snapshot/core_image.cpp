#include "snapshot/core_image.h"

#include <elf.h>

#include "model/library.h"
#include "os/files.h"
#include "snapshot/process_memory.h"

namespace crashrate {

CoreImage::CoreImage(const CoreFile& core, os::Seconds written) : core_(core), mappings_(core.files) {
  for (auto& mapping : mappings_) {
    // gdb writes no segment for what it leaves out.
    const auto* segment = core.segment_at(mapping.start);
    mapping.is_code = segment != nullptr
                          ? segment->is_code
                          : is_shared_library(mapping.path) || mapping.path == CoreImage::program();
  }
  std::set<std::string> code;
  for (const auto& mapping : mappings_) {
    if (mapping.is_code && mapping.path.starts_with('/')) code.insert(mapping.path);
  }
  for (const auto& mapping : mappings_) {
    if (mapping.offset == 0 && code.erase(mapping.path) > 0) check_file(mapping, written);
  }
  const ProcessMemory memory(*this);
  std::tie(command_, variables_) = memory.first_arguments();
  if (command_.empty()) command_ = core.command;
  directory_ = os::lookup(variables_, "PWD");
}

/// The kernel dumps the first page of each ELF file, which nearly always holds its build id. Without one, a
/// file is trusted only if it is older than the core.
void CoreImage::check_file(const os::proc::Mapping& first, os::Seconds written) {
  constexpr std::string_view build_id_note("\3\0\0\0GNU\0", 8);
  const std::string_view page = dumped(first.start, 4096);
  if (!page.empty() && !page.starts_with(ELFMAG)) return;
  if (!os::is_file(first.path)) {
    missing.insert(first.path);
    return;
  }
  const std::string now = os::read_part(first.path, 0, page.size());
  if (!page.starts_with(now) || now.empty() != page.empty() ||
      (!contains(page, build_id_note) && os::modified(first.path) > written))
    changed.insert(first.path);
}

std::string_view CoreImage::dumped(std::uint64_t address, std::size_t size) const {
  const auto* segment = core_.segment_at(address);
  return segment == nullptr || address - segment->start >= segment->bytes.size()
             ? std::string_view()
             : segment->bytes.substr(address - segment->start, size);
}

std::string CoreImage::read_part(std::uint64_t address, std::size_t size) const {
  if (const std::string_view bytes = dumped(address, size); !bytes.empty()) return std::string(bytes);
  const auto mapping = std::ranges::upper_bound(mappings_, address, {}, &os::proc::Mapping::end);
  if (mapping == mappings_.end() || mapping->start > address) return "";
  // What the cut has taken may have differed from the file, but a file's header does not.
  const bool is_header = mapping->offset == 0 && address - mapping->start < sizeof(Elf64_Ehdr);
  const auto* segment = core_.segment_at(address);
  if (segment != nullptr && address - segment->start < segment->dumped && !is_header) return "";
  return os::read_part(file(mapping->path), address - mapping->start + mapping->offset,
                       std::min(size, mapping->end - address));
}

std::string CoreImage::read(std::uint64_t address, std::size_t size) const {
  std::string bytes = read_part(address, size);
  for (std::size_t before = 0; bytes.size() > before && bytes.size() < size;) {
    before = bytes.size();
    bytes += read_part(address + before, size - before);
  }
  return bytes;
}

std::string CoreImage::program() const {
  const auto found = std::ranges::find_if(mappings_, [&](const os::proc::Mapping& one) {
    return one.start <= core_.entry && core_.entry < one.end;
  });
  return found == mappings_.end() ? "" : found->path;
}

fs::path CoreImage::file(const std::string& path) const {
  return path.starts_with('/') && !changed.contains(path) && os::is_file(path) ? path : "";
}

}  // namespace crashrate
