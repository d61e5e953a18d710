#include "explain/output.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

class WhatCounts : public Sandbox {
 protected:
  [[nodiscard]] Reply shell(const std::string& script, const Strings& flags = {"-n", "1"}) const {
    return run(concat({flags, {"--", "sh", "-c", script, victim_path()}}));
  }

  /// How many bugs there are among two trials that print these and exit 1.
  [[nodiscard]] std::size_t bugs_in(const std::string& first, const std::string& second) const {
    write("1", first + "\n");
    write("2", second + "\n");
    const auto result = shell("cat {trial}; exit 1", {"-n", "2"}).result();
    std::set<std::string> bugs;
    for (const char* list : {"signatures", "failures"}) {
      for (const auto& group : result[list]) bugs.insert(group["bug"]);
    }
    return bugs.size();
  }

  /// Builds a C program, and runs it once for each argument.
  [[nodiscard]] nlohmann::json signatures_of(const std::string& source, const Strings& build,
                                             const Strings& flags) const {
    write("x.c", source);
    const Reply built = execute(concat({{"cc", "-g", "x.c", "-o", "x"}, build}));
    EXPECT_EQ(built.code, 0) << built.err;
    return run(concat({flags, {"--", "./x", "{trial}"}})).result()["signatures"];
  }
};

TEST(StickyErrors, AreReadFromReportsAndNotFromLookalikes) {
  for (const auto& [text, name] : Variables{
           {"numba.cuda.cudadrv.driver.CudaAPIError: [700] Call to cuCtxSynchronize results in "
            "UNKNOWN_CUDA_ERROR\n",
            "cudaErrorIllegalAddress"},
           {"k.cu:9: void pick(int): block: [0,0,0], thread: [0,0,0] Assertion `i < n` "
            "failed.\nCUBLAS_STATUS_EXECUTION_FAILED\n",
            "cudaErrorAssert"},
           {"CUDA error at line 700: out of memory\n", ""},
           {"Traceback (most recent call last):\n  File \"x.py\", line 3, in <module>\n"
            "    assert 'CUDA error: an illegal memory access was encountered' in log\nAssertionError\n",
            ""}}) {
    EXPECT_EQ(find_sticky_error(text).value_or(StickyError{}).name, name) << text;
  }
  EXPECT_TRUE(reports_hardware_error("CUDA error: uncorrectable ECC error encountered\n"));
  EXPECT_TRUE(
      reports_hardware_error("CUDA error: uncorrectable NVLink error detected during the execution\n"));
  EXPECT_FALSE(reports_hardware_error("CUDA error: out of memory\n"));
}

TEST_F(WhatCounts, ExceptionsAndAssertionsAreToldApartButNotByTheirNumbers) {
  EXPECT_EQ(bugs_in("KeyError: 'a'", "ValueError: bad shape"), 2);
  EXPECT_EQ(bugs_in("ValueError: size 3 is too small", "ValueError: size 17 is too small"), 1);
  const auto assertion = [](const std::string& kernel, int thread) {
    return fmt::format("k.cu:9: void {}(int): block: [0,0,0], thread: [{},0,0] Assertion `i < n` failed.",
                       kernel, thread);
  };
  EXPECT_EQ(bugs_in(assertion("pick", 0), assertion("scatter", 0)), 2);
  EXPECT_EQ(bugs_in(assertion("pick", 0), assertion("pick", 31)), 1);
}

TEST_F(WhatCounts, ASegfaultThatASanitizerTurnsIntoAnExitCodeIsACrash) {
  const auto crashes = signatures_of(
      "void one(int *p) { *p = 1; }\nvoid two(int *p) { *p = 2; }\n"
      "int main(int c, char **v) { (*v[1] == '1' ? one : two)(0); }",
      {"-fsanitize=address"}, {"-n", "2"});
  ASSERT_EQ(crashes.size(), 2);
  EXPECT_EQ(crashes[0]["signal"], "SIGSEGV");
  EXPECT_NE(crashes[0]["bug"], crashes[1]["bug"]);
}

