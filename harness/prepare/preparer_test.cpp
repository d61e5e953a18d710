#include "os/machine.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

class Preparing : public Sandbox {
 protected:
  /// The layout of a libtorch archive, around a library that only says where it was loaded from.
  void model_libtorch(const fs::path& root, const std::string& abi) const {
    write(root / "include/ATen/ATen.h", "");
    write(root / "share/cmake/Torch/TorchConfig.cmake",
          "CXX_STANDARD 17\n\"-D_GLIBCXX_USE_CXX11_ABI=" + abi + "\"");
    write(root / "share/cmake/Torch/TorchConfigVersion.cmake", "set(PACKAGE_VERSION \"1.2.3\")");
    fs::create_directories(folder() / root / "lib");
    fs::copy_file(victim_path("libannounce.so"), folder() / root / "lib/libtorch.so");
    fs::copy_file(victim_path("libannounce.so"), folder() / root / "lib/libannounce.so");
  }

  [[nodiscard]] std::string copy_of_library(const fs::path& name) const {
    return write(name, os::read_file(victim_path("libannounce.so")));
  }
};

TEST_F(Preparing, CompilesOnceAndAgainWhenAHeaderChanges) {
  write("a $b#/code.h", "#define CODE 0\n");
  write("my repro.cpp", "\xEF\xBB\xBF#include \"a $b#/code.h\"\r\nint main() { return CODE; }\r\n");
  const Strings arguments{"-n", "2", "my repro.cpp"};
  EXPECT_THAT(run(arguments).err, HasSubstr("compiling my repro.cpp"));
  const Reply cached = run(arguments);
  EXPECT_THAT(cached.err, Not(HasSubstr("compiling")));
  EXPECT_EQ(cached.result()["case"], "my repro");
  EXPECT_EQ(cached.code, 0);
  write("a $b#/code.h", "#define CODE 139\n");
  EXPECT_EQ(run(arguments).result()["exit_139"]["count"], 2);
}

TEST_F(Preparing, CompilesTheReprosOfARunSideBySide) {
  if (os::usable_cpus() < 2) GTEST_SKIP() << "there is one processor";
  // Each compile waits for the other to begin.
  write("bin/cxx",
        "#!/bin/sh\ncase $* in *.cpp*) echo >> begun; timeout 60 sh -c 'until [ $(wc -l < begun) -ge 2 ]; do "
        "sleep .1; done' || exit; esac\nexec c++ \"$@\"\n");
  set_variable("CXX", "bin/cxx");
  for (const char* name : {"a.cpp", "b.cpp"}) write(name, "int main() {}");
  const Reply reply = run({"-n", "1", "a.cpp", "b.cpp"});
  EXPECT_EQ(reply.code, 0) << reply.err;
  EXPECT_EQ(os::read_file(folder() / "begun").size(), 2);
}

TEST_F(Preparing, CompilesAgainWhenALinkedObjectChanges) {
  write("x.cpp", "int code(); int main() { return code(); }");
  for (const std::string code : {"0", "139"}) {
    write("code.cpp", "int code() { return " + code + "; }");
    execute({"c++", "-c", "code.cpp"});
    EXPECT_EQ(run({"-n", "1", "x.cpp", "--env", "LDFLAGS=code.o"}).code, code == "0" ? 0 : 1);
  }
}

TEST_F(Preparing, ACompileErrorStopsEverythingBeforeAnyTrial) {
  write("good.py", "open('ran', 'w')");
  write("bad.cpp", "int main() { return missing_name; }");
  const Reply reply = run({"good.py", "bad.cpp"});
  EXPECT_EQ(reply.code, 2);
  EXPECT_THAT(reply.err, HasSubstr("missing_name"));
  EXPECT_FALSE(fs::exists(folder() / "ran"));
}

TEST_F(Preparing, AMissingCompilerOrLibrarySaysWhatToInstall) {
  write("x.cpp", "#include <ATen/ATen.h>\nint main() {}");
  fs::create_directories(folder() / "empty/lib");
  const Reply no_torch = run({"x.cpp", "--environment", "empty"});
  EXPECT_EQ(no_torch.code, 4);
  EXPECT_THAT(no_torch.result()["reason"], HasSubstr("pip install torch"));
  set_variable("CXX", "no-such-compiler");
  EXPECT_THAT(run({"x.cpp"}).result()["reason"], HasSubstr("install g++"));
}

TEST_F(Preparing, BuildsAgainstAnArchiveWithItsOwnStandardAndAbi) {
  model_libtorch("unpacked/libtorch", "0");
  write("x.cpp",
        "#include <ATen/ATen.h>\nint main() { return _GLIBCXX_USE_CXX11_ABI + (__cplusplus != 201703); }");
  execute({"python3", "-m", "zipfile", "-c", "libtorch.zip", "unpacked/libtorch"});
  for (const char* environment : {"unpacked", "unpacked/libtorch", "libtorch.zip"}) {
    const Reply reply = run({"-n", "1", "x.cpp", "--environment", environment});
    ASSERT_EQ(reply.code, 0) << reply.err;
    EXPECT_EQ(reply.result()["conditions"]["built_with"]["torch"], "1.2.3");
    EXPECT_THAT(output_of_trial(), HasSubstr("libtorch/lib/"));
  }
}

