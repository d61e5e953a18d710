#pragma once

#include "inspect/symbols.h"
#include "os/ptrace.h"

struct Dwfl;
struct Dwfl_Module;

namespace crashrate {

/// Walks the stacks of one stopped process, from registers that the caller has read.
class Unwinder {
 public:
  struct Step {
    std::uint64_t pc = 0;
    bool interrupted = false;  ///< It was stopped here, and `pc` is no return address.
    std::size_t skipped = 0;   ///< Steps that are left out just before it.
  };

  /// `tid` is any thread of the process that is stopped now, here and below.
  Unwinder(pid_t tid, Symbols& symbols);
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;
  ~Unwinder();

  /// Innermost first. Of a very deep stack, the innermost 192 and the outermost 64, which tell the phase.
  std::vector<Step> walk(pid_t tid, const os::Registers& registers);

  /// Names the steps of the last walk, and notes the build id of each file that they pass through.
  std::vector<Frame> describe(std::span<const Step> steps, Variables& build_ids);

 private:
  struct Callbacks;

  [[nodiscard]] Dwfl_Module* module_at(std::uint64_t address) const;

  const std::filesystem::path& readable(const std::string& path);

  Symbols& symbols_;
  std::map<std::string, std::filesystem::path> readable_;
  std::map<std::string, Symbols::Table> tables_;
  Dwfl* session_;
  pid_t tid_;
  os::Registers registers_;
};

}  // namespace crashrate
