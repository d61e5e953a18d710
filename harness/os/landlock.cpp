#include "os/landlock.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>

#include "os/files.h"

namespace crashrate::os {
namespace {

// The kernel's interface is written out, because the headers of the oldest systems that build this lack it.
constexpr long create_ruleset = 444;
constexpr long add_rule = 445;
constexpr int ask_for_version = 1;
constexpr int rule_for_path = 1;

constexpr std::uint64_t right_to_write = 1U << 1;
constexpr std::uint64_t rights_to_make_and_remove = 0x1ff0;
constexpr std::uint64_t right_to_move = 1U << 13;      // From version 2.
constexpr std::uint64_t right_to_truncate = 1U << 14;  // From version 3.
constexpr std::uint64_t scope_of_signals = 1U << 1;    // From version 6.

struct Ruleset {
  std::uint64_t file_rights;
  std::uint64_t network_rights;
  std::uint64_t scopes;
};

struct __attribute__((packed)) PathRule {
  std::uint64_t rights;
  std::int32_t descriptor;
};

long landlock_version() {
  return syscall(create_ruleset, nullptr, 0, ask_for_version);
}

}  // namespace

bool has_landlock() {
  return landlock_version() >= 1;
}

Fd landlock_rules(const std::vector<fs::path>& writable) {
  const long version = landlock_version();
  const std::uint64_t for_file = right_to_write | (version >= 3 ? right_to_truncate : 0);
  const std::uint64_t for_folder = for_file | rights_to_make_and_remove | (version >= 2 ? right_to_move : 0);
  const Ruleset handled{for_folder, 0, version >= 6 ? scope_of_signals : 0};
  Fd rules(static_cast<int>(syscall(create_ruleset, &handled, sizeof handled, 0)), "make Landlock's rules");
  for (const auto& path : writable) {
    const int opened = open(path.c_str(), O_PATH | O_CLOEXEC);
    if (opened < 0) continue;
    const Fd place(opened, "");
    const PathRule rule{is_folder(path) ? for_folder : for_file, place.get()};
    if (syscall(add_rule, rules.get(), rule_for_path, &rule, 0) != 0)
      throw_errno("make Landlock's rule for " + path.string());
  }
  return rules;
}

}  // namespace crashrate::os
