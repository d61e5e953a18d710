#include <csignal>

#include "base/pattern.h"
#include "os/variables.h"
#include "snapshot/gpu_dump.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// The recorder, against the model of the driver. A kernel faults if its parameter is negative.
class Launches : public Sandbox {
 protected:
  Launches() {
    pretend_gpus(1);
    set_variable("FAKE_CUDA", "13000");
    // It stands for a library, so its frames are not the user's.
    write("site-packages/gpu.py", R"(import ctypes as c
driver = c.CDLL("libcuda.so.1")
def look_up(flags=0, version=12000):
    found = c.c_void_p()
    driver.cuGetProcAddress_v2(b"cuLaunchKernel", c.byref(found), version, flags, None)
    return c.CFUNCTYPE(c.c_int, c.c_char_p, *[c.c_uint] * 7, *[c.c_void_p] * 3)(found.value)
usual, names = look_up(), {}
def launch(name, value=0, grid=1, stream=0, call=usual):
    name = names.setdefault(name, name.encode())
    return call(name, grid, 1, 1, 32, 1, 1, 0, stream, c.pointer(c.pointer(c.c_int(value))), None)
def finish():
    raise RuntimeError(f"CUDA error: {driver.cuCtxSynchronize()}")
)");
    set_variable("PYTHONPATH", folder() / "site-packages");
  }

  /// The script's own lines start at 2.
  nlohmann::json fault_of(const std::string& script, const Strings& flags = {}) {
    write("tr\xc3\xa4in.py", "from gpu import *\n" + script + "\nfinish()\n");
    const Reply reply = run(concat({{"-n", "1", "tr\xc3\xa4in.py"}, flags}));
    return reply.result()["signatures"].at(0);
  }

  static std::vector<int> lines_in(const nlohmann::json& launches) {
    std::vector<int> lines;
    for (const auto& launch : launches) lines.push_back(launch["location"]["line"]);
    return lines;
  }

  void use_old_driver() { set_variable("FAKE_CUDA", "12020"); }
};

TEST_F(Launches, TheDumpPicksOneAmongLaunchesOfTheSameKernelAndSize) {
  const auto fault =
      fault_of("launch('_Z3addi', 1)\nlaunch('_Z3addi', -1)\nlaunch('_Z3addi', 2)\nlaunch('scale')");
  EXPECT_EQ(fault["outcome"], "gpu_fault");
  EXPECT_EQ(fault["kernel"], "add(int)");
  EXPECT_EQ(fault["location"]["file"], (folder() / "tr\xc3\xa4in.py").string());
  EXPECT_EQ(fault["location"]["line"], 3);
  EXPECT_THAT(lines_in(fault["launches"]), ElementsAre(2, 3, 4, 5));
  EXPECT_EQ(fault["launches"][3]["kernel"], "scale");
  EXPECT_EQ(fault["launches"][3]["stream"], "default");
  EXPECT_THAT(crashrate({"show"}).words(),
              testing::ContainsRegex("In the kernel add, launched at .*in.py:3"));
  EXPECT_THAT(output_of_trial(), Not(HasSubstr("SM 1/132")));
  EXPECT_THAT(crashrate({"show", "--json", "-"}).out, Not(HasSubstr("libcrashrate_recorder")));
}

TEST_F(Launches, AKernelThatNeverEndsIsToldFromThoseAroundIt) {
  write("job.py", "from gpu import *\nlaunch('before')\nlaunch('endless')\nlaunch('after')\nfinish()\n");
  Running job = start({"watch", "--stall", "1s", "--", "python3", "job.py"});
  wait_until([&] { return contains(crashrate({"show"}).out, "endless"); });
  const auto hang = crashrate({"show", "--json", "-"}).result()["signatures"].at(0);
  EXPECT_TRUE(is_alive(job.pid()));
  kill(job.pid(), SIGTERM);
  job.finish();
  EXPECT_EQ(hang["cause"]["kind"], "kernel-running");
  EXPECT_EQ(hang["kernel"], "endless");
  EXPECT_EQ(hang["location"]["line"], 3);
}

