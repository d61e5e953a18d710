#include <csignal>

#include "os/files.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// The crash is a model, which a file of settings turns off. Trial 3 waits until the test has had its turn.
class EditedCode : public Sandbox {
 protected:
  EditedCode() {
    write("job.sh", "[ $CRASHRATE_TRIAL != 3 ] || [ -e done ] || { echo >waiting; cat go; }; . ./settings");
    write("settings", "exit 139");
    make_fifo("waiting");
    make_fifo("go");
  }

  Reply edit_during(const Strings& arguments, const std::string& file) const {
    Running running = start(concat({arguments, {"--json", "-", "--", "sh", "job.sh"}}));
    std::ignore = lines_of("waiting");
    write("edited", "exit 0");
    fs::rename(folder() / "edited", folder() / file);
    write("done", "");
    write("go", "");
    return running.finish();
  }
};

TEST_F(EditedCode, StopsARunWithOnlyTheTrialsFromBefore) {
  const Reply reply = edit_during({"run", "-n", "12"}, "settings");
  EXPECT_EQ(reply.code, 1);
  EXPECT_EQ(reply.result()["trials"], 2);
  EXPECT_EQ(reply.result()["faults"]["count"], 2);
  EXPECT_THAT(reply.words(), HasSubstr("settings changed during the run"));

  const Reply refused = crashrate({"resume"});
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.words(), HasSubstr("/settings), and rates of different code are never pooled"));
  write("settings", "exit 139");
  EXPECT_EQ(crashrate({"resume", "--json", "-"}).result()["faults"]["count"], 12);
}

TEST_F(EditedCode, StopsARunThatIsNotTracedIfItIsTheScript) {
  const Reply reply = edit_during({"run", "-n", "12", "--trace", "off"}, "job.sh");
  EXPECT_EQ(reply.result()["trials"], 2);
  EXPECT_THAT(reply.words(), HasSubstr("job.sh changed during the run"));
}

TEST_F(EditedCode, LeavesASearchInconclusive) {
  const Reply reply = edit_during({"bisect", "--values", "a,b", "--env", "VALUE={}"}, "settings");
  EXPECT_EQ(reply.code, 3);
  EXPECT_THAT(reply.words(), HasSubstr("settings changed during the run"));
}

TEST_F(EditedCode, IsFoundInAModuleOfWhichPythonOpensOnlyTheBytecode) {
  write("x.py", "import helper");
  write("helper.py", "");
  execute({"python3", "x.py"});
  EXPECT_EQ(run({"x.py", "-n", "1"}).code, 0);
  write("helper.py", "size = 2");
  EXPECT_THAT(crashrate({"resume", "--more", "1"}).words(), HasSubstr("/helper.py)"));
}

TEST_F(EditedCode, IsNotWhatATrialMovesOrRemovesOrWhatAnotherIsStillWriting) {
  write("saved/step", "0");
  write("once", "");
  const std::string moving =
      "cat saved/step once; [ {trial} = 1 ] || rm -f once; mkdir new; echo {trial} >new/step; mv saved "
      "old{trial}; mv new saved";
  EXPECT_EQ(run({"-n", "3", "--", "sh", "-c", moving}).code, 0);
  // Trial 2 writes the file and ends only after trial 3 has read it, and its supervisor has reaped it.
  const std::string job =
      "case {trial} in 1) cat settings;; 2) cat go; echo new >settings; while [ -e /proc/$(cat "
      "third || echo self) ]; do sleep 0.1; done; sleep 0.2;; "
      "3) echo >go; until grep -q new settings; do sleep 0.1; done; echo $$ >third.new; mv third.new third;; "
      "esac";
  EXPECT_EQ(run({"-n", "3", "-j", "2", "--", "sh", "-c", job}).code, 0);
}

TEST_F(EditedCode, IsNotWhatTrialsWriteThemselvesOrWhatIsSavedUnchanged) {
  write("count", "0");
  EXPECT_EQ(run({"-n", "4", "--", "sh", "-c",
                 "cat settings; n=$(cat count); [ {trial} = 1 ] || echo $((n + 1)) >count"})
                .code,
            0);
  write("settings", "exit 139");
  EXPECT_EQ(crashrate({"resume", "--more", "2"}).code, 0);
  EXPECT_THAT(lines_of("count"), ElementsAre("5"));
}

}  // namespace
}  // namespace crashrate
