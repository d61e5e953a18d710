#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// Its libraries are models: empty ones with the names and layout of the real.
class Conflicts : public Sandbox {
 protected:
  std::string library(const fs::path& file, const std::string& soname, const Strings& flags = {}) const {
    const fs::path path = write(file, "");
    Strings command{"cc", "-shared", "-x", "c",  "/dev/null",
                    "-x", "none",    "-o", path, "-Wl,--no-as-needed,-soname," + soname};
    command.insert(command.end(), flags.begin(), flags.end());
    EXPECT_EQ(execute(command).err, "");
    return path;
  }

  [[nodiscard]] std::string wheel_cudnn() const {
    write("site/nvidia_cudnn_cu13-9.19.0.56.dist-info/RECORD",
          "nvidia/cudnn/lib/libcudnn.so.9,sha256=x,1\r\n");
    return library("site/nvidia/cudnn/lib/libcudnn.so.9", "libcudnn.so.9");
  }

  [[nodiscard]] std::string torch_over(const std::string& cudnn) const {
    write("site/torch/__init__.py", "");
    return library("site/torch/lib/libtorch_cuda.so", "libtorch_cuda.so",
                   {cudnn, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../../nvidia/cudnn/lib"});
  }

  [[nodiscard]] nlohmann::json findings_after_loading(const Strings& libraries) const {
    Strings arguments{"-n", "2", "--", victim_path()};
    for (const auto& path : libraries) arguments.insert(arguments.end(), {"load", path});
    const Reply reply = run(arguments);
    EXPECT_EQ(reply.code, 0) << reply.err;
    return reply.result()["findings"];
  }

  static Strings kinds(const nlohmann::json& findings) {
    Strings all;
    for (const auto& finding : findings) all.push_back(finding["kind"]);
    return all;
  }
};

TEST_F(Conflicts, AHealthyProcessHasNoneAndItsLibrariesAreConditions) {
  const std::string cudnn = wheel_cudnn();
  const Strings vendored{library("a.libs/libgfortran-0123abcd.so.5", "libgfortran-0123abcd.so.5"),
                         library("b.libs/libgfortran-4567abcd.so.5", "libgfortran-4567abcd.so.5")};
  EXPECT_THAT(kinds(findings_after_loading({torch_over(cudnn), vendored[0], vendored[1]})), IsEmpty());
  const auto conditions = crashrate({"show", "--json", "-"}).result()["conditions"];
  EXPECT_THAT(conditions["libraries"].dump(), HasSubstr("nvidia-cudnn-cu13 9.19.0.56 (pip)"));
  EXPECT_NE(run({"-n", "1", "--", victim_path()}).result()["conditions"]["id"], conditions["id"]);
}

TEST_F(Conflicts, AnUpgradeDuringARunIsNamed) {
  const std::string model = library("site/libmodel.so", "libmodel.so");
  write("site/model-0.dist-info/RECORD", "libmodel.so,,\n");
  const Reply reply = run(
      {"-n", "2", "--", "sh", "-c",
       R"(mv site/*.dist-info site/model-{trial}.dist-info; cp "$1" new; mv new "$1"; exec "$0" load "$1")",
       victim_path(), model});
  EXPECT_THAT(reply.words(), HasSubstr("was model 1 (pip) in some trials, and model 2 (pip) in others"));
}

TEST_F(Conflicts, TwoCopiesClashOnlyInOneProcess) {
  const Strings copies{library("a/libfoo.so.1", "libfoo.so.1"), library("b/libfoo.so.1", "libfoo.so.1")};
  const auto findings = findings_after_loading(copies);
  ASSERT_THAT(kinds(findings), ElementsAre("duplicate-library"));
  EXPECT_EQ(findings[0]["paths"].get<Strings>(), copies);
  const Reply apart = run({"-n", "1", "--", "sh", "-c", R"("$0" load "$1"; "$0" load "$2")", victim_path(),
                           copies[0], copies[1]});
  EXPECT_THAT(kinds(apart.result()["findings"]), IsEmpty());
}

TEST_F(Conflicts, MixedCudnnIsNamedByItsPackages) {
  write("conda/conda-meta/libcudnn.json",
        R"({"name":"libcudnn","version":"9.12.0.46","files":["lib/libcudnn_graph.so.9"]})");
  const auto findings = findings_after_loading(
      {wheel_cudnn(), library("conda/lib/libcudnn_graph.so.9", "libcudnn_graph.so.9")});
  ASSERT_THAT(kinds(findings), ElementsAre("mixed-cudnn"));
  EXPECT_THAT(findings[0]["message"],
              testing::AllOf(HasSubstr("cuDNN 9.12.0 and 9.19.0"), HasSubstr("libcudnn 9.12.0.46 (conda)"),
                             HasSubstr("Keep one")));
}

TEST_F(Conflicts, APieceThatFailsToLoadIsNamedToo) {
  write("piece.c", "void gone(void); void use(void) { gone(); }");
  const std::string piece =
      library("usr/libcudnn_heuristic.so.9.14.0", "libcudnn_heuristic.so.9", {"-fPIC", "piece.c"});
  write("x.cpp", "int main() {}");
  const auto result = run({"-n", "1", "x.cpp", "--preload", wheel_cudnn(), "--preload", piece}).result();
  EXPECT_EQ(result["verdict"], "failed");
  EXPECT_THAT(kinds(result["findings"]), ElementsAre("mixed-cudnn"));
}

TEST_F(Conflicts, AFrameworkThatSilentlyGetsAnotherReleaseIsNamed) {
  const auto findings =
      findings_after_loading({library("usr/libcudnn.so.9.14.0", "libcudnn.so.9"), torch_over(wheel_cudnn())});
  ASSERT_THAT(kinds(findings), ElementsAre("replaced-library"));
  EXPECT_THAT(findings[0]["message"], HasSubstr("comes with libcudnn 9.19.0, but gets 9.14.0"));
}

TEST_F(Conflicts, CudaMajorsMustAgreeAndSuitTheDriver) {
  pretend_gpus(1);
  const std::string runtime = library("libcudart.so.12.8.90", "libcudart.so.12");
  EXPECT_THAT(kinds(findings_after_loading({runtime, library("libcufft.so.11", "libcufft.so.11")})),
              IsEmpty());
  EXPECT_THAT(kinds(findings_after_loading({runtime, library("libcublas.so.11", "libcublas.so.11")})),
              ElementsAre("mixed-cuda"));
  EXPECT_THAT(kinds(findings_after_loading({library("libcudart.so.13", "libcudart.so.13")})),
              ElementsAre("old-driver"));
}

TEST_F(Conflicts, TwoOpenMpRuntimesAreNamedEvenIfVendored) {
  EXPECT_THAT(kinds(findings_after_loading({library("libgomp-a34b3233.so.1", "libgomp-a34b3233.so.1"),
                                            library("libiomp5.so", "libiomp5.so")})),
              ElementsAre("two-openmp-runtimes"));
}

TEST_F(Conflicts, CopiesOfOneOpenMpRuntimeAreOnlyUnusual) {
  EXPECT_THAT(kinds(findings_after_loading({library("a/libgomp-a34b3233.so.1", "libgomp-a34b3233.so.1"),
                                            library("b/libgomp.so.1", "libgomp.so.1")})),
              IsEmpty());
  EXPECT_THAT(crashrate({"show"}).words(), Not(HasSubstr("OpenMP")));
  EXPECT_THAT(crashrate({"show", "--all"}).words(), HasSubstr("2 OpenMP runtimes"));
}

TEST_F(Conflicts, AnOlderLibstdcxxThanTheEnvironmentsIsNamed) {
  const auto with_own = [&](const std::string& env, const std::string& release) {
    fs::create_symlink(library(env + "/libstdc++.so.6.0." + release, "libstdc++.so.6"),
                       folder() / env / "libstdc++.so.6");
    return kinds(findings_after_loading({library(env + "/ext.so", "ext.so", {"-Wl,-rpath,$ORIGIN"})}));
  };
  EXPECT_THAT(with_own("new", "99"), ElementsAre("old-libstdc++"));
  EXPECT_THAT(with_own("old", "9"), IsEmpty());
}

TEST_F(Conflicts, AStackThatCrossesIntoAnotherCopyNamesBothLibraries) {
  const Strings libraries{victim_path("libfragile2.so"), victim_path("libfragile1.so")};
  const auto result_with = [&](const char* first_load) {
    return run({"-n", "1", "--", victim_path(), first_load, libraries[1], "load", libraries[0], "call",
                "fragile_open_and_use"})
        .result();
  };
  EXPECT_EQ(result_with("load")["verdict"], "clean");
  const auto findings = result_with("load-global")["findings"];
  ASSERT_THAT(kinds(findings), ElementsAre("symbol-clash"));
  EXPECT_EQ(findings[0]["paths"].get<Strings>(), libraries);
  EXPECT_THAT(findings[0]["message"], HasSubstr("fragile_use"));
}

TEST_F(Conflicts, DoctorSaysWhichCopyWins) {
  pretend_gpus(2);
  const std::string wheel = wheel_cudnn();
  std::ignore = torch_over(wheel);
  const std::string other = library("other/libcudnn.so.9", "libcudnn.so.9");
  library("other/libcudart.so.13", "libcudart.so.13");
  const auto report =
      crashrate({"doctor", "--json", "-", "--env", "PYTHONPATH=" + (folder() / "site").string(), "--env",
                 "LD_LIBRARY_PATH=" + victim_path("driver") + ":" + (folder() / "other").string()})
          .json();
  EXPECT_EQ(report["gpus"].size(), 2);
  EXPECT_EQ(report["trace"], true);
  Variables winners;
  for (const auto& copy : report["libraries"]) {
    for (const char* race : {"wins", "wins_for_torch"}) {
      if (copy["name"] == "libcudnn.so.9" && copy[race]) winners[race] += copy["path"];
    }
  }
  EXPECT_EQ(winners, (Variables{{"wins", other}, {"wins_for_torch", wheel}}));
  EXPECT_THAT(kinds(report["findings"]), testing::Contains("old-driver"));
}

}  // namespace
}  // namespace crashrate
