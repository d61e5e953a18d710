#include "cases/targets.h"
#include "model/serial.h"
#include "shipped/shipped.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

class CaseFile : public Sandbox {
 protected:
  [[nodiscard]] std::vector<Case> read(std::string_view text) const {
    return read_case_file(write("x.toml", text));
  }
};

TEST_F(CaseFile, VariantsOverrideKeysAndMergeTables) {
  write("sub/a.py", "");
  const auto cases = read(R"(
command = ["echo", "{n}"]
trials = 7
preload = ["liba.so", "libb.so"]
params = { n = 1, rate = 1.0, shape = [2, 3] }
[variant.z]
params.n = 2
preload = []
[variant.a]
source = "sub/a.py"
timeout = 5
)");
  ASSERT_EQ(cases.size(), 3);
  EXPECT_EQ(cases[1].variant, "z");
  EXPECT_EQ(cases[1].work.params, (Variables{{"n", "2"}, {"rate", "1.0"}, {"shape", "2,3"}}));
  EXPECT_THAT(cases[1].work.preload, IsEmpty());
  EXPECT_EQ(cases[2].schedule.trials, 7);
  EXPECT_EQ(cases[2].options.timeout.count(), 5);
  EXPECT_EQ(cases[2].work.source, folder() / "sub/a.py");
  EXPECT_THAT(cases[2].work.command, IsEmpty());
}

TEST_F(CaseFile, ABomAndCrlfChangeNothing) {
  const auto clean = read("command = ['sh', '-c', '''\na\nb''']\ntrials = 3\n");
  const auto saved = read(
      "\xEF\xBB\xBF"
      "command = ['sh', '-c', '''\r\na\r\nb''']\r\ntrials = 3\r\n");
  EXPECT_EQ(to_text(saved[0]), to_text(clean[0]));
}

TEST_F(CaseFile, AnAccentedLetterIsNotWhiteSpace) {
  EXPECT_EQ(read("command = ['x']\ntitle = \"\"\"un \\\n  été\"\"\"")[0].title, "un été");
}

TEST_F(CaseFile, ErrorsNameTheLineAndTheCure) {
  for (const auto& [text, error] : std::vector<std::pair<std::string, std::string>>{
           {"command = ['x']\ntrails = 3", R"(x.toml:2: unknown key "trails"; did you mean "trials"?)"},
           {"command = ['x']\n[variant.a]\ntrials = 0",
            R"(x.toml:3: trials: "0" is not a whole number from 1)"},
           {"command = ['x'", "x.toml:1: this is not valid TOML"},
           {"command = ['x']\nparams.größe = 1", "x.toml:2: this is not valid TOML"},
           {"title = 'x'", "a case needs a workload"},
           {"command = 'python x.py'", "write it as a list"},
           {"command = []", "the command is empty"},
           {"source = 'gone.cpp'", "there is no file"},
           {"source = 'a.cpp'\ncommand = ['x']", "x.toml:2: give source or command, not both"},
           {"command = ['x']\nuses = ['cudann']", R"(did you mean "cudnn"?)"},
           {"command = ['x']\nexpect = 'crash'", "the choices are clean, faults"},
           {"command = ['x']\nparams = 3", "params: it takes a table"},
           {"command = ['x']\nvariant = 3", "write each variant as a table"},
           {"command = ['x']\nmatch = 'signal:SIGFOO'", "unknown signal"},
           {std::string(2 << 20, '#'), "the limit for a case file"},
       }) {
    EXPECT_THAT(error_from([&, &file = text] { std::ignore = read(file); }), HasSubstr(error));
  }
}

TEST(ShippedCases, AreAllValidAndTitled) {
  const auto files = os::glob(shipped_root() / "cases", "*.toml");
  EXPECT_GE(files.size(), 5);
  for (const auto& file : files) EXPECT_NE(read_case_file(file).at(0).title, "") << file;
}

}  // namespace
}  // namespace crashrate
