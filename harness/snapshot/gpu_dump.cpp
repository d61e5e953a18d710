#include "snapshot/gpu_dump.h"

#include <elfutils/libdw.h>
#include <gelf.h>

#include <cstring>
#include <memory>

#include "base/pattern.h"
#include "inspect/elf_file.h"
#include "os/files.h"

// The dump is an ELF file whose sections are tables, as cudacoredump.h of cuda-gdb describes them. Each links
// to its parent's table, and has the number of the parent's row. Later drivers only lengthen the rows.
namespace crashrate {
namespace {

enum class DumpPart : std::uint8_t { code = 7, processors = 11, grids = 12, threads = 15, parameters = 18 };

// Offsets in a row.
constexpr std::size_t grid_id_at = 0;  // Of a grid, and of a block.
constexpr std::size_t grid_entry_at = 24;
constexpr std::size_t grid_sizes_at = 72;
constexpr std::size_t thread_exception_at = 32;
constexpr std::size_t processor_exception_at = 8;
constexpr std::size_t processor_has_address_at = 12;
constexpr std::size_t processor_address_at = 16;

using OpenElf = std::unique_ptr<Elf, decltype(&elf_end)>;

struct DumpTable {
  GElf_Shdr header{};
  std::size_t index = 0;
  std::span<char> bytes;

  [[nodiscard]] std::size_t rows() const {
    return header.sh_entsize == 0 ? 0 : bytes.size() / header.sh_entsize;
  }

  /// 0 if the table is too short for it.
  template <typename Number>
  [[nodiscard]] Number at(std::size_t row, std::size_t offset) const {
    Number number = 0;
    if (row < rows() && offset + sizeof number <= header.sh_entsize)
      std::memcpy(&number, &bytes[(row * header.sh_entsize) + offset], sizeof number);
    return number;
  }
};

class DumpFile {
 public:
  explicit DumpFile(const fs::path& file) : file_(os::try_open(file)) {
    elf_version(EV_CURRENT);
    if (file_.is_open()) elf_.reset(elf_begin(file_.get(), ELF_C_READ_MMAP_PRIVATE, nullptr));
  }

  [[nodiscard]] DumpTable table(std::size_t index) const {
    DumpTable found{.index = index};
    Elf_Scn* section = elf_getscn(elf_.get(), index);
    const Elf_Data* data =
        gelf_getshdr(section, &found.header) == nullptr ? nullptr : elf_rawdata(section, nullptr);
    if (data != nullptr && data->d_buf != nullptr)
      found.bytes = {static_cast<char*>(data->d_buf), data->d_size};
    return found;
  }

  [[nodiscard]] std::vector<DumpTable> tables(DumpPart part) const {
    std::vector<DumpTable> found;
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
      GElf_Shdr header{};
      if (gelf_getshdr(section, &header) != nullptr &&
          header.sh_type == SHT_LOUSER + static_cast<unsigned>(part))
        found.push_back(table(elf_ndxscn(section)));
    }
    return found;
  }

 private:
  os::Fd file_;
  OpenElf elf_{nullptr, elf_end};
};

/// Only a kernel: a function that kernels call does not say which one had called it.
std::string kernel_at(const DumpFile& dump, std::uint64_t address) {
  constexpr unsigned is_kernel = 0x10;
  for (const auto& code : dump.tables(DumpPart::code)) {
    const OpenElf image(elf_memory(code.bytes.data(), code.bytes.size()), elf_end);
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(image.get(), section)) != nullptr;) {
      GElf_Shdr header{};
      if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_SYMTAB) continue;
      Elf_Data* symbols = elf_getdata(section, nullptr);
      GElf_Sym symbol{};
      for (int index = 0; gelf_getsym(symbols, index, &symbol) != nullptr; ++index) {
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || (symbol.st_other & is_kernel) == 0 ||
            address - symbol.st_value >= symbol.st_size)
          continue;
        if (const char* name = elf_strptr(image.get(), header.sh_link, symbol.st_name)) return demangle(name);
      }
    }
  }
  return {};
}

/// Other streams' grids may be in the dump too.
std::optional<std::uint64_t> grid_of_faulted_thread(const DumpFile& dump) {
  for (const auto& threads : dump.tables(DumpPart::threads)) {
    for (std::size_t row = 0; row < threads.rows(); ++row) {
      if (threads.at<std::uint32_t>(row, thread_exception_at) == 0) continue;
      const DumpTable warps = dump.table(threads.header.sh_link);
      return dump.table(warps.header.sh_link).at<std::uint64_t>(warps.header.sh_info, grid_id_at);
    }
  }
  return std::nullopt;
}

/// A warp may have exited by the time that its fault is found. Its multiprocessor still has the address of
/// the instruction. 0 if none has.
std::uint64_t faulting_instruction(const DumpFile& dump) {
  for (const auto& processors : dump.tables(DumpPart::processors)) {
    for (std::size_t row = 0; row < processors.rows(); ++row) {
      if (processors.at<std::uint32_t>(row, processor_has_address_at) != 0)
        return processors.at<std::uint64_t>(row, processor_address_at);
    }
  }
  return 0;
}

