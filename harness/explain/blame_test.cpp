#include "explain/blame.h"

#include <csignal>

#include "explain/ending.h"
#include "explain/own_code.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// A made-up SIGSEGV under a script of the user's.
class Blaming : public testing::Test {
 protected:
  static constexpr auto in_package = "/env/site-packages/kit/_core.so";
  const Frame python{"/usr/bin/python3", 1, "_PyEval_EvalFrameDefault"};
  const Frame kit{in_package, 1, "step"};
  const Frame ffi{"/usr/lib/libffi.so.8", 1, "ffi_call"};
  const Frame generated{"", 0x7000};
  Arm arm;

  Blaming() {
    arm.conditions.packages = {{"kit", "1", "pip"}, {"other", "1", "pip"}};
    arm.conditions.libraries = {{.path = in_package, .package = InstalledPackage{"kit", "1", "pip"}}};
  }

  Blame of(const std::string& script, const std::vector<Frame>& frames, std::uint64_t address = 8) {
    const Process process{.threads = {{.ids = {1}, .is_main = true, .is_culprit = true, .frames = frames}},
                          .python = {{.id = 1, .frames = {{"<module>", "/project/job.py", 2}}}}};
    Ending ending{.outcome = Outcome::crashed, .signal = SIGSEGV, .address = address, .processes = {process}};
    add_own_code("/project/job.py", script, ending.own_code.emplace());
    identify(ending);
    arm.groups = {{Role::fault, 1, 1, ending, "bug"}};
    return blame_of(arm, arm.groups.front());
  }
};

TEST_F(Blaming, APackageNeedsACallerThatCouldNotHaveBrokenIt) {
  EXPECT_EQ(of("import kit\nkit.step()", {kit, python}).package.value_or(InstalledPackage{}).name, "kit");
  EXPECT_EQ(of("\"\"\"No ctypes.\"\"\"\nimport kit\n# or threading", {kit, python}).party, Party::package);
  EXPECT_EQ(of("import kit, other\nkit.step(other.make())", {kit, python}).party, Party::unknown);
  EXPECT_EQ(of("import kit\nkit.array(buffer=bytes(8))", {kit, python}).party, Party::unknown);
  const Blame open = of("import kit\nkit.file.close()", {kit, python});
  EXPECT_EQ(open.party, Party::unknown);
  EXPECT_THAT(open.evidence, HasSubstr("close at /project/job.py:2"));
}

TEST_F(Blaming, AWildAddressAmongArraysMayBeTheCallersIndex) {
  EXPECT_EQ(of("import kit", {kit, python}, 1ULL << 40).party, Party::package);
  arm.conditions.libraries.push_back({.path = "/env/site-packages/numpy/_core/_multiarray_umath.so"});
  EXPECT_EQ(of("import kit", {kit, python}, 1ULL << 40).party, Party::unknown);
  EXPECT_EQ(of("import kit", {kit, python}).party, Party::package);
  arm.details.release_matters_in = "kit";
  EXPECT_EQ(of("import kit", {kit, python}, 1ULL << 40).party, Party::package);
}

TEST_F(Blaming, AForeignCallIsItsCallersUnlessItGotIntoALibrary) {
  const Blame blame = of("import ctypes", {{"/usr/lib/libc.so.6", 1, "strlen"}, ffi, python});
  EXPECT_EQ(blame.party, Party::user);
  EXPECT_EQ(blame.line.value_or(Location{}).line, 2);
  EXPECT_EQ(of("import ctypes", {kit, ffi, python}).party, Party::unknown);
}

TEST_F(Blaming, ADeadCallbackIsItsMakers) {
  EXPECT_EQ(of("import ctypes, kit\nkit.run(ctypes.CFUNCTYPE(None)(f))", {ffi, kit, python}).party,
            Party::user);
  EXPECT_EQ(of("import ctypes, kit\nkit.run(ctypes.sizeof(t))", {ffi, kit, python}).party, Party::unknown);
}

TEST_F(Blaming, CompiledPythonIsItsAuthorsUnlessARerunClearsIt) {
  const std::string script = "import numba\n@numba.njit\ndef f(): ...";
  EXPECT_EQ(of(script, {generated, kit, python}).party, Party::user);
  EXPECT_FALSE(package_of(arm.groups.front().ending, arm.conditions));
  EXPECT_EQ(of("import kit\n@kit.jit\ndef f(): ...", {generated, kit, python}).party, Party::unknown);
  arm.details.diagnosis = Diagnosis{.bug = "bug"};
  EXPECT_EQ(of(script, {generated, kit, python}).party, Party::unknown);
  arm.details.diagnosis->line = {"/project/job.py", 3};
  EXPECT_EQ(of(script, {generated, kit, python}).line.value_or(Location{}).line, 3);
}

TEST_F(Blaming, ANamespaceCalledCoreIsNotRusts) {
  const Frame caller{"/env/site-packages/other/_x.so", 1, "run"};
  EXPECT_EQ(of("import kit", {{in_package, 1, "core::step(int)"}, caller, python}).party, Party::package);
  EXPECT_EQ(of("import kit", {{in_package, 1, "core::ptr::read"}, caller, python}).party, Party::unknown);
}

}  // namespace
}  // namespace crashrate