TEST_F(Launches, AWatchedJobGetsItsLaunchAndItsDumpIsTheSameBug) {
  const auto trial = fault_of("launch('add', 1)\ndriver.cuCtxSynchronize()\nlaunch('_Z5scalei', -1)");
  EXPECT_EQ(crashrate({"watch", "--", "python3", "tr\xc3\xa4in.py"}).code, 1) << "the job sees its own error";
  const auto watched = crashrate({"show", "--json", "-"}).result()["signatures"].at(0);
  EXPECT_EQ(watched["kernel"], "scale(int)");
  EXPECT_EQ(watched["location"], trial["location"]);

  set_variable("CUDA_COREDUMP_FILE", "dump.%p");
  crashrate({"watch", "--gpu-dump", "--", "python3", "tr\xc3\xa4in.py"});
  EXPECT_EQ(crashrate({"show", "--json", "-"}).result()["signatures"][0]["location"], trial["location"]);
  const auto dumped =
      crashrate({"inspect", "--json", "-", os::glob(folder(), "dump.*").at(0)}).result()["signatures"].at(0);
  EXPECT_EQ(dumped["kernel"], "scale(int)");
  EXPECT_EQ(dumped["bug"], trial["bug"]);
}

TEST_F(Launches, ALaunchThatTheDumpContradictsIsNotCertain) {
  // The recorder leaves this version of the function alone.
  const auto fault = fault_of("launch('add', 1)\nlaunch('add', -1, call=look_up(version=99000))");
  EXPECT_EQ(fault["kernel"], "add");
  EXPECT_TRUE(fault["location"].is_null());
  EXPECT_EQ(fault["launches"].size(), 1);
}

TEST_F(Launches, AWarpThatHasExitedStillGivesTheKernelAndItsCandidates) {
  set_variable("FAKE_WARP_HAS_EXITED", "1");
  const auto fault = fault_of("launch('add', -1)\nlaunch('scale')\nlaunch('add', 2)");
  EXPECT_EQ(fault["kernel"], "add");
  EXPECT_TRUE(fault["location"].is_null());
  EXPECT_THAT(lines_in(fault["suspects"]), ElementsAre(2, 4));
  EXPECT_THAT(crashrate({"show"}).words(), HasSubstr("launched at one of 2 places"));
}

TEST_F(Launches, WithNoDumpTheSuspectsAreAllThatHadNotEnded) {
  use_old_driver();
  const auto fault = fault_of(R"(launch('a')
driver.cuCtxSynchronize()
launch('b', stream=16)
driver.cuEventRecord(5, 16)
launch('c', -1, stream=16)
launch('d', stream=32)
driver.cuStreamSynchronize(32)
driver.cuEventSynchronize(5)
driver.cuMemcpyDtoDAsync_v2(0, 0, 0, 16)
driver.cuStreamSynchronize(16)
launch('after the error'))");
  EXPECT_TRUE(fault["kernel"].is_null());
  EXPECT_TRUE(fault["location"].is_null());
  EXPECT_THAT(lines_in(fault["suspects"]), ElementsAre(6, 10));
}

TEST_F(Launches, TheOnlyLaunchThatHadNotEndedIsCertain) {
  use_old_driver();
  const auto fault = fault_of("launch('a')\ndriver.cuCtxSynchronize()\nlaunch('b', -1)");
  EXPECT_EQ(fault["kernel"], "b");
  EXPECT_EQ(fault["location"]["line"], 4);
  EXPECT_THAT(crashrate({"show"}).words(),
              testing::ContainsRegex("launched at .*in.py:4; noticed at .*in.py:5"));
}

TEST_F(Launches, AMatchForTheErrorsWordsKeepsTheDriverFromAborting) {
  EXPECT_EQ(fault_of("launch('add', -1)", {"--match", "text:CUDA error: 700"})["role"], "fault");
  EXPECT_EQ(fault_of("launch('add', -1)", {"--match", "exception:RuntimeError"})["role"], "fault");
}

