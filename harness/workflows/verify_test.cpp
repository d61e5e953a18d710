#include "os/files.h"
#include "testing/repository.h"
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

TEST_F(Strangers, AreToldOfAnExceptionFromTheLineThatCrashedButNotThatItIsAFix) {
  make_package(".", false);
  write("x.py", "import faulthandler; faulthandler.enable()\nimport cells\ncells.read(None)");
  run({"x.py", "-n", "10"});
  crashrate({"report", "-o", "bundle.zip"});
  set_variable("PYTHONPATH", folder() / "installed");
  const auto replay_with = [&](const std::string& module) {
    write("installed/cells.py", module);
    const Reply reply = crashrate({"replay", "bundle.zip", "--here", "--yes", "--json", "-"});
    EXPECT_EQ(reply.json()["fixed"], nullptr);
    return reply.words();
  };
  EXPECT_THAT(replay_with("def read(at): raise ValueError('no cell')"),
              HasSubstr("a fix only if you meant that: ValueError: no cell"));
  for (const char* module : {"raise ValueError('not set up')", "def renamed(at): pass"})
    EXPECT_THAT(replay_with(module), HasSubstr("Nothing was learnt"));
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

/// The crash is a model: a package stops refusing a null pointer.
class Maintainers : public Repository {
 protected:
  Maintainers() {
    write("repo/.gitignore", "*.so\n__pycache__\n");
    write("repo/cells.c", "int read_cell(int* at) { return at ? *at : -1; }");
    write("repo/cells/__init__.py",
          "import ctypes\ndef read(at):\n    if ctypes.CDLL(__path__[0] + '/libcells.so').read_cell(at) < 0: "
          "raise ValueError('no cell')");
    write("repo/x.py",
          "import cells, faulthandler\nfaulthandler.enable()\ntry: cells.read(None)\nexcept ValueError: "
          "pass\n");
    fs::create_directory(folder() / "out");
    shell("commit good; sed -i 's/at ? \\*at : -1/*at/' cells.c; commit bad");
  }

  [[nodiscard]] Reply replay() const { return in_repo({"replay", folder() / "out/bundle.zip", "--here"}); }

  const std::string build = "cc -shared -fPIC cells.c -o cells/libcells.so";
};

TEST_F(Maintainers, HaveTheirSourcesTestedAndNotAnOldBuildThatIsInstalled) {
  const Reply triaged = in_repo(
      {"triage", "x.py", "--git", "good..bad", "--build", build, "--no-install", "-j", "2", "-o", "../out"});
  ASSERT_EQ(triaged.json()["introduced_in"], hash_of("bad")) << triaged.err;
  shell("git checkout -q good; " + build + "; git checkout -q bad");
  set_variable("PYTHONPATH", folder() / "repo");
  EXPECT_EQ(replay().json()["fixed"], false);
  shell("git checkout -q good");
  const Reply fixed = replay();
  EXPECT_EQ(fixed.json()["fixed"], true) << fixed.err;
}

TEST_F(Maintainers, AreToldIfTheirBuildIsOlderThanTheirSources) {
  shell(build);
  in_repo({"run", "x.py", "-n", "10"});
  in_repo({"report", "-o", "../out/bundle.zip"});
  shell("git checkout -q good; " + build);
  EXPECT_EQ(replay().json()["fixed"], true);
  shell("git checkout -q bad; touch -d 2001-01-01 cells/libcells.so");
  const Reply stale = replay();
  EXPECT_EQ(stale.json()["fixed"], nullptr);
  EXPECT_THAT(stale.words(), HasSubstr("your build is older than cells.c"));
}

TEST_F(Maintainers, ShareNoDataThatOnlyTheirBuildReadAndKeepTheirEnvironment) {
  write("repo/customers.csv", "");
  shell("commit data; echo >local.cfg");
  const std::string installs =
      "python3 -c 'import sysconfig as s; open(s.get_path(\"purelib\") + \"/planted.py\", \"w\")'";
  execute({"python3", "-m", "venv", "--without-pip", "venv"});
  in_repo({"run", "x.py", "-n", "1", "--environment", "../venv", "--imports", "planted", "--build",
           "cat *.csv *.cfg; " + installs + "; " + build});
  EXPECT_THAT(os::glob(folder(), "venv/lib/*/site-packages/*"), IsEmpty());
  const auto report = in_repo({"report", "-o", "../bundle.zip"}).json();
  EXPECT_THAT(report["files"].dump(),
              testing::AllOf(HasSubstr("cells.c"), Not(HasSubstr("customers")), Not(HasSubstr("local.cfg"))));
  EXPECT_EQ(report["left_out"].size(), 2);
}

}  // namespace
}  // namespace crashrate
