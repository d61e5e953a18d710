#include "explain/output.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// Its device fault is a model: a script that prints what CUDA would.
class DeviceFault : public Sandbox {
 protected:
  DeviceFault() {
    write("job",
          "#!/bin/sh\necho $CRASHRATE_SEED:$CUDA_LAUNCH_BLOCKING >>log\n[ $CRASHRATE_TRIAL = 2 ] || exit 0\n"
          "echo '  File \"x.py\", line 7'; echo 'CUDA error: an illegal memory access was encountered'; exit "
          "1");
    set_variable("PATH", (folder() / "bin").string() + ":" + os::variable("PATH"));
    pretend_gpus(1);
  }

  void model_sanitizer(const std::string& log) const {
    write("bin/compute-sanitizer",
          "#!/bin/sh\nwhile [ $1 != --log-file ]; do shift; done\nprintf '" + log + "' >\"$2\"");
  }
};

TEST(KernelReport, NamesTheKernelAsEachToolPrintsIt) {
  for (const char* place : {"at scale(float *, int)+0x70 in k.cu:4", "at 0x70 in scale(float *, int)",
                            "at 0x70 in /a/k.cu:4:scale(float *, int)",
                            "at helper()+0x10\n=========     Device Frame: scale(float *, int)+0x70"}) {
    const Diagnosis found = read_kernel_report(
        fmt::format("========= Invalid __global__ write of size 4 bytes\n=========     {}\n", place));
    EXPECT_EQ(found.kernel, "scale(float *, int)") << place;
    EXPECT_EQ(found.error, "Invalid __global__ write of size 4 bytes");
  }
  EXPECT_EQ(
      read_kernel_report("Index.cu:93: gather: block: [0,0,0], thread: [1,0,0] Assertion `i < n` failed.")
          .kernel,
      "gather");
  EXPECT_EQ(read_kernel_report("========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors").kernel, "");
}

TEST_F(DeviceFault, DiagnoseNamesTheKernelOutsideTheCount) {
  model_sanitizer("========= Invalid read\\n=========     at scale(float*)+0x70\\n");
  const auto result = run({"-n", "3", "--diagnose", "--", "./job"}).result();
  EXPECT_EQ(result["trials"], 3);
  EXPECT_EQ(result["outcomes"]["gpu_fault"], 1);
  EXPECT_EQ(result["diagnosis"]["kernel"], "scale(float*)");
}

TEST_F(DeviceFault, DiagnoseFallsBackOnBlockingLaunchesWithTheSameSeed) {
  model_sanitizer("========= Error: Device not supported\\n");
  const auto diagnosis = run({"-n", "2", "--seed", "10", "--diagnose", "--", "./job"}).result()["diagnosis"];
  EXPECT_THAT(lines_of("log"), ElementsAre("11:", "12:", "12:1"));
  EXPECT_TRUE(diagnosis["kernel"].is_null());
  EXPECT_THAT(diagnosis["report"], HasSubstr("line 7"));
}

TEST_F(DeviceFault, GpuDumpNamesTheKernelInTheFirstTrial) {
  write("job", R"(#!/bin/sh
[ "$CUDA_ENABLE_COREDUMP_ON_EXCEPTION$CUDA_COREDUMP_SHOW_PROGRESS" = 11 ] || exit 0
echo "$CUDA_COREDUMP_FILE" >>log
for n in $(seq 132); do echo "[1:2:3] coredump: SM $n/132 has finished state collection"; done
echo '[1:2:3] coredump: Detected an exception of type CUDBG_EXCEPTION_WARP_MISALIGNED_ADDRESS (6)'
printf '[1:2:3] coredump:   #0\t0x7f10\t_Z6helperv\n[1:2:3] coredump:   #1\t0x7f20\t_Z5scalePf\n'
kill -ABRT $$)");
  for (const char* flag : {"--gpu-dump", "--env=CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1"}) {
    const auto fault = run({"-n", "1", flag, "--", "./job"}).result()["signatures"].at(0);
    EXPECT_EQ(fault["outcome"], "gpu_fault");
    EXPECT_EQ(fault["kernel"], "scale(float*)");
  }
  EXPECT_THAT(lines_of("log").at(0), testing::MatchesRegex("/.*/gpu-%p.core"));
}

TEST_F(DeviceFault, ABrokenGpuStopsTheRun) {
  set_variable("FAKE_DRIVER", "broken");
  const Reply reply = run({"-n", "9", "--", "./job"});
  EXPECT_EQ(reply.code, 4);
  EXPECT_EQ(reply.result()["trials"], 2);
  EXPECT_THAT(reply.words(), HasSubstr("the GPU does not work after the fault in trial 2"));
}

/// Its valgrind is a model, which ends as a real one does when it or the program cannot start.
class HeapChecker : public Sandbox {
 protected:
  std::string rerun_with(const std::string& valgrind, const Strings& flags = {}) {
    write("bin/valgrind", "#!/bin/sh\n" + valgrind);
    set_variable("PATH", (folder() / "bin").string() + ":" + os::variable("PATH"));
    return crashrate(concat({{"run", "-n", "1", "--diagnose"}, flags, {"--", victim_path(), "every", "1"}}))
        .words();
  }
};

TEST_F(HeapChecker, ThatDidNotRunClearsNothing) {
  EXPECT_THAT(rerun_with("echo '==7== Valgrind: debuginfo reader: Possibly corrupted debuginfo file.'"),
              testing::AllOf(HasSubstr("so it says nothing: ==7== Valgrind: debuginfo reader"),
                             Not(HasSubstr("no misuse"))));
  EXPECT_THAT(rerun_with("exit 1"), HasSubstr("so it says nothing: it failed with exit code 1"));
}

TEST_F(HeapChecker, LeavesFreeThreadedPythonItsAllocator) {
  write("free/conda-meta/python-3.14.0-h0_cp314t.json", "{}");
  rerun_with(fmt::format("echo \"allocator=$PYTHONMALLOC\" >>'{}/seen'", folder().string()),
             {"--environment", "free"});
  rerun_with(fmt::format("echo \"allocator=$PYTHONMALLOC\" >>'{}/seen'", folder().string()));
  EXPECT_THAT(lines_of("seen"), ElementsAre("allocator=", "allocator=malloc"));
}

}  // namespace
}  // namespace crashrate
