#include "testing/sandbox.h"

namespace crashrate {
namespace {

class CiOutput : public Sandbox {
 protected:
  CiOutput() {
    pretend_gpus(0);
    write("all/clean.toml", "command = ['true']\n[variant.capped]\nmax_rate = 0.01\ntrials = 2\n");
    write("all/gpu.toml", "command = ['true']\ngpu = true\n");
    write("all/noisy.toml", "command = ['./noisy.sh']\n");
    write("all/noisy.sh", R"(#!/bin/sh
printf ']]></failure>\033[31m\000\377\357\277\277 ```\n::add-mask::x ##[error]y\n'
exit 1
)");
  }

  /// As a strict parser reads it: the counts, and the elements within each test.
  [[nodiscard]] std::string junit() const {
    const Reply reply = execute({"python3", "-c", R"(
import xml.etree.ElementTree as tree
suite = tree.parse("junit.xml").find("testsuite")
print(*map(suite.get, ["tests", "failures", "errors", "skipped"]))
for test in suite.iter("testcase"): print(test.get("name"), *(part.tag for part in test if part.tag != "system-out"))
)"});
    return reply.out + reply.err;
  }
};

TEST_F(CiOutput, JunitHasOneTestForEachVariantWhateverWasPrinted) {
  EXPECT_EQ(run({"all", "--all-variants", "--junit", "junit.xml"}).code, 1);
  EXPECT_EQ(junit(), "4 1 0 2\nclean\nclean:capped skipped\ngpu skipped\nnoisy failure\n");
}

TEST_F(CiOutput, ARunnerThatLostItsGpuIsNotGreen) {
  EXPECT_EQ(
      run({"all/clean.toml", "all/gpu.toml", "--max-rate", "0.5", "--no-skips", "--junit", "junit.xml"}).code,
      4);
  EXPECT_EQ(junit(), "2 0 1 0\nclean\ngpu error\n");
}

TEST_F(CiOutput, GithubGetsASummaryAndAnnotationsButNoCommandFromAChild) {
  set_variable("GITHUB_ACTIONS", "true");
  set_variable("GITHUB_WORKSPACE", folder());
  set_variable("GITHUB_STEP_SUMMARY", write("summary.md", "earlier\n"));
  const Reply ran = crashrate({"run", "all", "-n", "2"});
  const Reply shown = crashrate({"show", "--case", "noisy", "--trial", "1"});
  Strings commands;
  for (const auto& line : split(ran.out + ran.err + shown.out, "\n")) {
    if (trim(line).starts_with("::") || contains(line, "##["))
      commands.push_back(line.substr(0, line.find("::", 2)));
  }
  EXPECT_THAT(commands, ElementsAre("::warning file=all/gpu.toml,title=gpu",
                                    "::error file=all/noisy.toml,title=noisy"));
  EXPECT_THAT(os::read_file(folder() / "summary.md"),
              testing::AllOf(testing::StartsWith("earlier\n"), HasSubstr("| noisy | **failed** |"),
                             HasSubstr("| clean | passed |")));
}

TEST_F(CiOutput, EachFailureGetsABundleThatReplays) {
  write("all/crash.toml", fmt::format("command = ['{}', 'segv']\n", victim_path()));
  run({"all", "--max-rate", "0.5", "--bundles", "out"});
  EXPECT_THAT(os::glob(folder(), "out/*"),
              ElementsAre(folder() / "out/2-crash.zip", folder() / "out/4-noisy.zip"));
  EXPECT_EQ(crashrate({"replay", "out/2-crash.zip", "--yes", "-n", "1", "--json", "-"}).json()["reproduced"],
            true);
}

}  // namespace
}  // namespace crashrate