TEST_F(Launches, OneThreadsWaitSaysNothingOfAnothersOwnStream) {
  use_old_driver();
  const auto fault = fault_of(R"(import threading
thread = threading.Thread(target=lambda: launch('theirs', -1, call=look_up(2)))
thread.start(), thread.join()
launch('ours', call=look_up(2))
driver.cuStreamSynchronize_ptsz(0))");
  EXPECT_EQ(fault["kernel"], "theirs");
  EXPECT_EQ(fault["launches"][0]["stream"], "thread 1");
  EXPECT_EQ(fault["launches"][1]["stream"], "thread 2");
}

TEST_F(Launches, AKernelInAGraphIsTracedToItsCaptureLongAgo) {
  const auto fault = fault_of(R"(driver.cuStreamBeginCapture_v2(16, 0)
launch('add', 1, stream=16)
launch('add', -1, stream=16)
driver.cuStreamEndCapture(16, None)
for step in range(20000): launch('scale')
driver.cuGraphLaunch(None, 16))");
  EXPECT_EQ(fault["location"]["line"], 4);
  EXPECT_EQ(fault["launches"].size(), 20);
  EXPECT_THAT(crashrate({"show"}).words(),
              testing::ContainsRegex("captured it at .*:4 and was launched at .*:7"));
}

TEST_F(Launches, NamesAndLinesSurviveWhenTheirTextsGoRoundTheRing) {
  const auto fault = fault_of(R"(def step(value): launch('add', value)
for number in range(1500): step(1), launch(str(number) * 2000)
step(-1)
import glob, os
print("bytes:", *map(os.path.getsize, glob.glob(os.environ["CRASHRATE_LAUNCHES"] + "*")), flush=True))");
  EXPECT_EQ(fault["location"]["line"], 2);
  EXPECT_THAT(output_of_trial(), HasSubstr("bytes: 8388672\n"));
}

TEST_F(Launches, AChildsFaultIsNotLaidOnItsParentsWork) {
  write("child.py", "from gpu import *\n\n\nlaunch('add', -1)\nfinish()\n");
  for (const char* version : {"13000", "12020"}) {
    set_variable("FAKE_CUDA", version);
    const auto fault =
        fault_of("launch('add')\nimport subprocess, sys\nsubprocess.run([sys.executable, 'child.py'])");
    EXPECT_THAT(fault["location"]["file"], testing::EndsWith("child.py")) << version;
  }
  set_variable("FAKE_CUDA", "13000");
  EXPECT_EQ(run({"-n", "1", "--", "sh", "-c", "python3 child.py; true"}).result()["outcomes"]["gpu_fault"],
            1);
}

TEST_F(Launches, WithoutTheRecorderTheLineThatNoticedIsNotTheLocation) {
  const auto fault = fault_of("launch('add', -1)", {"--trace", "off"});
  EXPECT_TRUE(fault["location"].is_null());
  EXPECT_TRUE(fault["launches"].is_null());
  EXPECT_EQ(fault["noticed"]["line"], 3);
}

TEST_F(Launches, ABugThatWasKnownWithoutItsKernelIsStillThatBug) {
  const std::string bug = fault_of("launch('add', -1)", {"--trace", "off"})["bug"];
  EXPECT_EQ(fault_of("launch('add', -1)", {"--match", "bug:" + bug})["role"], "fault");
}

TEST_F(Launches, AnOldDriverIsNeverAskedForAllOfTheMemory) {
  use_old_driver();
  const Strings show{"--", "sh", "-c",
                     "echo dump=$CUDA_ENABLE_COREDUMP_ON_EXCEPTION,$CUDA_ENABLE_LIGHTWEIGHT_COREDUMP"};
  run(concat({{"-n", "1"}, show}));
  EXPECT_THAT(output_of_trial(), HasSubstr("dump=,\n"));
  run(concat({{"-n", "1", "--gpu-dump"}, show}));
  EXPECT_THAT(output_of_trial(), HasSubstr("dump=1,1"));
}

