#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "model/stack.h"

namespace crashrate {

/// Names for places in ELF files. Each file's table is read once, and serves every later trial.
class Symbols {
 public:
  class File;

  Symbols();
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;
  ~Symbols();

  struct Place {
    std::string function;
    std::string source;
    std::string build_id;
  };

  /// `offset` is from the file's load base. What is not known is empty.
  Place look_up(const std::filesystem::path& file, std::uint64_t offset);

 private:
  std::map<std::string, std::unique_ptr<File>> files_;  ///< By identity, since a path can get another file.
};

}  // namespace crashrate
