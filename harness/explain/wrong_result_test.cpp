#include <ranges>

#include "os/variables.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

/// On torch for the CPU.
class CheckNan : public Sandbox {
 protected:
  void SetUp() override {
    if (!use_torch()) GTEST_SKIP() << "torch is not installed";
  }

  Reply check(const std::string& script) {
    write("job.py", "import torch\n" + script + "\n");
    const std::string torch = os::variable("CRASHRATE_TEST_ENVIRONMENT");
    return run(concat(
        {{"-n", "1", "--check-nan", "job.py"}, torch.empty() ? Strings{} : Strings{"--environment", torch}}));
  }
};

TEST_F(CheckNan, NamesTheOperatorOfTheBackwardPassAtTheLineOfItsForward) {
  const Reply reply = check(R"(weight = torch.zeros(2, 3, requires_grad=True)
masked = torch.ones(3).neg().log().nan_to_num()
squares = weight * weight
length = (squares + masked).sum().sqrt()
length.backward())");
  EXPECT_EQ(reply.code, 1);
  const auto fault = reply.result()["signatures"].at(0);
  EXPECT_EQ(fault["outcome"], "wrong_result");
  EXPECT_EQ(fault["nan_reached"], "gradient");
  EXPECT_EQ(fault["operator"]["name"], "aten::mul");
  EXPECT_EQ(fault["operator"]["pass"], "backward");
  EXPECT_THAT(fault["operator"]["inputs"][0]["shape"], ElementsAre(2, 3));
  EXPECT_EQ(fault["location"]["line"], 4);
}

/// Each line runs in a fork, since importing torch takes longer than all of them.
TEST_F(CheckNan, CountsOnlyWhatMatters) {
  const Variables answers{
      {"x.log().add(x.where(x > 0, 1).sqrt()).sum().item()", "value aten::log"},
      {"str(x.sqrt())", "value aten::sqrt"},
      {"b = torch.empty(2, 2); b[0] = 1; b[1] = torch.zeros(2) / 0; b.tolist()", "value aten::div"},
      {"w.sqrt().where(w > 0, 0).sum().backward()", "gradient aten::sqrt"},
      {"(w * torch.tensor([1, torch.nan])).sum().backward()", "gradient"},
      {"(w * 0).sum().backward(); torch.optim.Adam([w], eps=0).step()", "parameter Adam.step"},
      {"train(lambda step: w.log().sum())", "value aten::log"},
      {"with torch.inference_mode(): x.log().half().sum().item()", "value aten::log"},
      {"y = x.sqrt(); y[0] = 0; y[1:].sub_(2).log_(); y.tolist()", "value aten::log_"},
      {"(w * torch.tensor([2, torch.nan])).sum().item()", "value"},
      {"train(lambda step: (w * 0).sum().sqrt(), 70)", "gradient aten::mul"},
      {"import copy; copy.deepcopy(torch.nn.Linear(2, 2)).weight.data.normal_(); torch.nn.LazyLinear(1)(x)",
       ""},
      {"torch.func.hessian(lambda v: (repr(v), v.sin().sum())[1])(x); y = x * 2; "
       "y.untyped_storage().resize_(0); torch.ones_like(y)",
       ""},
      {"x.masked_fill(x < 0, -torch.inf).softmax(0).tolist()", ""},
      {"x.sqrt().where(x > 0, 0).sum().item(); x.log()[1].item()", ""},
      {"torch.tensor([torch.nan]).sub_(1).tolist(); x.masked_fill(x < 0, torch.nan).tolist()", ""},
      {"train(lambda step: (w.half() * torch.tensor([0, 1]).half()).sum().float())", ""},
      {"train(lambda step: (w + 2 * step).sqrt().sum())", ""}};
  write("lines.txt", join({std::views::keys(answers).begin(), std::views::keys(answers).end()}, "\n"));
  check(R"(import json, os, torch._dynamo
x, w = torch.tensor([-1.0, 2.0]), torch.nn.Parameter(torch.tensor([-1.0, 2.0]))
def train(loss_at, steps=4):
    optimizer, scaler = torch.optim.SGD([w], 0.01), torch.amp.GradScaler("cpu", init_scale=2.0**17)
    for step in range(steps):
        optimizer.zero_grad(); loss = loss_at(step); scaler.scale(loss).backward(); scaler.unscale_(optimizer)
        loss.item(); torch.nn.utils.clip_grad_norm_([w], 1).item(); scaler.step(optimizer); scaler.update()
for line in open("lines.txt").read().split("\n"):
    if (child := os.fork()) == 0: exec(line); os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, line
    file = os.environ["CRASHRATE_CHECK_NAN"] + str(child)
    found = json.load(open(file)) if os.path.exists(file) else {}
    print(">", found.get("reached", ""), (found.get("call") or {}).get("name", ""), file=open("found.txt", "a")))");
  const Strings found = lines_of("found.txt");
  ASSERT_EQ(found.size(), answers.size()) << output_of_trial();
  for (std::size_t at = 0; const auto& [line, answer] : answers)
    EXPECT_EQ(trim(found[at++].substr(1)), answer) << line;
}

}  // namespace
}  // namespace crashrate
