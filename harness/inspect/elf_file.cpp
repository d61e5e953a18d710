#include "inspect/elf_file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/core/demangle.hpp>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/pattern.h"
#include "model/notebook.h"
#include "os/files.h"

// demangle.h brings in a declaration of basename that clashes with glibc's.
extern "C" char* rust_demangle(const char* mangled, int options);

namespace crashrate {
namespace {

class ElfFile {
 public:
  explicit ElfFile(const fs::path& file) : fd_(os::try_open(file)) {
    elf_version(EV_CURRENT);
    if (fd_.is_open()) elf_.reset(elf_begin(fd_.get(), ELF_C_READ_MMAP, nullptr));
  }

  /// Calls visit(data, index, text) for each entry of a table, where text(offset) reads its strings.
  template <typename Visit>
  void for_each_entry(GElf_Word type, Visit visit) const {
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
      GElf_Shdr header{};
      if (gelf_getshdr(section, &header) == nullptr || header.sh_type != type || header.sh_entsize == 0)
        continue;
      const auto text = [&](std::uint64_t offset) {
        const char* found = elf_strptr(elf_.get(), header.sh_link, offset);
        return std::string_view(found == nullptr ? "" : found);
      };
      Elf_Data* data = elf_getdata(section, nullptr);
      for (std::size_t index = 0; data != nullptr && index < data->d_size / header.sh_entsize; ++index) {
        visit(data, static_cast<int>(index), text);
      }
    }
  }

  /// Empty if there is no such section.
  [[nodiscard]] std::string_view section(std::string_view name) const {
    std::size_t names = 0;
    elf_getshdrstrndx(elf_.get(), &names);
    for (Elf_Scn* one = nullptr; (one = elf_nextscn(elf_.get(), one)) != nullptr;) {
      GElf_Shdr header{};
      const char* own =
          gelf_getshdr(one, &header) == nullptr ? nullptr : elf_strptr(elf_.get(), names, header.sh_name);
      const Elf_Data* data = own != nullptr && own == name ? elf_getdata(one, nullptr) : nullptr;
      if (data != nullptr && data->d_buf != nullptr)
        return {static_cast<const char*>(data->d_buf), data->d_size};
    }
    return {};
  }

  [[nodiscard]] std::uint64_t load_base() const {
    GElf_Phdr segment{};
    for (int index = 0; gelf_getphdr(elf_.get(), index, &segment) != nullptr; ++index) {
      if (segment.p_type == PT_LOAD) return segment.p_vaddr - segment.p_offset;
    }
    return 0;
  }

  std::optional<std::uint64_t> variable(GElf_Word table, const auto& chosen) const {
    std::optional<std::uint64_t> offset;
    for_each_entry(table, [&](Elf_Data* data, int index, const auto& text) {
      GElf_Sym symbol{};
      gelf_getsym(data, index, &symbol);
      if (symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_OBJECT &&
          chosen(text(symbol.st_name)))
        offset = symbol.st_value - load_base();
    });
    return offset;
  }

  [[nodiscard]] std::string build_id() const {
    const void* bytes = nullptr;
    const ssize_t size = elf_ ? dwelf_elf_gnu_build_id(elf_.get(), &bytes) : 0;
    return size > 0 ? sha256({static_cast<const char*>(bytes), static_cast<std::size_t>(size)}) : "";
  }

 private:
  os::Fd fd_;
  std::unique_ptr<Elf, decltype(&elf_end)> elf_{nullptr, elf_end};
};

}  // namespace

Linkage read_linkage(const fs::path& file) {
  Linkage linkage;
  std::string rpath;
  std::string runpath;
  ElfFile(file).for_each_entry(SHT_DYNAMIC, [&](Elf_Data* data, int index, const auto& text) {
    GElf_Dyn entry{};
    gelf_getdyn(data, index, &entry);
    if (entry.d_tag == DT_SONAME) linkage.soname = text(entry.d_un.d_val);
    if (entry.d_tag == DT_NEEDED) linkage.needed.emplace_back(text(entry.d_un.d_val));
    if (entry.d_tag == DT_RPATH) rpath = text(entry.d_un.d_val);
    if (entry.d_tag == DT_RUNPATH) runpath = text(entry.d_un.d_val);
  });
  linkage.own_folders_come_first = runpath.empty();
  for (auto folder : split(runpath.empty() ? rpath : runpath, ":")) {
    for (const char* origin : {"$ORIGIN", "${ORIGIN}"})
      boost::replace_all(folder, origin, file.parent_path().string());
    linkage.own_folders.emplace_back(folder);
  }
  return linkage;
}

