#include <set>

#include "testing/sandbox.h"

namespace crashrate {
namespace {

using HashSeeds = Sandbox;

TEST_F(HashSeeds, AreChosenOnlyForATrialsFirstPythonAndNeverOverTheUsers) {
  write("x.py",
        "import subprocess, sys\nprint(hash('a'), flush=True)\nfor _ in 1, 2: "
        "subprocess.run([sys.executable, '-Sc', 'print(hash(\"a\"))'])");
  const auto hashes = [&](const Strings& flags) {
    run(concat({{"x.py", "-n", "1", "--seed", "41"}, flags}));
    return split(output_of_trial(), "\n");
  };
  const Strings chosen = hashes({});
  EXPECT_EQ(std::set(chosen.begin(), chosen.end()).size(), 3);
  EXPECT_THAT(hashes({"--env", "PYTHONHASHSEED=42"}), ElementsAre(chosen[0], chosen[0], chosen[0]));
}

TEST_F(HashSeeds, AreFoundAlsoForAPythonThatIsNotTheFirst) {
  write("x.py", "import os\nif hash('a') % 3 == 0: os.abort()");
  const Reply triaged =
      crashrate({"triage", "--yes", "--no-install", "--seed", "1", "--json", "-", "--", "sh", "-c",
                 "python3 -Sc ''; PYTHONHASHSEED=${PYTHONHASHSEED:-{trial}} python3 -S x.py"});
  EXPECT_THAT(triaged.json()["pinned"].dump(), testing::StartsWith("{\"PYTHONHASHSEED\":")) << triaged.err;
}

}  // namespace
}  // namespace crashrate
