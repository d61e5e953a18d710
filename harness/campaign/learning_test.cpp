#include "testing/sandbox.h"

namespace crashrate {
namespace {

class CheckOutput : public Sandbox {
 protected:
  /// It is wrong in the trials whose numbers end in 2, and for any argument from 5 on.
  CheckOutput() {
    write("job.sh", R"(echo x >>runs; echo "took $$"
printf 'loss %s\rstep 1 loss 2.000000%s\r\n' $RANDOM "${CRASHRATE_TRIAL: -1}"
if [[ $CRASHRATE_TRIAL == *2 && -z $1 ]] || ((${1:-0} >= 5)); then echo step 2 loss 1.25; else echo step 2 loss 1.5; fi
)");
  }
};

TEST_F(CheckOutput, JudgesTheTrialsThatItLearnsFromAndRunsNoMoreThanAsked) {
  const Reply reply = run({"-n", "13", "-j", "2", "--check-output", "loss|took", "--", "bash", "job.sh"});
  EXPECT_EQ(reply.code, 1);
  EXPECT_EQ(lines_of("runs").size(), 13);
  EXPECT_EQ(reply.result()["outcomes"]["wrong_result"], 2);
  EXPECT_EQ(reply.result()["outcomes"]["passed"], 11);
  const auto fault = reply.result()["signatures"].at(0);
  EXPECT_EQ(fault["first_trial"], 2);
  EXPECT_EQ(fault["wrong_line"],
            nlohmann::json({{"number", 3}, {"seen", "step 2 loss 1.25"}, {"usual", "step 2 loss 1.5"}}));
  EXPECT_EQ(crashrate({"resume", "--more", "9", "--json", "-"}).result()["faults"]["count"], 3);

  const Reply report = crashrate({"report", "-o", "bug.zip", "--verify"});
  EXPECT_EQ(report.code, 0) << report.err;
  EXPECT_THAT(crashrate({"report"}).out, HasSubstr("--check-output=loss|took"));
}

TEST_F(CheckOutput, BisectsToWhereTheNumbersChange) {
  const Reply reply = crashrate({"bisect", "--values", "1,2,3,4,5,6", "--check-output", "loss", "--json", "-",
                                 "--", "bash", "job.sh", "{}"});
  EXPECT_EQ(reply.json()["changes"].at(0)["after"], "5") << reply.err;
  EXPECT_THAT(reply.json()["summary"], HasSubstr("if it differs from that of"));
  EXPECT_EQ(crashrate({"compare", "--check-output", "loss", "--json", "-", "-a", "bash job.sh 1", "-b",
                       "bash job.sh 6"})
                .json()["verdict"],
            "b-worse");
}

TEST_F(CheckOutput, NeverCallsAProgramCleanThatItCouldNotCheck) {
  const Strings unseeded{"--", "sh", "-c", "echo step 1 loss $CRASHRATE_TRIAL.5"};
  const Reply wild = crashrate(concat({{"run", "--max-rate", "0.1", "--check-output", "loss"}, unseeded}));
  EXPECT_EQ(wild.code, 3);
  EXPECT_THAT(wild.words(), HasSubstr("needs a fixed seed"));
  EXPECT_EQ(
      crashrate(concat({{"run", "-n", "4", "--check-output", "(?P<check>step \\d+) loss"}, unseeded})).code,
      0);
  EXPECT_THAT(crashrate(concat({{"run", "--check-output", "cost"}, unseeded})).words(),
              HasSubstr("no line that matches"));
  EXPECT_THAT(crashrate(concat({{"run", "-n", "2", "--check-output", "loss"}, unseeded})).words(),
              HasSubstr("needs 3 plain trials"));
  EXPECT_EQ(crashrate(concat({{"run", "--check-output", "loss("}, unseeded})).code, 2);
  EXPECT_EQ(run(concat({{"-n", "1", "--check-nan"}, unseeded})).result()["not_run"], 1);
}

TEST_F(CheckOutput, TrialsThatCannotBeCheckedStillCountInTheRateOfACrash) {
  const auto result = run({"-n", "8", "--check-output", "loss", "--", "sh", "-c",
                           "[ $CRASHRATE_TRIAL -gt 6 ] || kill -SEGV $$; echo loss 1"})
                          .result();
  EXPECT_EQ(result["faults"]["rate"], 0.75);
}

TEST_F(CheckOutput, ALongLineIsNeverCutWithinASecret) {
  const std::string start = "echo loss $((CRASHRATE_TRIAL / 3)) " + std::string(68, 'x');
  write("long.sh", start + " postgresql://bob:Tr0ub4dor-and-more$(echo @)db/x");
  run({"-n", "3", "--check-output", "loss", "--", "sh", "long.sh"});
  EXPECT_THAT(crashrate({"show", "--json", "-"}).result()["signatures"].at(0)["message"],
              Not(HasSubstr("Tr0u")));
}

TEST_F(CheckOutput, PythonWritesWholeLinesEvenWithNoBuffer) {
  const std::string job = "import os; print('loss', end=' '); os.write(2, b'other\\n'); print(1.5)";
  run({"-n", "3", "--check-output", "loss", "--", "python3", "-u", "-c", job});
  EXPECT_THAT(output_of_trial(), HasSubstr("other\nloss 1.5"));
}

TEST_F(CheckOutput, ASmallerScriptKeepsTheLineThatGoesWrongAndItsNumbers) {
  write("job.py",
        "import os\nprint('sum', 7)\ntotal = 1.0\ntotal += 4\nif int(os.environ['CRASHRATE_TRIAL']) % 3 == "
        "1: total *= "
        "2\nprint('sum', total)\n");
  const Reply reply = crashrate({"reduce", "--lines", "job.py", "--check-output", "sum", "--json", "-"});
  EXPECT_THAT(reply.json()["script_text"],
              testing::AllOf(HasSubstr("CRASHRATE_TRIAL"), HasSubstr("+= 4"), Not(HasSubstr("7"))))
      << reply.err;
}

}  // namespace
}  // namespace crashrate
