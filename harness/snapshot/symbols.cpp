#include "snapshot/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <span>

#include "base/pattern.h"
#include "inspect/elf_file.h"
#include "os/files.h"

namespace crashrate {

namespace {

Dwarf_Word number_of(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute{};
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value);
  return value;
}

/// Outermost first. dwarf_getscopes leaves the chain at the first inlined call, and skips namespaces.
bool find_inlined_calls(Dwarf_Die scope, Dwarf_Addr address, std::vector<Dwarf_Die>& calls) {
  Dwarf_Die child{};
  for (int end = dwarf_child(&scope, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_namespace && find_inlined_calls(child, address, calls)) return true;
    const bool is_code =
        tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block;
    if (!is_code || dwarf_haspc(&child, address) != 1) continue;
    if (tag == DW_TAG_inlined_subroutine) calls.push_back(child);
    find_inlined_calls(child, address, calls);
    return true;
  }
  return false;
}

}  // namespace

class Symbols::File {
 public:
  explicit File(const fs::path& file)
      : module_(dwfl_report_elf(session_.get(), file.c_str(), file.c_str(), -1, 0, false)) {
    dwfl_report_end(session_.get(), nullptr, nullptr);
    if (module_ == nullptr) return;
    dwfl_module_info(module_, nullptr, &base_, nullptr, nullptr, nullptr, nullptr, nullptr);
    // Distributions compress libc's lines, and unpacking them takes longer than all the rest of a stack.
    static const Pattern libc(R"(^(libc|ld)[-.].*so[.0-9]*$)");
    wants_lines_ = !libc.found_in(file.filename().string());
    read_functions();
    const unsigned char* bits = nullptr;
    GElf_Addr ignored = 0;
    const int size = dwfl_module_build_id(module_, &bits, &ignored);
    if (size > 0) build_id_ = fmt::format("{:02x}", fmt::join(std::span(bits, size), ""));
  }

  Place look_up(std::uint64_t offset) {
    if (module_ == nullptr) return {};
    const auto [known, is_new] = places_.try_emplace(offset);
    if (!is_new) return known->second;
    const std::string symbol = function_at(base_ + offset);
    known->second = {demangle(symbol), {}, build_id_};
    if (wants_lines_) add_source(base_ + offset, known->second);
    return known->second;
  }

 private:
  struct Function {
    GElf_Addr start;
    GElf_Xword size;
    std::size_t obscurity;  ///< Among aliases, the lowest is the name that people know.
    const char* name;
  };

  /// libdw's own search is linear, and libtorch has several hundred thousand symbols.
  void read_functions() {
    for (int index = 0, count = dwfl_module_getsymtab(module_); index < count; ++index) {
      GElf_Sym symbol{};
      GElf_Addr start = 0;
      const char* name = dwfl_module_getsym_info(module_, index, &symbol, &start, nullptr, nullptr, nullptr);
      if (name == nullptr || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size == 0) continue;
      const std::size_t local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? 1 : 0;
      const std::size_t weak = GELF_ST_BIND(symbol.st_info) == STB_WEAK ? 1 : 0;
      functions_.push_back(
          {start, symbol.st_size, (100 * local) + (2 * std::strspn(name, "_")) + weak, name});
    }
    std::ranges::sort(functions_, {}, [](const Function& f) { return std::pair(f.start, ~f.obscurity); });
  }

  /// In a stripped file the nearest symbol is usually another function, so it must cover the address.
  [[nodiscard]] std::string function_at(GElf_Addr address) const {
    const auto after = std::ranges::upper_bound(functions_, address, {}, &Function::start);
    if (after == functions_.begin()) return "";
    const Function& function = *std::prev(after);
    return address < function.start + function.size ? function.name : "";
  }

  /// libdw looks only in .debug_aranges, which clang does not write.
  Dwarf_Die* unit_at(GElf_Addr address, Dwarf_Addr& bias) const {
    Dwarf_Die* unit = dwfl_module_addrdie(module_, address, &bias);
    if (unit != nullptr && dwarf_haspc(unit, address - bias) == 1) return unit;
    for (unit = nullptr; (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
      if (dwarf_haspc(unit, address - bias) == 1) break;
    }
    return unit;
  }

  /// The line table gives the line of the innermost inlined call, which is not in the symbol's own function.
  void add_source(GElf_Addr address, Place& place) const {
    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = unit_at(address, bias);
    Dwarf_Line* row = unit == nullptr ? nullptr : dwarf_getsrc_die(unit, address - bias);
    const char* file = dwarf_linesrc(row, nullptr, nullptr);
    int line = 0;
    Dwarf_Files* files = nullptr;
    if (file == nullptr || dwarf_lineno(row, &line) != 0 || dwarf_getsrcfiles(unit, &files, nullptr) != 0)
      return;
    const auto whole = [&](const char* name) {
      Dwarf_Attribute folder{};
      const char* base = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &folder));
      return (fs::path(base != nullptr && base[0] == '/' ? base : "") / name).lexically_normal().string();
    };
    std::vector<Dwarf_Die> calls;
    find_inlined_calls(*unit, address - bias, calls);
    for (auto call = calls.rbegin(); call != calls.rend() && file != nullptr; ++call) {
      const char* name = dwarf_diename(&*call);
      const std::string_view function = name == nullptr ? "?" : name;
      place.inlined.push_back(
          {std::string(function.substr(0, function.find_first_of(" <", 1))), whole(file), line});
      file = dwarf_filesrc(files, number_of(*call, DW_AT_call_file), nullptr, nullptr);
      line = static_cast<int>(number_of(*call, DW_AT_call_line));
    }
    if (file != nullptr) place.source = {whole(file), line};
  }

  static constexpr Dwfl_Callbacks callbacks{.find_debuginfo = dwfl_standard_find_debuginfo};

  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{dwfl_begin(&callbacks), dwfl_end};
  Dwfl_Module* module_;
  Dwarf_Addr base_ = 0;
  bool wants_lines_ = true;
  std::string build_id_;
  std::vector<Function> functions_;
  std::map<std::uint64_t, Place> places_;
};

Symbols::Symbols() {
  // libdw would otherwise ask a server for debug files, and hold the trial while it waits.
  unsetenv("DEBUGINFOD_URLS");
}

Symbols::Table Symbols::table_of(const fs::path& file) {
  // Each file holds a descriptor, and a trial may compile a new library every time.
  constexpr std::size_t most_files = 128;
  if (!os::is_file(file)) return [](std::uint64_t) { return Place{}; };
  const std::string identity = os::identity_of(file);
  if (!files_.contains(identity) && files_.size() >= most_files) files_.clear();
  auto& known = files_[identity];
  if (!known) known = std::make_shared<File>(file);
  return std::bind_front(&File::look_up, known);
}

}  // namespace crashrate