bool could_clash(const DynamicSymbol& symbol) {
  static const Pattern allocator(
      "^(_Z(nw|na|dl|da).*|[mc]alloc|realloc(array)?|c?free|(posix_)?memalign|aligned_alloc)$");
  return symbol.defined && !symbol.weak && !allocator.found_in(symbol.name);
}

std::vector<DynamicSymbol> read_dynamic_symbols(const fs::path& file) {
  const ElfFile elf(file);
  const std::uint64_t base = elf.load_base();
  std::vector<DynamicSymbol> symbols;
  elf.for_each_entry(SHT_DYNSYM, [&](Elf_Data* data, int index, const auto& text) {
    GElf_Sym symbol{};
    gelf_getsym(data, index, &symbol);
    const bool defined = symbol.st_shndx != SHN_UNDEF;
    if (defined && GELF_ST_TYPE(symbol.st_info) != STT_FUNC) return;
    symbols.push_back({std::string(text(symbol.st_name)), defined, GELF_ST_BIND(symbol.st_info) == STB_WEAK,
                       symbol.st_value - base, symbol.st_size});
  });
  return symbols;
}

std::optional<std::uint64_t> offset_of_variable(const fs::path& file, std::string_view name) {
  return ElfFile(file).variable(SHT_DYNSYM, [&](std::string_view own) { return own == name; });
}

std::optional<std::uint64_t> offset_of_hidden_variable(const fs::path& file,
                                                       const std::function<bool(std::string_view)>& chosen) {
  return ElfFile(file).variable(SHT_SYMTAB, chosen);
}

std::map<std::string, std::uint64_t> read_symbol_slots(const fs::path& file,
                                                       const std::function<bool(std::string_view)>& chosen) {
  const ElfFile elf(file);
  std::map<std::uint64_t, std::string> names;
  elf.for_each_entry(SHT_DYNSYM, [&](Elf_Data* data, int index, const auto& text) {
    GElf_Sym symbol{};
    gelf_getsym(data, index, &symbol);
    if (chosen(text(symbol.st_name))) names[index] = text(symbol.st_name);
  });
  std::map<std::string, std::uint64_t> slots;
  elf.for_each_entry(SHT_RELA, [&](Elf_Data* data, int index, const auto& /*text*/) {
    GElf_Rela entry{};
    gelf_getrela(data, index, &entry);
    if (const auto name = names.find(GELF_R_SYM(entry.r_info)); name != names.end())
      slots[name->second] = entry.r_offset - elf.load_base();
  });
  return slots;
}

bool has_constant(const fs::path& file, std::string_view text) {
  const ElfFile elf(file);
  const std::string_view constants = elf.section(".rodata");
  return !constants.empty() &&
         memmem(constants.data(), constants.size(), text.data(), text.size()) != nullptr;
}

std::string digest_of_code(const fs::path& file) {
  std::error_code error;
  const auto size = file_size(file, error);
  if (error) return "";
  if (const std::string id = ElfFile(file).build_id(); !id.empty()) return id.substr(0, 16);
  const bool is_data = !is_notebook(file) && !os::starts_with_bytes(file, "\177ELF");
  const std::string text =
      size > (is_data ? 1U : 64U) << 20 ? os::identity_of(file) : os::read_or_empty(file);
  // Jupyter saves a notebook's outputs again and again.
  try {
    return sha256(source_text(file, text)).substr(0, 16);
  } catch (const InputError&) {
    return sha256(text).substr(0, 16);
  }
}

std::string demangle(const std::string& symbol) {
  static const Pattern of_rust(R"(^_R[A-Z0-9]|^_ZN.*17h[0-9a-f]{16}E(\.|$))");
  const std::string unversioned = symbol.substr(0, std::min(symbol.find('@'), symbol.find(".llvm.")));
  // Rust's older scheme is also valid for C++, so it is tried first.
  const std::unique_ptr<char, decltype(&free)> rust(
      of_rust.found_in(symbol) ? rust_demangle(unversioned.c_str(), 0) : nullptr, free);
  if (rust) return rust.get();
  // Any short C name is also a mangled type: "f" would become "float".
  return unversioned.starts_with("_Z") ? boost::core::demangle(unversioned.c_str()) : unversioned;
}

}  // namespace crashrate
