#include <csignal>

#include "environments/environment_file.h"
#include "environments/releases.h"
#include "model/serial.h"
#include "testing/wheelhouse.h"

namespace crashrate {
namespace {

using EnvironmentFile = Sandbox;

TEST_F(EnvironmentFile, ReadsWhatCondaExports) {
  const Requirements needs = read_requirements(
      write("environment.yml",
            "\xEF\xBB\xBFname: base\r\nchannels:\r\n  - pytorch\r\n  - nodefaults\r\ndependencies:\r\n"
            "  - python=3.10.13=hd12c33a_0\r\n  - pip:\r\n      - sigpy==0.1.25\r\n"
            "variables:\r\n  A: 1\r\nprefix: /home/someone/env\r\n"));
  EXPECT_EQ(to_text(needs), to_text(Requirements{.channels = {"pytorch"},
                                                 .conda = {"python=3.10.13=hd12c33a_0"},
                                                 .pip = {"sigpy==0.1.25"},
                                                 .variables = {{"A", "1"}}}));
  const Requirements listed = read_requirements(write(
      "list.txt", "# $ conda create --name <env> --file <this file>\nzlib=1.3=h0\nsix=1.16.0=pypi_0\n"));
  EXPECT_THAT(listed.conda, ElementsAre("zlib=1.3=h0"));
  EXPECT_THAT(listed.pip, ElementsAre("six==1.16.0"));
}

TEST_F(EnvironmentFile, ReadsWhatPipFreezes) {
  write("sub/more.txt", "six==1.16.0 \\\r\n  --hash=sha256:00  # why\r\n");
  const Requirements needs =
      read_requirements(write("requirements.txt",
                              "\xEF\xBB\xBF# python 3.8\r\n-r sub/more.txt\r\npkg-resources==0.0.0\r\n"
                              "numpy @ file:///gone/numpy_1/work\r\n-e ./sub\r\n"));
  EXPECT_EQ(needs.python, "3.8");
  EXPECT_THAT(needs.pip,
              ElementsAre("six==1.16.0    --hash=sha256:00", "numpy", testing::EndsWith("my%20work/sub")));
  EXPECT_THAT(needs.remarks, ElementsAre(HasSubstr("numpy")));
}

TEST_F(EnvironmentFile, ErrorsNameTheCause) {
  EXPECT_THAT(error_from([&] { read_requirements(write("a.yml", "dependencies:\n  - [")); }),
              HasSubstr("not a valid environment file"));
  EXPECT_THAT(error_from([&] { read_requirements(write("b.yml", "name: x")); }),
              HasSubstr("no list of dependencies"));
  EXPECT_THAT(error_from([&] { read_requirements(write("c.txt", "-r c.txt")); }),
              HasSubstr("again and again"));
  EXPECT_THAT(error_from([&] { read_requirements(write("d.txt", "# nothing")); }),
              HasSubstr("names no package"));
}

TEST(CondaVersions, AreOrderedByValueWithPreReleasesFirst) {
  const Strings ordered{"1.0.dev1", "1.0a1", "1.0rc1", "1.0", "1.0.post1", "1.9.2", "1.10", "1!0.1"};
  for (std::size_t index = 1; index < ordered.size(); ++index) {
    EXPECT_TRUE(is_older(ordered[index - 1], ordered[index]) && !is_older(ordered[index], ordered[index - 1]))
        << ordered[index];
  }
}

using Environments = Wheelhouse;

TEST_F(Environments, AreAskedForBuiltOnceByContentRecordedAndPruned) {
  wheel("lib", "1.0", {{"__init__.py", ""}});
  write("a.txt", "lib==1.0\n");
  write("b.txt", "# the same\r\nlib==1.0\r\n");
  write("x.py", "import lib");
  const Reply refused = run({"x.py", "--environment", "a.txt"});
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, testing::AllOf(HasSubstr("lib==1.0"), HasSubstr("--yes")));
  EXPECT_EQ(cached(), 0);

  const Reply built = run({"-n", "1", "x.py", "--environment", "a.txt", "--yes"});
  ASSERT_EQ(built.code, 0) << built.err;
  EXPECT_THAT(built.result()["conditions"]["packages"].dump(),
              HasSubstr(R"("name":"lib","source":null,"version":"1.0")"));
  EXPECT_EQ(run({"-n", "1", "x.py", "--environment", "b.txt"}).code, 0);
  EXPECT_EQ(run({"-n", "1", "x.py"}).code, 1);
  EXPECT_EQ(cached(), 1);
  crashrate({"cache", "prune", "--older-than", "1d", "--yes"});
  EXPECT_EQ(cached(), 1);
  crashrate({"cache", "prune", "--yes"});
  EXPECT_EQ(cached(), 0);
}

TEST_F(Environments, TakeFrozenPinsThatConflict) {
  wheel("lib", "2.0", {{"__init__.py", ""}});
  wheel("app", "1.0", {{"__init__.py", "import lib"}}, "lib==1.0");
  write("frozen.txt", "app==1.0\nlib==2.0\n");
  const Reply reply =
      run({"-n", "1", "--environment", "frozen.txt", "--yes", "--", "python3", "-c", "import app"});
  EXPECT_EQ(reply.code, 0) << reply.err;
}

/// Its conda is a model, which makes a prefix and then does what the test says.
class ModelConda : public Sandbox {
 protected:
  ModelConda() {
    set_variable("CRASHRATE_CACHE", folder() / "cache");
    set_variable("PATH", (folder() / "bin:").string() + os::variable("PATH"));
    write("environment.yml", "dependencies: [tool]");
  }
  void conda_ends_with(const std::string& ending) const {
    write("bin/micromamba", fmt::format("#!/bin/sh\nmkdir -p \"$4/conda-meta\"; cd '{}'; echo >>installs\n{}",
                                        folder().string(), ending));
  }
  [[nodiscard]] Running start_run() const {
    return start({"run", "-n", "1", "--yes", "--environment", "environment.yml", "--", "true"});
  }
};

TEST_F(ModelConda, AFailedOrKilledInstallNeverLooksComplete) {
  conda_ends_with("echo nothing provides tool >&2; exit 1");
  const Reply failed = start_run().finish();
  EXPECT_EQ(failed.code, 4);
  EXPECT_THAT(failed.out, HasSubstr("nothing provides tool"));

  make_fifo("fifo");
  conda_ends_with("echo >fifo; exec sleep 600");
  Running running = start_run();
  std::ignore = lines_of("fifo");
  kill(running.pid(), SIGKILL);
  running.finish();

  conda_ends_with("");
  EXPECT_EQ(start_run().finish().code, 0);
  EXPECT_EQ(start_run().finish().code, 0);
  EXPECT_EQ(os::read_file(folder() / "installs"), "\n\n\n");
}

}  // namespace
}  // namespace crashrate
