#include "testing/sandbox.h"

namespace crashrate {
namespace {

using testing::AllOf;

class Marker : public Sandbox {
 protected:
  void SetUp() override {
    if (!os::find_program("pytest", variables())) GTEST_SKIP() << "pytest is not installed";
    set_variable("PATH", (build_folder() / "bin:").string() + variables().at("PATH"));
    set_variable("PYTHONPATH", victim_path("python"));
    set_variable("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1");
    set_variable("TMPDIR", folder());
  }

  Reply pytest(const Strings& arguments) const {
    return execute(concat({{"pytest", "-p", "pytest_crashrate", "--strict-markers", "-rA"}, arguments}));
  }
};

TEST_F(Marker, FailsOnlyTheTestThatCrashesAtExitAlsoUnderXdist) {
  write("test_a.py", R"(import atexit, ctypes, os, pytest
@pytest.mark.crashrate(trials=2)
def test_exit():
    if os.environ["CRASHRATE_TRIAL"] == "2":
        atexit.register(ctypes.string_at, 0)
def test_plain():
    assert "CRASHRATE_TRIAL" not in os.environ
)");
  const Reply reply = pytest({"-p", "xdist.plugin", "-n", "1", "--junitxml", "out.xml"});
  EXPECT_EQ(reply.code, 1) << reply.words();
  EXPECT_THAT(reply.words(), AllOf(HasSubstr("SIGSEGV (exit 139) in 1 of 2 trials"), HasSubstr("at exit"),
                                   HasSubstr("_ctypes.cpython"), HasSubstr("PASSED test_a.py::test_plain")));
  EXPECT_THAT(os::read_file(folder() / "out.xml"), HasSubstr("failures=\"1\" skipped=\"0\" tests=\"2\""));
  const fs::path store = os::glob(folder(), "crashrate-pytest-*/store").at(0);
  EXPECT_THAT(crashrate({"report", "--store", store}).out, HasSubstr("test_a.py::test_exit"));
}

TEST_F(Marker, GivesEachTrialItsFixturesOptionsAndFolder) {
  write("conftest.py", "def pytest_addoption(parser): parser.addoption('--device')\n");
  write("suite/test_a.py", R"(import pytest
@pytest.fixture
def log(request):
    with open("ran", "a") as file:
        print("set up for", request.config.option.device, file=file)
        yield file
class TestA:
    @pytest.mark.crashrate(max_rate=0.9, trace=False, env={"X": "é \"y\""})
    @pytest.mark.parametrize("text", ["a {seed}"])
    def test_one(self, log, text):
        print(text, __import__("os").environ["X"], file=log)
def test_unmarked():
    assert "CRASHRATE_TRIAL" not in __import__("os").environ
)");
  write("pytest.ini", "[pytest]\naddopts = suite\n");
  const Reply reply = pytest({"--device", "suite", "suite"});
  EXPECT_EQ(reply.code, 0) << reply.words();
  EXPECT_THAT(lines_of("ran"),
              ElementsAre("set up for suite", "a {seed} é \"y\"", "set up for suite", "a {seed} é \"y\""));
  EXPECT_THAT(os::glob(folder(), "crashrate-pytest-*"), IsEmpty());
}

TEST_F(Marker, ASkippedSubtestHidesNoFailure) {
  write("test_a.py", R"(import pytest, unittest
@pytest.mark.crashrate(trials=1)
class TestA(unittest.TestCase):
    def test_both(self):
        with self.subTest():
            self.skipTest("no card here")
        self.assertEqual(6 * 7, 41)
)");
  EXPECT_THAT(pytest({}).words(), AllOf(HasSubstr("1 failed"), HasSubstr("42 != 41")));
}

TEST_F(Marker, NeverPassesATestThatIsSkippedFailsOrIsMarkedWrongly) {
  write("test_a.py", R"(import pytest
pytestmark = pytest.mark.crashrate(trials=1)
def test_skips(): pytest.skip("no card here")
def test_fails(): assert 6 * 7 == 41
@pytest.mark.xfail
def test_known(): assert False
@pytest.mark.crashrate(trails=3)
def test_typo(): pass
)");
  EXPECT_THAT(pytest({}).words(), AllOf(HasSubstr("2 failed, 1 skipped, 1 xfailed"),
                                        HasSubstr("no card here"), HasSubstr("(6 * 7) == 41"),
                                        HasSubstr("the marker: unknown key \"trails\"; did you mean")));
}

TEST_F(Marker, RunsItsTestAloneWhateverNamesTheSuite) {
  write("suite/test_a.py",
        "import pytest\n@pytest.mark.crashrate(trials=1)\ndef test_marked(): pass\ndef test_other(): "
        "open('ran', 'a').write('x')");
  write("args.txt", "-q\nsuite\n");
  set_variable("PYTEST_ADDOPTS", "-x suite");
  EXPECT_EQ(pytest({"@args.txt"}).code, 0);
  EXPECT_EQ(os::read_file(folder() / "ran"), "x");
}

}  // namespace
}  // namespace crashrate