TEST_F(Launches, AProgramInCppGetsTheLineThatCallsTheKernel) {
  const auto fault = run({"-n", "1", "--", victim_path("launcher")}).result()["signatures"].at(0);
  EXPECT_EQ(fault["kernel"], "gather(int)");
  EXPECT_THAT(fault["location"]["file"], testing::EndsWith("launcher.cpp"));
  EXPECT_EQ(fault["location"]["line"], 29);
}

TEST_F(Launches, ALibraryThatIsLinkedToTheDriverAndLoadedLateIsRecorded) {
  const auto fault =
      fault_of(fmt::format("c.CDLL('{}').main(0, None)", victim_path("liblauncher_library.so")));
  EXPECT_EQ(fault["location"]["line"], 2);
}

TEST_F(Launches, ALibraryThatIsClosedIsReallyUnloaded) {
  const auto fault =
      fault_of(fmt::format("import _ctypes; plugin = c.CDLL('{}'); main = "
                           "plugin.main\n_ctypes.dlclose(plugin._handle); main(0, None)",
                           victim_path("liblauncher_library.so")));
  EXPECT_EQ(fault["signal"], "SIGSEGV");
}

TEST_F(Launches, ALibrarysOwnVariableKeepsADriverFunctionsName) {
  const auto fault = fault_of(fmt::format("launch('a')\nc.CDLL('{}').wait_for_gpu()\nlaunch('a', -1)",
                                          victim_path("libown_loader.so")));
  EXPECT_EQ(fault["location"]["line"], 4);
}

TEST_F(Launches, CodeThatGetsTheAddressOfFreedCodeHasItsOwnLine) {
  // As IPython runs a cell.
  const auto fault = fault_of(R"py(import ast
cell = ast.parse("launch('a', 1)\nlaunch('a', 2)\nlaunch('a', 3)\nlaunch('a', -1)")
for statement in cell.body: exec(compile(ast.Module([statement], []), __file__ + "-cell.py", "exec")))py");
  EXPECT_THAT(lines_in(fault["launches"]), ElementsAre(1, 2, 3, 4));
}

TEST_F(Launches, TheRecorderCanBeLeftOut) {
  EXPECT_TRUE(fault_of("launch('add', -1)", {"--env", "CRASHRATE_LAUNCHES=off"})["launches"].is_null());
}

TEST_F(Launches, ADumpThatWasCutShortNamesNothing) {
  fault_of("launch('add', -1)", {"--collect", "{tmp}/gpu-*.core"});
  const auto files = os::glob(folder(), os::with_any_depth(".crashrate/**/gpu-*.core"));
  ASSERT_EQ(files.size(), 1);
  const std::string whole = os::read_file(files.front());
  EXPECT_EQ(read_gpu_dump(files.front()).value().kernel.name, "add");
  for (std::size_t size = 0; size < whole.size(); size += 37)
    EXPECT_FALSE(read_gpu_dump(write("cut.core", whole.substr(0, size)))) << size;
}

TEST_F(Launches, ABackwardKernelIsTracedToItsForward) {
  if (!use_torch()) GTEST_SKIP() << "torch is not installed";
  const std::string torch = os::variable("CRASHRATE_TEST_ENVIRONMENT");
  // The hook is a library's, and stands for the kernel of that step.
  write("site-packages/hooks.py", "from gpu import launch\ndef faulting(grad): launch('add', -1)\n");
  const auto fault = fault_of(R"(import torch, hooks
launch('first')
x = torch.ones(4, requires_grad=True)
y = x.view(2, 2)
mask = y > 0
y.grad_fn.register_prehook(hooks.faulting)
(y * 2).sum().backward())",
                              torch.empty() ? Strings{} : Strings{"--environment", torch});
  EXPECT_EQ(fault["location"]["line"], 5);
  EXPECT_EQ(fault["suspects"][0]["backward_step"], "ViewBackward0");
}

}  // namespace
}  // namespace crashrate
