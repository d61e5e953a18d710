#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// On torch for the CPU.
class Operators : public Sandbox {
 protected:
  void SetUp() override {
    if (!use_torch()) GTEST_SKIP() << "torch is not installed";
  }

  Reply reduce(const std::string& script, const Strings& flags = {}) {
    write("job.py", "import torch\n" + script + "\n");
    return crashrate(concat({{"reduce", "--operators", "job.py", "-o", "out", "--json", "-"}, flags}));
  }

  /// Compiling takes longer than all the rest.
  void have_no_compiler() { set_variable("CXX", "/nonexistent"); }
};

// https://github.com/pytorch/pytorch/issues/197099
TEST_F(Operators, ARealCrashInBackwardBecomesItsForwardInPythonAndCpp) {
  const Reply reply = reduce(R"(layer = torch.nn.Linear(40, 24)
for rows in (9, 5, 0):
    spread = torch.nn.functional.pdist(layer(torch.randn(rows, 40)))
    spread.sum().backward())");
  if (reply.result()["faults"]["count"] == 0) GTEST_SKIP() << "this torch does not have the bug";
  const auto answer = reply.json();
  ASSERT_EQ(answer["verdict"], "reduced") << answer["summary"];
  EXPECT_THAT(answer["minimal"], ElementsAre("aten::_pdist_forward"));
  EXPECT_THAT(answer["only_with"], ElementsAre("a size of 0 in self"));
  EXPECT_EQ(answer["verified"]["faults"]["count"], 10);
  EXPECT_EQ(answer["cpp_verified"]["faults"]["count"], 10);
  EXPECT_EQ(answer["script_text"], os::read_file(folder() / "out/repro.py"));
  EXPECT_THAT(os::read_file(answer["cpp"].get<std::string>()), HasSubstr("at::_ops::_pdist_forward::call("));

  const auto fault = reply.result()["signatures"].at(0);
  EXPECT_EQ(fault["operator"]["name"], "aten::_pdist_backward");
  EXPECT_EQ(fault["operator"]["pass"], "backward");
  EXPECT_THAT(fault["operator"]["inputs"][1]["shape"], ElementsAre(0, 24));
  EXPECT_EQ(fault["location"]["line"], 4);
}

TEST_F(Operators, RealValuesAreUsedOnlyIfNeededAndStayOutOfReports) {
  have_no_compiler();
  const Reply reply = reduce("torch._assert_async(torch.tensor([7.0, 7.0, 0.0])[2:])");
  const auto answer = reply.json();
  ASSERT_EQ(answer["verdict"], "reduced") << answer["summary"];
  EXPECT_THAT(answer["only_with"], ElementsAre("the real values of self"));
  EXPECT_TRUE(answer["cpp"].is_null());
  const std::string file = answer["needs"].at(0);
  EXPECT_EQ(os::read_file(folder() / "out" / file), std::string(12, '\0'))
      << "the operator never saw the sevens";

  const Strings report{"report", "-o", "bundle.zip", "--json", "-"};
  const auto without = crashrate(report).json();
  EXPECT_THAT(without["files"].dump(), Not(HasSubstr(file)));
  EXPECT_THAT(without["left_out"].dump(), HasSubstr("real values"));
  EXPECT_THAT(without["title"], HasSubstr("only with the real values of"));
  EXPECT_THAT(crashrate(concat({report, {"--include", "out/" + file}})).json()["files"].dump(),
              HasSubstr(file));
}

/// A model: the operator is a library's, and has the model of the driver fault.
TEST_F(Operators, FaultsOnTheDeviceStayUnderTheirCap) {
  pretend_gpus(1);
  set_variable("FAKE_CUDA", "13000");
  set_variable("PYTHONPATH", folder() / "site-packages");
  write("site-packages/model.py", fmt::format(R"(import ctypes as c, torch
library = torch.library.Library("model", "DEF")
library.define("read(Tensor x) -> Tensor")
def read(x):
    if x.storage_offset():
        open("{}/faults", "a", buffering=1).write("one\n")
        driver = c.CDLL("libcuda.so.1")
        driver.cuLaunchKernel(b"read", 1, 1, 1, 1, 1, 1, 0, None, c.pointer(c.pointer(c.c_int(-1))), None)
        raise RuntimeError(f"CUDA error: {{driver.cuCtxSynchronize()}}")
    return x + 1
library.impl("read", read, "CPU")
)",
                                              folder().string()));
  const Reply reply = reduce("import model\ntorch.ops.model.read(torch.ones(99)[3:])",
                             {"--allow-write", ".", "--max-device-faults", "3", "--gpu-dump"});
  EXPECT_EQ(reply.json()["verdict"], "reduced") << reply.json()["summary"];
  EXPECT_EQ(lines_of("faults").size(), 3);
  EXPECT_EQ(reply.json()["device_faults"], 3);
  EXPECT_THAT(reply.json()["only_with"], IsEmpty());
  EXPECT_THAT(reply.words(), testing::AllOf(HasSubstr("this will fault the GPU again, at most 2 times"),
                                            HasSubstr("It was not shrunk")));
}

TEST_F(Operators, AnOperatorThatFailsBeforeDispatchIsFound) {
  have_no_compiler();
  const Reply reply = reduce("torch.ones(2, 6).relu().tensor_split(0)");
  ASSERT_EQ(reply.json()["verdict"], "reduced") << reply.json()["summary"];
  EXPECT_THAT(reply.json()["minimal"], ElementsAre("aten::tensor_split"));
  EXPECT_THAT(reply.json()["only_with"], ElementsAre("sections=0"));
}

TEST_F(Operators, AnErrorThatWasCaughtIsNotTheFault) {
  const Reply reply = reduce(R"(try: torch.ones(3, 2) @ torch.ones(3, 2)
except RuntimeError as error: print(error)
raise RuntimeError("bad config"))");
  EXPECT_EQ(reply.code, 3);
  EXPECT_TRUE(reply.json()["operator"].is_null());
  EXPECT_THAT(reply.json()["summary"], HasSubstr("it was in no torch operator"));
  EXPECT_FALSE(exists(folder() / "out"));
}

TEST_F(Operators, NeverOverwriteTheUsersFiles) {
  write("out/repro.cpp", "mine");
  const Reply reply = reduce("");
  EXPECT_EQ(reply.code, 2);
  EXPECT_THAT(reply.err, HasSubstr("would overwrite"));
}

}  // namespace
}  // namespace crashrate
