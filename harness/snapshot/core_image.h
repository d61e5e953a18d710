#pragma once

#include <set>

#include "snapshot/core_file.h"
#include "snapshot/image.h"

namespace crashrate {

/// A process as its core has it, with the parts of its files that the core leaves out.
class CoreImage final : public ProcessImage {
 public:
  /// `written` is the core's own time, since 1970.
  CoreImage(const CoreFile& core, os::Seconds written);

  std::string read(std::uint64_t address, std::size_t size) const override;
  std::optional<os::Registers> registers(int thread) const override {
    return os::registers_of(thread, core_.threads);
  }
  std::optional<os::SystemCall> system_call(int thread) const override {
    return os::interrupted_call(core_.raw_registers.at(thread),
                                [this](std::uint64_t at) { return read_word(at); });
  }
  const std::vector<os::proc::Mapping>& mappings() const override { return mappings_; }
  Process outline() const override {
    return {.pid = core_.pid, .command = command_, .directory = directory_};
  }
  std::string program() const override;
  /// Empty for one that is not as it was.
  fs::path file(const std::string& path) const override;
  Variables first_variables() const override { return variables_; }

  /// The programs and libraries that are another file now, and those that are not there.
  std::set<std::string> changed;
  std::set<std::string> missing;

 private:
  void check_file(const os::proc::Mapping& first, os::Seconds written);
  [[nodiscard]] std::string_view dumped(std::uint64_t address, std::size_t size) const;
  [[nodiscard]] std::string read_part(std::uint64_t address, std::size_t size) const;

  const CoreFile& core_;
  std::vector<os::proc::Mapping> mappings_;
  Strings command_;
  Variables variables_;
  std::string directory_;
};

}  // namespace crashrate
