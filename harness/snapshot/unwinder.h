#pragma once

#include <deque>
#include <span>

#include "snapshot/image.h"
#include "snapshot/symbols.h"

struct Dwfl;
struct Dwfl_Module;

namespace crashrate {

/// Walks the stacks of one process.
class Unwinder {
 public:
  struct Step {
    std::uint64_t pc = 0;
    bool interrupted = false;  ///< It was stopped here, and `pc` is no return address.
    std::size_t skipped = 0;   ///< Steps that are left out just before it.
    std::uint64_t sp = 0;
  };

  Unwinder(const ProcessImage& image, Symbols& symbols);
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;
  ~Unwinder();

  /// Innermost first. Of a very deep stack, the innermost 192 and the outermost 64, which tell the phase.
  /// `is_executing` says that the pc is known to be in code, and is no bad pointer that was called.
  std::vector<Step> walk(const os::Registers& registers, bool is_executing = false);

  /// Names the steps of the last walk, and notes the build id of each file that they pass through.
  std::vector<Frame> describe(std::span<const Step> steps, Variables& build_ids);

 private:
  struct Callbacks;

  std::vector<Step> walk_from(const os::Registers& registers, bool is_executing);
  void walk_past_handlers(std::vector<Step>& steps);
  [[nodiscard]] bool is_in_vdso(std::uint64_t address) const;
  [[nodiscard]] Dwfl_Module* module_at(std::uint64_t address) const;

  const ProcessImage& image_;
  Symbols& symbols_;
  std::deque<std::string> copies_;  ///< Of the files that only its memory holds, which libelf points into.
  std::map<std::string, Symbols::Table> tables_;
  Dwfl* session_;

  os::Registers registers_;
};

}  // namespace crashrate
