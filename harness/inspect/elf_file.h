#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"

namespace crashrate {

/// What an ELF file tells the dynamic loader. All is empty for a file that cannot be read as one.
struct Linkage {
  std::string soname;
  std::vector<std::string> needed;
  std::vector<fs::path> own_folders;    ///< Its RPATH or RUNPATH, with $ORIGIN filled in.
  bool own_folders_come_first = false;  ///< An RPATH comes before LD_LIBRARY_PATH; a RUNPATH after.
};

Linkage read_linkage(const fs::path& file);

struct DynamicSymbol {
  std::string name;
  bool defined = false;
  bool weak = false;
  std::uint64_t offset = 0;  ///< From the load base.
  std::uint64_t size = 0;
};

/// A weak symbol is an inline function or a template, and allocators are replaced on purpose.
bool could_clash(const DynamicSymbol& symbol);

/// The functions that the file exports, and the symbols that it imports.
std::vector<DynamicSymbol> read_dynamic_symbols(const fs::path& file);

/// Where an exported variable is, from the load base.
std::optional<std::uint64_t> offset_of_variable(const fs::path& file, std::string_view name);
/// The same for one that only the file's full table has, by its mangled name.
std::optional<std::uint64_t> offset_of_hidden_variable(const fs::path& file,
                                                       const std::function<bool(std::string_view)>& chosen);

/// For each chosen symbol that the file reaches through the loader, where the loader writes its address.
std::map<std::string, std::uint64_t> read_symbol_slots(const fs::path& file,
                                                       const std::function<bool(std::string_view)>& chosen);

/// Whether the text is among the file's constants.
bool has_constant(const fs::path& file, std::string_view text);

/// A text that changes when a program, library or script is rebuilt or edited. Empty if there is no such
/// file.
std::string digest_of_code(const fs::path& file);

/// For C++, and both of Rust's schemes.
std::string demangle(const std::string& symbol);

}  // namespace crashrate
