#include "os/files.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// The crashes are models.
class Strangers : public Sandbox {
 protected:
  Reply verify() const { return crashrate({"report", "--verify", "-o", "bundle.zip"}); }

  /// A package whose library crashes, or has been mended.
  void make_package(const fs::path& place, bool is_mended) const {
    write(place / "cells/__init__.py",
          "import ctypes\nread = ctypes.CDLL(__path__[0] + '/libcells.so').read_cell");
    write("cells.c",
          is_mended ? "int read_cell(int* at) { return !at; }" : "int read_cell(int* at) { return *at; }");
    ASSERT_EQ(execute({"cc", "-shared", "-fPIC", "cells.c", "-o", place / "cells/libcells.so"}).code, 0);
  }
};

TEST_F(Strangers, HaveNoneOfTheUsersVariablesOrFiles) {
  set_variable("MODE", "139");
  run({"-n", "2", "--", "sh", "-c", "exit $MODE"});
  EXPECT_EQ(verify().code, 3);

  write("mode", "139");
  const std::string top = folder();
  run({"-n", "2", "--", "sh", "-c", "exit $(cat \"$0$1/mode\")", top.substr(0, 3), top.substr(3)});
  const Reply reply = verify();
  EXPECT_EQ(reply.code, 3);
  EXPECT_THAT(reply.words(), HasSubstr("/mode, which a stranger would not have"));
}

TEST_F(Strangers, LearnWhatWasCheckedAndAMaintainerWhetherItIsFixed) {
  set_variable("CRASHRATE_CACHE", folder() / ".cache");
  make_package(".", false);
  write("x.py", "import cells\ncells.read(None)");
  run({"x.py", "-n", "10"});
  EXPECT_THAT(verify().words(),
              HasSubstr("in the run's own environment, so its list of packages is not checked"));
  const Strings replay{"replay", "bundle.zip", "--here", "--yes", "--json", "-"};
  EXPECT_THAT(crashrate(replay).words(),
              HasSubstr("It used the bundle's own copy of cells, so it says nothing of yours"));

  set_variable("PYTHONPATH", folder() / "installed");
  for (const bool is_mended : {false, true}) {
    make_package("installed", is_mended);
    const Reply reply = crashrate(replay);
    EXPECT_EQ(reply.json()["fixed"], is_mended) << reply.err;
    EXPECT_THAT(reply.words(),
                HasSubstr("It used your own cells, from " + (folder() / "installed/cells").string()));
  }
}

TEST_F(Strangers, TakeAnExceptionForAFixOnlyIfTheLineThatCrashedRaisesIt) {
  make_package(".", false);
  write("x.py", "import faulthandler; faulthandler.enable()\nimport cells\ncells.read(None)");
  run({"x.py", "-n", "10"});
  crashrate({"report", "-o", "bundle.zip"});
  set_variable("PYTHONPATH", folder() / "installed");
  const auto is_fixed_by = [&](const std::string& module) {
    write("installed/cells.py", module);
    return crashrate({"replay", "bundle.zip", "--here", "--yes", "--json", "-"}).json()["fixed"];
  };
  EXPECT_EQ(is_fixed_by("def read(at): raise ValueError('no cell')"), true);
  EXPECT_EQ(is_fixed_by("raise ValueError('not set up')"), nullptr);
  EXPECT_EQ(is_fixed_by("def renamed(at): pass"), nullptr);
}

TEST_F(Strangers, GetBinariesOnlyIfTheBuildFailsAndThatIsFenced) {
  write("x.c", "int main() { return *(volatile int*)0; }");
  write("x.toml", "command = ['./x']\nbuild = 'echo >>\"$LOG\"; $COMPILER x.c -o x'");
  set_variable("LOG", folder() / "log");
  set_variable("COMPILER", "cc");
  run({"x.toml", "-n", "2"});
  EXPECT_THAT(verify().words(), HasSubstr("built from its sources. The same bug showed."));
  set_variable("COMPILER", "false");
  const Reply reply = crashrate({"replay", "bundle.zip", "--yes", "--json", "-"});
  EXPECT_THAT(reply.words(),
              testing::AllOf(HasSubstr("$COMPILER x.c -o x"),
                             HasSubstr("so the bundle's own binaries were used"), HasSubstr("Reproduced")));
  if (!reply.result()["conditions"]["fence"].is_null()) {
    EXPECT_EQ(os::read_file(folder() / "log"), "\n");
  }
}

}  // namespace
}  // namespace crashrate
