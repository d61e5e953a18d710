#include "base/pattern.h"
#include "os/variables.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

class CppSources : public Sandbox {
 protected:
  void SetUp() override {
    if (execute({"python3", "-c", "import tree_sitter_cuda"}).code != 0)
      GTEST_SKIP() << "tree-sitter-cuda is not installed";
  }

  std::string reduced(const std::string& text) {
    write("my repro.cpp", text);
    const Reply reply = crashrate({"reduce", "--lines", "my repro.cpp", "-o", "small.cpp"});
    EXPECT_EQ(reply.code, 0) << reply.words();
    return os::read_or_empty(folder() / "small.cpp");
  }
};

TEST_F(CppSources, LoseAllThatTheCrashDoesNotNeed) {
  write("names.h", "inline const char* no_name() { return nullptr; }\n");
  EXPECT_EQ(reduced("\xEF\xBB\xBF#include <stdio.h>\r\n#include <string.h>\r\n#include \"names.h\"\r\n"
                    "struct Counter {  // of calls\r\n  Counter() : calls(0) {}\r\n  int calls;\r\n};\r\n\r\n"
                    "int main() {\r\n  Counter counter;\r\n  for (int step = 0; step < 3; ++step) {\r\n    "
                    "++counter.calls;\r\n"
                    "    printf(\"%zu\", strlen(no_name()));\r\n  }\r\n}\r\n"),
            "#include <stdio.h>\n#include <string.h>\n#include \"names.h\"\nint main() {\n  printf(\"%zu\", "
            "strlen(no_name()));\n}\n");
  EXPECT_THAT(crashrate({"report", "--verify", "--yes", "-o", "bundle.zip"}).code, 0);
}

TEST_F(CppSources, GainNoUndefinedBehaviourOfTheirOwn) {
  // Without the assignment it reads the zeros after the array, and crashes alike.
  EXPECT_THAT(reduced("#include <string.h>\nconst char* names[3];\nint main() {\n  int at = 3;\n  at = 1;\n  "
                      "return strlen(names[at]);\n}\n"),
              HasSubstr("at = 1;"));
}

TEST_F(CppSources, KeepTheLineThatFaults) {
  EXPECT_THAT(reduced("int one, *first, *second;\nint main() {\n  first = &one;\n  int sum = *first;\n  "
                      "return sum + *second;\n}\n"),
              testing::AllOf(HasSubstr("first = &one;"), HasSubstr("*second;")));
}

TEST_F(CppSources, KeepAnInitialiserThoughNewMemoryIsZero) {
  EXPECT_THAT(reduced("struct Job {\n  int parts;\n};\nint share(Job* job) {\n  return 100 / job->parts;\n}\n"
                      "int main() {\n  Job* job = new Job;\n  job->parts = 0;\n  return share(job);\n}\n"),
              HasSubstr("parts = 0;"));
}

class CudaSources : public Sandbox {
 protected:
  void SetUp() override {
    if (!os::is_file("/usr/local/cuda/bin/nvcc")) GTEST_SKIP() << "nvcc is not installed";
  }
};

TEST_F(CudaSources, AreBuiltOnceForTheCardThatIsPresent) {
  write("my kernel.cu",
        "__global__ void kernel() {}\nint main() { return __CUDA_ARCH_LIST__ == 860 ? 139 : 0; }\n");
  if (!fs::exists("/dev/nvidiactl")) {
    EXPECT_THAT(run({"my kernel.cu"}).words(), HasSubstr("it needs a GPU"));
  }
  pretend_gpus(1);
  EXPECT_EQ(run({"-n", "1", "my kernel.cu"}).result()["exit_139"]["count"], 1);
  EXPECT_THAT(run({"-n", "1", "my kernel.cu"}).err, Not(HasSubstr("compiling")));
  EXPECT_THAT(crashrate({"report"}).out, HasSubstr("-lineinfo -arch=sm_86"));
  EXPECT_EQ(crashrate({"report", "--verify", "--yes", "-o", "bundle.zip"}).code, 0);
}

TEST_F(CudaSources, TheDumpGivesTheUsersLineInTheKernel) {
  write("add.cu", "__global__ void add(float* sum) {\n  atomicAdd(sum, 1.0F);\n}\n");
  ASSERT_EQ(execute({"/usr/local/cuda/bin/nvcc", "-cubin", "-lineinfo", "-arch=sm_90", "-isystem",
                     "/usr/local/cuda/include", "add.cu"})
                .code,
            0);
  pretend_gpus(1);
  set_variable("FAKE_CUDA", "13000");
  const std::string rows = execute({"readelf", "--debug-dump=decodedline", "add.cubin"}).out;
  const std::string in_header = Pattern(R"(_functions\.hpp +[0-9]+ +0x([0-9a-f]+))").extract(rows);
  ASSERT_NE(in_header, "") << rows;
  set_variable("FAKE_OFFSET", in_header);
  set_variable("FAKE_CUBIN", folder() / "add.cubin");
  const auto fault = run({"-n", "1", "--", victim_path("launcher")}).result()["signatures"].at(0);
  EXPECT_EQ(fault["kernel_line"], nlohmann::json({{"file", (folder() / "add.cu").string()}, {"line", 2}}));
}

TEST_F(CudaSources, AStrayWriteOnAGpuHasItsKernelAndLine) {
  if (!fs::exists("/dev/nvidiactl")) GTEST_SKIP() << "there is no GPU";
  write("stray.cu",
        "__global__ void stray(int* out) {\n  out[1L << 36] = 1;\n}\nint main() {\n  int* out;\n  "
        "cudaMalloc(&out, 4);\n"
        "  stray<<<1, 1>>>(out);\n  return cudaDeviceSynchronize() != cudaSuccess;\n}\n");
  for (const auto& [name, value] : os::current_variables()) set_variable(name, value);
  const auto fault = run({"-n", "1", "stray.cu"}).result()["signatures"].at(0);
  EXPECT_EQ(fault["kernel"], "stray(int*)");
  EXPECT_EQ(fault["kernel_line"]["line"], 2);
  EXPECT_EQ(fault["location"]["line"], 7);
}

}  // namespace
}  // namespace crashrate
