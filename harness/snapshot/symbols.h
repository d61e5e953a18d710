#pragma once

#include <functional>
#include <map>
#include <memory>

#include "model/stack.h"

namespace crashrate {

/// Names for places in ELF files. Each file's table is read once, and serves every later trial.
class Symbols {
 public:
  Symbols();

  struct Place {
    std::string function;
    SourceLine source;
    std::string build_id;

    std::vector<CodePlace> inlined;
  };

  /// Takes an offset from the file's load base. What is not known is empty.
  using Table = std::function<Place(std::uint64_t offset)>;

  Table table_of(const fs::path& file);

 private:
  class File;

  std::map<std::string, std::shared_ptr<File>> files_;  ///< By identity, since a path can get another file.
};

}  // namespace crashrate
