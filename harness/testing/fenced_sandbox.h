#pragma once

#include "fence/fence.h"
#include "os/variables.h"
#include "testing/sandbox.h"

namespace crashrate {

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(FenceKind kind, std::ostream* out) {
  *out << name_of(kind);
}

/// Runs each test behind both kinds of fence. For Landlock, bubblewrap fails as where namespaces are
/// forbidden.
class FencedSandbox : public Sandbox, public testing::WithParamInterface<FenceKind> {
 protected:
  void SetUp() override {
    if (!machine_has(GetParam())) GTEST_SKIP() << "this machine has no " << name_of(GetParam());
    if (GetParam() == FenceKind::landlock) forbid_namespaces();
  }

  void forbid_namespaces() {
    const fs::path tool =
        write(".tools/bwrap", "#!/bin/sh\necho 'bwrap: No permissions to create new namespace'");
    set_variable("PATH", tool.parent_path().string() + ":" + variables().at("PATH"));
  }

 private:
  [[nodiscard]] bool machine_has(FenceKind kind) const {
    if (kind == FenceKind::landlock) return syscall(444, nullptr, 0, 1) > 0;
    return execute(
               {"bwrap", "--ro-bind", "/", "/", "--overlay-src", folder(), "--tmp-overlay", folder(), "true"})
               .code == 0;
  }
};

#define BEHIND_BOTH_FENCES(Suite)                                                                     \
  INSTANTIATE_TEST_SUITE_P(Fence, Suite, testing::Values(FenceKind::namespaces, FenceKind::landlock), \
                           testing::PrintToStringParamName())

}  // namespace crashrate
