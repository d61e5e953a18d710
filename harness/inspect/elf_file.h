#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace crashrate {

/// What an ELF file tells the dynamic loader. All is empty for a file that cannot be read as one.
struct Linkage {
  std::string soname;
  std::vector<std::string> needed;
  std::vector<std::filesystem::path> own_folders;  ///< Its RPATH or RUNPATH, with $ORIGIN filled in.
  bool own_folders_come_first = false;  ///< An RPATH comes before LD_LIBRARY_PATH; a RUNPATH after.
};

Linkage read_linkage(const std::filesystem::path& file);

struct DynamicSymbol {
  std::string name;
  bool defined = false;
  bool weak = false;
  std::uint64_t offset = 0;  ///< From the load base.
  std::uint64_t size = 0;
};

/// The functions that the file exports, and the symbols that it imports.
std::vector<DynamicSymbol> read_dynamic_symbols(const std::filesystem::path& file);

/// A text that changes when a program, library or script is rebuilt or edited. Empty if there is no such
/// file.
std::string digest_of_code(const std::filesystem::path& file);

bool is_rust_symbol(const std::string& symbol);

/// For C++, and both of Rust's schemes.
std::string demangle(const std::string& symbol);

}  // namespace crashrate
