#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// Runs a shipped case against real libraries: those of $CRASHRATE_TEST_ENVIRONMENT, or else the caller's.
class Repro : public Sandbox, public testing::WithParamInterface<const char*> {
 protected:
  /// Real libraries may need this machine's settings, such as CUDA_VISIBLE_DEVICES.
  Repro() {
    for (const auto& [name, value] : os::current_variables()) {
      if (!variables().contains(name) && !name.starts_with("GITHUB_")) set_variable(name, value);
    }
  }
};

TEST_P(Repro, EndsAsItsCaseExpects) {
  Strings arguments{GetParam(), "-n", "2", "--seed", "1"};
  const std::string environment = os::variable("CRASHRATE_TEST_ENVIRONMENT");
  if (!environment.empty()) arguments.insert(arguments.end(), {"--environment", environment});
  const std::string name = GetParam();
  if (!name.ends_with(":cpu") && !fs::exists("/dev/nvidiactl")) GTEST_SKIP() << "there is no GPU";
  const std::string python = environment.empty() ? "python3" : environment + "/bin/python3";
  for (const auto& module : name.starts_with("torch-") ? split(name, "-") : Strings{"torch"}) {
    if (execute({python, "-c", "import importlib.util as u, sys; exit(not u.find_spec(sys.argv[1]))", module})
            .code != 0)
      GTEST_SKIP() << module << " is not installed";
  }
  if (name.ends_with(":second-cudnn") && !contains(execute({"/sbin/ldconfig", "-p"}).out, "libcudnn.so.9"))
    GTEST_SKIP() << "the system has no cuDNN 9";
  const Reply reply = run(arguments);
  ASSERT_NE(reply.out, "") << reply.err;

  EXPECT_EQ(reply.result()["trials"], 2) << reply.result()["reason"];
  // A known crash need not show in two trials, but any ending that its case does not expect gives exit 1.
  // If both end in a way that it allows, that is inconclusive.
  const auto is_allowed = [](const nlohmann::json& group) { return group["role"] == "allowed"; };
  const auto failures = reply.result()["failures"];
  const bool is_all_allowed = reply.result()["outcomes"]["failed"] == 2 && !failures.empty() &&
                              std::ranges::all_of(failures, is_allowed);
  EXPECT_EQ(reply.code, is_all_allowed ? 3 : 0) << reply.err;
  if (reply.result()["expect"] == "clean") {
    EXPECT_THAT(output_of_trial(), HasSubstr(" right"));
  }
}

std::string repro_test_name(const testing::TestParamInfo<const char*>& info) {
  std::string name = info.param;
  std::ranges::replace_if(name, [](char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Cpu, Repro,
                         testing::Values("conv1x1-backward:cpu", "cufft-plan-many:cpu",
                                         "chunk-index-backward:cpu", "thread-at-exit:cpu"),
                         repro_test_name);
INSTANTIATE_TEST_SUITE_P(Gpu, Repro,
                         testing::Values("conv1x1-backward", "conv1x1-backward:kernel-3",
                                         "conv1x1-backward:nondeterministic", "conv1x1-backward:cudnn-direct",
                                         "conv1x1-backward:second-cudnn", "cufft-plan-many",
                                         "cufft-plan-many:cufft-direct", "cufft-plan-many:eager",
                                         "chunk-index-backward", "chunk-index-backward:slice",
                                         "cufft-cache-race", "thread-at-exit", "torch-cupy", "torch-jax",
                                         "stream-race", "stream-race:set-stream"),
                         repro_test_name);

}  // namespace
}  // namespace crashrate
