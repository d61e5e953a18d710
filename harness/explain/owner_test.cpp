#include "testing/sandbox.h"

namespace crashrate {
namespace {

class Owner : public Sandbox {
 protected:
  /// A package whose Python code calls its own library, which faults.
  Owner() {
    write("site-packages/frail-1.2.dist-info/RECORD", "frail/libfragile1.so,,\n");
    write("site-packages/frail/__init__.py",
          "import ctypes\ndef crash():\n    ctypes.CDLL(__path__[0] + '/libfragile1.so').fragile_crash()\n");
    fs::copy_file(victim_path("libfragile1.so"), folder() / "site-packages/frail/libfragile1.so");
    set_variable("PYTHONPATH", folder() / "site-packages");
    write("job.py", "import frail\n\ndef step():\n    frail.crash()\n\nstep()\n");
  }

  [[nodiscard]] nlohmann::json fault_of(const Strings& arguments) const {
    return run(concat({{"-n", "1"}, arguments})).result().at("signatures").at(0);
  }

  [[nodiscard]] bool has(const Strings& programs) const {
    return std::ranges::all_of(
        programs, [&](const auto& name) { return os::find_program(name, variables()).has_value(); });
  }
};

TEST_F(Owner, ThePackageAndTheUsersInnermostLineAreNamed) {
  const auto fault = fault_of({"job.py"});
  EXPECT_EQ(fault["package"], (nlohmann::json{{"name", "frail"}, {"version", "1.2"}}));
  EXPECT_EQ(fault["location"]["file"], (folder() / "job.py").string());
  EXPECT_EQ(fault["location"]["line"], 4);
  EXPECT_THAT(crashrate({"show", "--json", "-"}).result()["summary"], HasSubstr("In frail 1.2, called from"));
}

TEST_F(Owner, FaulthandlerServesWhenItIsAllThereIs) {
  fs::rename(folder() / "job.py", folder() / "größe.py");
  const auto fault = fault_of({"--trace", "off", "--env", "PYTHONFAULTHANDLER=1", "größe.py"});
  EXPECT_EQ(fault["location"]["file"], (folder() / "größe.py").string());
  EXPECT_EQ(fault["location"]["line"], 4);
  EXPECT_TRUE(fault["package"].is_null());

  write("survived.py",
        "import ctypes, traceback\ntry:\n    1 / 0\nexcept Exception:\n    "
        "traceback.print_exc()\nctypes.string_at(8)\n");
  EXPECT_TRUE(fault_of({"--trace", "off", "survived.py"})["location"].is_null());
}

TEST_F(Owner, TheTestAndItsLastWordsSurvivePytestAndXdist) {
  if (!has({"pytest"})) GTEST_SKIP() << "pytest is not on the PATH";
  write("test_a.py", R"py(import ctypes, pytest
def test_fine():
    pass
@pytest.mark.parametrize("name", ["a (b)"])
def test_twice(name):
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    block = ctypes.c_void_p(libc.malloc(1000))
    print("about to free", flush=True)
    libc.free(block), libc.free(block)
)py");
  for (const Strings& flags : {Strings{}, Strings{"-n", "2"}}) {
    const auto fault = fault_of(concat({{"--", "pytest", "test_a.py"}, flags}));
    EXPECT_EQ(fault["location"]["test"], "test_a.py::test_twice[a (b)]");
    EXPECT_EQ(fault["location"]["line"], 10);
    EXPECT_THAT(fault["message"], HasSubstr("double free"));
    EXPECT_THAT(output_of_trial(), HasSubstr("about to free"));
  }
}

TEST_F(Owner, ANotebooksCellIsNamed) {
  if (!has({"jupyter-execute"})) GTEST_SKIP() << "nbclient is not on the PATH";
  const auto code = [](const nlohmann::json& source) -> nlohmann::json {
    return {{"cell_type", "code"},
            {"source", source},
            {"metadata", nlohmann::json::object()},
            {"outputs", nlohmann::json::array()},
            {"execution_count", nullptr}};
  };
  const nlohmann::json text{
      {"cell_type", "markdown"}, {"source", "Hello"}, {"metadata", nlohmann::json::object()}};
  const nlohmann::json notebook{
      {"nbformat", 4},
      {"nbformat_minor", 4},
      {"metadata", nlohmann::json::object()},
      {"cells", {text, code("import frail"), code(Strings{"\n", "# größe\n", "frail.crash()"})}}};
  write("my book.ipynb", notebook.dump());
  const auto place = fault_of({"--", "jupyter-execute", "my book.ipynb"})["location"];
  EXPECT_EQ(place, (nlohmann::json{
                       {"file", folder() / "my book.ipynb"}, {"line", 3}, {"cell", 2}, {"test", nullptr}}));
}

TEST_F(Owner, AnInlinedCallKeepsItsOwnFileAndLine) {
  write("inner.h", "\n\n__attribute__((always_inline)) inline void poke(volatile int* p) { *p = 1; }\n");
  write("outer.cpp",
        "#include \"inner.h\"\nnamespace app { __attribute__((noinline)) void outer(int* p) {\n\n\n  "
        "poke(p);\n} }\nint main() { app::outer(nullptr); }\n");
  ASSERT_EQ(execute({"c++", "-O1", "-g", "outer.cpp"}).err, "");
  const auto fault = fault_of({"--", "./a.out"});
  EXPECT_THAT(fault["frames"][0]["function"], HasSubstr("app::outer"));
  EXPECT_EQ(fault["frames"][0]["source"], (folder() / "outer.cpp:5").string());
  EXPECT_EQ(fault["location"]["file"], (folder() / "inner.h").string());
  EXPECT_EQ(fault["location"]["line"], 3);
}

}  // namespace

}  // namespace crashrate
