// A model of the driver's dump: the few tables that say which kernel faulted. With FAKE_WARP_HAS_EXITED it
// has no grid and no threads. With FAKE_CUBIN, the fault is at $FAKE_OFFSET in that file.

#include "fake_dump.h"

#include <elf.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <vector>

namespace {

struct Section {
  unsigned type;
  std::string bytes;
  std::size_t row_size = 0;
  unsigned link = 0;
  unsigned info = 0;
};

template <typename... Parts>
std::string bytes_of(const Parts&... parts) {
  return (std::string(reinterpret_cast<const char*>(&parts), sizeof parts) + ...);
}

std::string padded(std::string bytes, std::size_t size) {
  bytes.resize(size);
  return bytes;
}

std::string elf_of(const std::vector<Section>& sections) {
  std::string contents;
  std::string headers = bytes_of(Elf64_Shdr{});
  for (const auto& [type, bytes, row_size, link, info] : sections) {
    headers += bytes_of(Elf64_Shdr{0, type, 0, 0, sizeof(Elf64_Ehdr) + contents.size(), bytes.size(), link,
                                   info, 1, row_size});
    contents += padded(bytes, (bytes.size() + 7) / 8 * 8);
  }
  const Elf64_Ehdr header{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                          .e_type = ET_CORE,
                          .e_machine = EM_CUDA,
                          .e_version = EV_CURRENT,
                          .e_shoff = sizeof(Elf64_Ehdr) + contents.size(),
                          .e_ehsize = sizeof(Elf64_Ehdr),
                          .e_shentsize = sizeof(Elf64_Shdr),
                          .e_shnum = static_cast<Elf64_Half>(sections.size() + 1)};
  return bytes_of(header) + contents + headers;
}

}  // namespace

void write_fake_dump(const FakeLaunch& faulting) {
  const char* pattern = std::getenv("CUDA_COREDUMP_FILE");
  if (pattern == nullptr) return;
  std::string file = pattern;
  file.replace(file.find("%p"), 2, std::to_string(getpid()));

  const std::uint64_t entry = 0x7f00;
  const std::uint64_t grid = 42;
  const Elf64_Sym symbol{1, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0x10, 1, entry, 256};
  const std::string code =
      elf_of({{SHT_SYMTAB, bytes_of(symbol), sizeof symbol, 2}, {SHT_STRTAB, '\0' + faulting.kernel + '\0'}});
  const char* cubin = std::getenv("FAKE_CUBIN");
  const char* offset = std::getenv("FAKE_OFFSET");
  const std::uint64_t instruction = offset == nullptr ? entry + 16 : std::strtoull(offset, nullptr, 16);
  std::vector<Section> sections{{SHT_LOUSER + 7, code},
                                {SHT_LOUSER + 11, padded(bytes_of(0, 0, 14, 1, instruction), 48), 48}};
  if (std::getenv("FAKE_WARP_HAS_EXITED") == nullptr) {
    // The first grid is another stream's.
    const std::string grids =
        padded(bytes_of(grid - 1), 136) +
        padded(padded(padded(bytes_of(grid), 24) + bytes_of(entry), 72) + bytes_of(faulting.sizes), 136);
    sections.insert(sections.end(), {{SHT_LOUSER + 12, grids, 136},
                                     {SHT_LOUSER + 18, bytes_of(faulting.parameter), 0, 3, 1},
                                     {SHT_LOUSER + 13, bytes_of(grid - 1, grid), 8, 2, 0},
                                     {SHT_LOUSER + 14, padded("", 32), 32, 5, 1},
                                     {SHT_LOUSER + 15, padded("", 32) + bytes_of(14, 0), 40, 6, 0}});
  }
  if (std::ifstream image(cubin == nullptr ? "" : cubin); image)
    sections.push_back({SHT_LOUSER + 7, std::string(std::istreambuf_iterator<char>(image), {})});
  std::ofstream(file) << elf_of(sections);
  std::fputs(
      "[1:2:3] coredump: Detected an exception of type CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS (14)\n"
      "[1:2:3] coredump: SM 1/132 has finished state collection\n",
      stderr);
  std::abort();
}