/// Code that is inlined from the toolkit's headers, such as atomicAdd, comes just after the line that calls
/// it.
SourceLine line_among(Dwarf_Lines* lines, std::size_t count, std::uint64_t address) {
  static const Pattern of_toolkit(
      R"(/bin/\.\./|^/usr/include/|/(cuda(-[0-9.]+)?|(targets|nvidia)/[^/]+)/include/)");
  SourceLine found;
  for (std::size_t index = 0; index < count; ++index) {
    Dwarf_Line* line = dwarf_onesrcline(lines, index);
    Dwarf_Addr start = 0;
    bool is_end = false;
    dwarf_lineaddr(line, &start);
    dwarf_lineendsequence(line, &is_end);
    if (start > address) return found;
    const char* file = dwarf_linesrc(line, nullptr, nullptr);
    if (is_end || file == nullptr) {
      found = {};
    } else if (!of_toolkit.found_in(file)) {
      found.file = file;
      dwarf_lineno(line, &found.line);
    }
  }
  return {};
}

SourceLine line_at(const DumpFile& dump, std::uint64_t address) {
  for (const auto& code : dump.tables(DumpPart::code)) {
    const OpenElf image(elf_memory(code.bytes.data(), code.bytes.size()), elf_end);
    const std::unique_ptr<Dwarf, decltype(&dwarf_end)> debug(
        dwarf_begin_elf(image.get(), DWARF_C_READ, nullptr), dwarf_end);
    Dwarf_CU* unit = nullptr;
    Dwarf_Lines* lines = nullptr;
    std::size_t count = 0;
    for (Dwarf_Off next = 0;
         debug && dwarf_next_lines(debug.get(), next, &next, &unit, nullptr, nullptr, &lines, &count) == 0;) {
      if (SourceLine line = line_among(lines, count, address); line.line > 0) return line;
    }
  }
  return {};
}

/// The kinds that lead to different errors of the runtime. Their numbers are those of cudadebugger.h.
std::string exception_in(const DumpFile& dump) {
  const std::map<std::uint32_t, std::string> kinds{{1, "LANE_ILLEGAL_ADDRESS"},
                                                   {4, "WARP_ILLEGAL_INSTRUCTION"},
                                                   {5, "WARP_OUT_OF_RANGE_ADDRESS"},
                                                   {6, "WARP_MISALIGNED_ADDRESS"},
                                                   {7, "WARP_INVALID_ADDRESS_SPACE"},
                                                   {8, "WARP_INVALID_PC"},
                                                   {9, "WARP_HARDWARE_STACK_OVERFLOW"},
                                                   {10, "DEVICE_ILLEGAL_ADDRESS"},
                                                   {12, "WARP_ASSERT"},
                                                   {14, "WARP_ILLEGAL_ADDRESS"}};
  for (const auto& [part, offset] :
       {std::pair(DumpPart::threads, thread_exception_at), {DumpPart::processors, processor_exception_at}}) {
    for (const auto& table : dump.tables(part)) {
      for (std::size_t row = 0; row < table.rows(); ++row) {
        if (const auto kind = kinds.find(table.at<std::uint32_t>(row, offset)); kind != kinds.end())
          return "CUDBG_EXCEPTION_" + kind->second;
      }
    }
  }
  return "CUDBG_EXCEPTION_UNKNOWN";
}

GpuDump dump_of_grid(const DumpFile& dump, const DumpTable& grids, std::size_t row) {
  GpuDump found{{kernel_at(dump, grids.at<std::uint64_t>(row, grid_entry_at))}, "", exception_in(dump)};
  for (std::size_t index = 0; index < 6; ++index)
    found.kernel.sizes.push_back(grids.at<std::uint32_t>(row, grid_sizes_at + (4 * index)));
  for (const auto& block : dump.tables(DumpPart::parameters)) {
    if (block.header.sh_link == grids.index && block.header.sh_info == row)
      found.parameters = {block.bytes.begin(), block.bytes.end()};
  }
  return found;
}

}  // namespace

std::optional<GpuDump> read_gpu_dump(const fs::path& file) {
  const DumpFile dump(file);
  const auto id = grid_of_faulted_thread(dump);
  const std::uint64_t instruction = faulting_instruction(dump);
  // A grid of that kernel that is still running may be a later one.
  GpuDump found{{kernel_at(dump, instruction)}, "", exception_in(dump)};
  for (const auto& grids : id ? dump.tables(DumpPart::grids) : std::vector<DumpTable>{}) {
    for (std::size_t row = 0; row < grids.rows(); ++row) {
      if (grids.at<std::uint64_t>(row, grid_id_at) == id) found = dump_of_grid(dump, grids, row);
    }
  }
  if (found.kernel.name.empty() && found.kernel.sizes.empty()) return std::nullopt;
  if (instruction != 0) found.kernel.line = line_at(dump, instruction);
  return found;
}

}  // namespace crashrate
