#include "snapshot/python_lines.h"

#include "testing/sandbox.h"

namespace crashrate {
namespace {

using PythonLines = Sandbox;

TEST_F(PythonLines, AgreeWithPythonOnEveryInstructionOfARealModule) {
  write("lines.py", R"(import argparse, dis, json, sys
def tables(code):
    ranges = [(at, line or 0) for at, _, line in code.co_lines()] if hasattr(code, "co_lines") else list(dis.findlinestarts(code))
    yield [list(getattr(code, "co_linetable", None) or code.co_lnotab), code.co_firstlineno, ranges]
    for inner in code.co_consts:
        if hasattr(inner, "co_code"): yield from tables(inner)
print(json.dumps([sys.version_info[1], list(tables(compile(open(argparse.__file__).read(), "x", "exec")))]))
)");
  const auto printed = execute({"python3", "lines.py"}).json();
  ASSERT_GT(printed[1].size(), 100);
  for (const auto& code : printed[1]) {
    const std::vector<char> table = code[0];
    for (const auto& range : code[2])
      ASSERT_EQ(python_line(printed[0], {table.data(), table.size()}, code[1], range[0]), range[1])
          << code[1];
  }
}

TEST(OlderPythonLines, FollowStepsBackAndGaps) {
  using namespace std::string_view_literals;
  EXPECT_EQ(python_line(9, "\0\1\6\2\4\xff"sv, 10, 4), 11);
  EXPECT_EQ(python_line(9, "\0\1\6\2\4\xff"sv, 10, 6), 13);
  EXPECT_EQ(python_line(9, "\0\1\6\2\4\xff"sv, 10, 40), 12);
  EXPECT_EQ(python_line(10, "\6\1\2\x80\4\2"sv, 10, 6), 0);
  EXPECT_EQ(python_line(10, "\6\1\2\x80\4\2"sv, 10, 8), 13);
}

}  // namespace
}  // namespace crashrate