TEST_F(Preparing, ActivatesAVenv) {
  execute({"python3", "-m", "venv", "--without-pip", "my venv"});
  write("x.py",
        "import os, sys; print(sys.prefix == os.environ['VIRTUAL_ENV'], os.path.basename(sys.prefix), "
        "sys.argv[1:])");
  run({"-n", "1", "x.py", "--environment", "my venv", "--param", "a=b c"});
  EXPECT_EQ(output_of_trial(), "True my venv ['--a=b c']\n");
}

TEST_F(Preparing, ActivatesACondaPrefixWithItsScriptsAndVariables) {
  write("conda/conda-meta/state", R"({"env_vars": {"A": "1"}})");
  write("conda/etc/conda/activate.d/x.sh", "echo noise; export B=\"$A in ${CONDA_PREFIX##*/}\"");
  write("conda/bin/tool", "#!/bin/sh\necho $B $C");
  run({"-n", "1", "--environment", "conda", "--env", "C=d=e", "--", "tool"});
  EXPECT_EQ(output_of_trial(), "1 in conda d=e\n");
  write("x.py", "");
  EXPECT_THAT(run({"x.py", "--environment", "conda"}).result()["reason"], HasSubstr("has no python3"));
}

TEST_F(Preparing, PreloadsInOrderForEachKindOfTarget) {
  const Strings flags{
      "-n", "1", "--preload", copy_of_library("lib b/libb.so"), "--preload", copy_of_library("liba.so")};
  const auto output_with = [&](const Strings& target) {
    Strings arguments = flags;
    arguments.insert(arguments.end(), target.begin(), target.end());
    EXPECT_EQ(run(arguments).code, 0);
    return output_of_trial();
  };
  // Each checks that the libraries are in local scope, and the first that no C++ runtime came before them.
  write("x.cpp",
        "#include <dlfcn.h>\n#include <cstdio>\nint main(int, char** v) {\n"
        "  std::puts(dlsym(RTLD_DEFAULT, \"announce_marker\") ? \"global\" : \"local\"); return v[1] != "
        "nullptr; }");
  write("x.py",
        "import ctypes; print('global' if hasattr(ctypes.CDLL(None), 'announce_marker') else 'local', "
        "__name__)");
  EXPECT_THAT(output_with({"x.cpp"}), testing::MatchesRegex(".*libb.so\n.*liba.so\nlocal\n"));
  EXPECT_THAT(output_with({"x.py"}), testing::MatchesRegex(".*libb.so\n.*liba.so\nlocal __main__\n"));
  EXPECT_THAT(output_with({"--", "true"}), testing::AllOf(HasSubstr("libb.so"), HasSubstr("liba.so")));
}

TEST_F(Preparing, APreloadThatTheLoaderWouldIgnoreIsRefused) {
  write("libtext.so", "not a library");
  EXPECT_EQ(run({"--preload", "./libtext.so", "--", "true"}).code, 2);
  EXPECT_EQ(run({"--preload", "./libgone.so", "--", "true"}).code, 2);
  EXPECT_EQ(run({"--preload", "libgone.so.1", "--", "true"}).code, 4);
  EXPECT_THAT(run({"--preload", "libm.so.6", "--", "true"}).result()["conditions"]["preload"][0],
              HasSubstr("/libm.so.6"));
}

TEST_F(Preparing, AGpuCaseWithNoGpuIsSkippedAndNeverAPass) {
  write("gpu.toml", "command = ['true']\ngpu = true");
  write("cpu.toml", "command = ['true']");
  pretend_gpus(0);
  const Reply alone = run({"gpu.toml"});
  EXPECT_EQ(alone.code, 4);
  EXPECT_EQ(alone.result()["verdict"], "skipped");
  EXPECT_THAT(alone.result()["reason"], HasSubstr("CUDA_ERROR_NO_DEVICE"));
  EXPECT_EQ(run({"gpu.toml", "cpu.toml"}).code, 0);
  EXPECT_EQ(run({"gpu.toml", "cpu.toml", "--no-skips"}).code, 4);

  pretend_gpus(1);
  EXPECT_EQ(run({"gpu.toml", "-j", "auto"}).result()["conditions"]["jobs"], 1);
  set_variable("FAKE_DRIVER", "crash");
  EXPECT_THAT(run({"gpu.toml"}).result()["reason"], HasSubstr("asking the NVIDIA driver failed"));
}

TEST_F(Preparing, ConditionsChangeWithWhatMovesARateAndHoldNoSecret) {
  const auto id_with = [&](Strings flags) {
    flags.insert(flags.end(), {"--", "true"});
    return run(flags).result()["conditions"]["id"];
  };
  const auto plain = id_with({"-n", "1"});
  set_variable("HF_TOKEN", "hunter2");
  set_variable("TF_API_KEY", "hunter2");
  EXPECT_EQ(id_with({"-n", "2"}), plain);
  EXPECT_NE(id_with({"-n", "1", "-j", "2"}), plain);
  set_variable("CUDA_DEVICE_MAX_CONNECTIONS", "1");
  EXPECT_NE(id_with({"-n", "1"}), plain);
  EXPECT_THAT(os::read_file(folder() / ".crashrate/store.db"), Not(HasSubstr("hunter2")));
}

}  // namespace
}  // namespace crashrate