TEST_F(WhatCounts, AHandlerThatExitsZeroPassesWithANoteAndManyCaughtFaultsHideNone) {
  const std::string head =
      "#include <setjmp.h>\n#include <signal.h>\n#include <stdlib.h>\n#include <unistd.h>\n";
  EXPECT_THAT(
      signatures_of(
          head + "void h(int s) { _exit(0); }\nint main() { signal(SIGSEGV, h); *(volatile int *)0 = 1; }",
          {}, {"-n", "1"}),
      IsEmpty());
  EXPECT_THAT(crashrate({"show"}).words(), HasSubstr("SIGSEGV"));

  const auto crashes = signatures_of(
      head +
          "sigjmp_buf back; int n; void h(int s) { if (++n > 40) abort(); siglongjmp(back, 1); }\n"
          "int main() { signal(SIGSEGV, h); sigsetjmp(back, 1); *(volatile int *)0 = 1; }",
      {}, {"-n", "1"});
  EXPECT_EQ(crashes.at(0)["signal"], "SIGSEGV");
}

TEST_F(WhatCounts, AProgramThatOnlyImportsPtraceIsTraced) {
  const auto crashes = signatures_of(
      "#include <sys/ptrace.h>\nint main(int c) { if (c > 9) ptrace(0, 0, 0, 0); *(volatile int *)0 = 1; }",
      {}, {"-n", "1"});
  EXPECT_EQ(crashes.at(0)["frames"].at(0)["function"], "main");
}

TEST_F(WhatCounts, RustNamesLoseTheirHashesInBothSchemes) {
  for (const char* symbol : {"_ZN4demo5parse17h0123456789abcdefE",
                             "_ZN4demo5parse17hfedcba9876543210E.llvm.77", "_RNvCs1234_4demo5parse"}) {
    const auto crashes = signatures_of(fmt::format("void f(void) __asm__(\"{}\");\nvoid f(void) {{ "
                                                   "*(volatile int *)0 = 1; }}\nint main() {{ f(); }}",
                                                   symbol),
                                       {"-g0"}, {"-n", "1"});
    EXPECT_EQ(crashes.at(0)["frames"].at(0)["function"], "demo::parse") << symbol;
  }
}

TEST_F(WhatCounts, ALoopThatWorksAndSleepsIsOneHangAndAnotherLoopIsNot) {
  const auto hangs = signatures_of(
      "#include <unistd.h>\nvolatile int x;\nvoid work(void) { for (int i = 0; i < 300000; i++) x++; }\n"
      "void polls(void) { for (;;) { work(); usleep(500); } }\nvoid spins(void) { for (;;) x++; }\n"
      "int main(int c, char **v) { (*v[1] == '1' ? spins : polls)(); }",
      {}, {"-n", "4", "--timeout", "1s"});
  std::set<std::string> bugs;
  for (const auto& hang : hangs) bugs.insert(hang["bug"]);
  EXPECT_EQ(bugs.size(), 2);
}

TEST_F(WhatCounts, AChildsCrashHidesNoLaterOne) {
  const std::string both = R"("$0" segv; exec "$0" throw)";
  const auto result = shell(both).result();
  EXPECT_EQ(result["faults"]["count"], 1);
  ASSERT_EQ(result["signatures"].size(), 2);
  for (const auto& crash : result["signatures"]) {
    const std::string match = "bug:" + crash["bug"].get<std::string>();
    EXPECT_EQ(shell(both, {"-n", "1", "--match", match}).result()["faults"]["count"], 1);
  }
  EXPECT_THAT(shell(both).words(), Not(HasSubstr("--root-only")));
  EXPECT_THAT(shell(R"("$0" segv; true)").words(), HasSubstr("--root-only"));
}

}  // namespace
}  // namespace crashrate
