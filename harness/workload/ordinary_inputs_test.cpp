#include "model/notebook.h"
#include "os/files.h"
#include "os/variables.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

using OrdinaryInputs = Sandbox;

TEST_F(OrdinaryInputs, ASourcesArgumentsNameFilesFromItsCaseFile) {
  write("config/x.yaml", "");
  write("cases/x.py",
        "import sys\nfor word in sys.argv[2:]: open(word.split('=')[-1])\nassert sys.argv[1] == 'a/b'");
  write("cases/x.toml",
        "source = 'x.py'\nargs = ['a/b', '../config/x.yaml', '--also=../config/x.yaml']\nparams.third = "
        "'../config/x.yaml'");
  EXPECT_EQ(run({"x", "-n", "1"}).code, 0) << output_of_trial();
}

TEST_F(OrdinaryInputs, AFolderMayHaveAPlaceholderInItsName) {
  write("a {seed}/{tmp}/job.sh", "cat \"$DATA\" && echo $1");
  write("a {seed}/{tmp}/data", "seed ");
  write("a {seed}/{tmp}/x.toml",
        "command = ['sh', 'job.sh', '{seed}']\nenv.DATA = '{case_dir}/data'\nseed = 6");
  run({"a {seed}/{tmp}/x.toml", "-n", "1"});
  EXPECT_EQ(output_of_trial(), "seed 7\n");
}

TEST_F(OrdinaryInputs, ItemsMayComeFromAPipeAndBeManyButMustFitACommand) {
  const auto reduce = [&](const std::string& items) {
    return execute(
        {"bash", "-c",
         "\"$0\" reduce --items <(" + items +
             ") --no-fence --yes --json - -- sh -c 'case \" $* \" in *\" 7 \"*) exit 139; esac' sh {items}",
         program_path()});
  };
  EXPECT_EQ(reduce("seq 10000").json()["minimal"].get<Strings>(), Strings{"7"});
  const Reply refused = reduce("seq 1000000");
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("do not fit a command"));
}

TEST_F(OrdinaryInputs, ANotebooksTagsAreHeededAndKept) {
  const auto jupyter = os::find_program("jupyter", variables());
  if (!jupyter) GTEST_SKIP() << "Jupyter is not installed";
  auto notebook = nlohmann::json::parse(
      notebook_of({"1 / 0", "import os; os.abort()", "import ctypes; ctypes.string_at(0)"}, {0}));
  notebook["cells"][1]["metadata"]["tags"] = {"skip-execution"};
  write("x.ipynb", notebook.dump());
  const auto result =
      run({"x.ipynb", "-n", "1", "--environment", jupyter->parent_path().parent_path()}).result();
  EXPECT_EQ(result["exit_139"]["count"], 1) << result;
  EXPECT_EQ(source_text("x.ipynb", notebook.dump()),
            notebook_of({"1 / 0", "", "import ctypes; ctypes.string_at(0)"}, {0}));
}

TEST_F(OrdinaryInputs, CodeFromClangHasItsFileAndLine) {
  write("x.c", "int main() {\n  return *(volatile int*)0;\n}");
  if (execute({"sh", "-c", "for cc in clang clang-22 clang-19; do $cc -g x.c -o x && exit; done"}).code != 0)
    GTEST_SKIP() << "clang is not installed";
  EXPECT_EQ(run({"-n", "1", "--", "./x"}).result()["signatures"][0]["location"]["line"], 2);
}

}  // namespace
}  // namespace crashrate
