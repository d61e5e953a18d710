#include "operators/edits.h"

#include <gmock/gmock.h>

#include "searches/reduce/reducer.h"

namespace crashrate {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Argument tensor_argument(const std::string& name, Tensor tensor) {
  if (tensor.strides.empty()) tensor.strides = plain_strides(tensor.shape);
  if (tensor.dtype.empty()) tensor.dtype = "float32";
  if (tensor.device.empty()) tensor.device = "cpu";
  return {.name = name, .type = "Tensor", .given = {{{ValueKind::tensor, "", tensor}}}};
}

Argument number_argument(const std::string& name, int value, std::optional<int> usual = {}) {
  const auto values = [](int number) { return Values{{{ValueKind::integer, std::to_string(number)}}}; };
  return {.name = name,
          .type = "int",
          .given = values(value),
          .usual = usual ? std::optional(values(*usual)) : std::nullopt};
}

/// Its trials are a function of the inputs.
class ModelOfTorch final : public Tester {
 public:
  explicit ModelOfTorch(std::function<Shows(OperatorReplay&)> trial) : trial_(std::move(trial)) {}

  void run(const Strings& candidates, const Quota& quota) override {
    for (const auto& candidate : candidates) {
      OperatorReplay replay = replay_in(candidate);
      for (Seen& seen = seen_[candidate]; !seen.is_settled(quota);) {
        seen.faults = seen.faults + stats::Count{trial_(replay) == Shows::fault ? 1 : 0, 1};
        seen.failures += trial_(replay) == Shows::nothing ? 1 : 0;
      }
    }
  }
  Seen seen(const std::string& candidate) const override {
    return seen_.contains(candidate) ? seen_.at(candidate) : Seen{};
  }

  /// The smallest replay, and the oddities that it needs.
  std::pair<OperatorReplay, Strings> shrink(const OperatorReplay& start) {
    const ReplayEditor editor;
    run({candidate_for(start)}, {});
    Reducer reducer(editor, *this, candidate_for(start), [](const std::string&) {});
    reducer.minimize();
    Strings needed;
    for (const auto& [phrase, without] : oddities_in(replay_in(reducer.best()))) {
      if (reducer.test(candidate_for(without)) == Shows::no_fault) needed.push_back(phrase);
    }
    return {replay_in(reducer.best()), needed};
  }

 private:
  std::function<Shows(OperatorReplay&)> trial_;
  std::map<std::string, Seen> seen_;
};

TEST(OperatorEdits, KeepOnlyTheOdditiesThatMatter) {
  const OperatorCall call{
      .name = "aten::attend",
      .arguments =
          {tensor_argument(
               "query",
               {.shape = {16, 4, 96, 64}, .strides = {24576, 64, 256, 1}, .dtype = "float16", .storage = 1}),
           tensor_argument("key",
                           {.shape = {16, 4, 48, 64}, .offset = 786525, .dtype = "float16", .storage = 2}),
           tensor_argument("value",
                           {.shape = {16, 4, 48, 64}, .offset = 786525, .dtype = "float16", .storage = 2}),
           number_argument("window", 7, 0)},
      .settings = {{"deterministic cuDNN", "deterministic()"}, {"3 threads", "threads()"}}};
  ModelOfTorch torch([](OperatorReplay& replay) {
    const auto inputs = inputs_of(replay);
    const Tensor& key = *inputs[1].tensor;
    if (key.shape != inputs[2].tensor->shape || key.shape[3] != inputs[0].tensor->shape[3] ||
        key.shape[3] % 4 != 0)
      return Shows::nothing;
    const bool is_deterministic =
        contains(replay.calls.back().settings, "deterministic cuDNN", &TorchSetting::phrase);
    return key.offset % 4 != 0 && is_deterministic ? Shows::fault : Shows::no_fault;
  });
  const auto [smallest, needed] = torch.shrink({{call}});
  EXPECT_THAT(needed, ElementsAre("deterministic cuDNN", "a storage offset of 1 in key"));
  EXPECT_EQ(python_repro(smallest), R"(import torch

torch.manual_seed(0)
deterministic()
query = torch.rand([1, 1, 1, 4])
key = torch.rand([5]).as_strided([1, 1, 1, 4], [4, 4, 4, 1], 1)
value = torch.rand([1, 1, 1, 4])
torch.ops.aten.attend.default(query, key, value)
)");
}

TEST(OperatorEdits, NeverPutAnIndexOutOfRangeThatWasInIt) {
  const OperatorCall call{
      .name = "aten::look_up",
      .arguments = {
          tensor_argument("weight", {.shape = {300, 16}, .strides = {1, 300}, .storage = 1}),
          tensor_argument("indices", {.shape = {512}, .dtype = "int64", .storage = 2, .range = {3, 299}})}};
  bool was_out_of_range = false;
  ModelOfTorch torch([&](OperatorReplay& replay) {
    const auto inputs = inputs_of(replay);
    const Tensor& weight = *inputs[0].tensor;
    was_out_of_range |= inputs[1].tensor->range[1] >= weight.shape[0];
    return weight.shape[0] > 1 && weight.shape[1] > 1 && weight.strides[0] == 1 ? Shows::fault
                                                                                : Shows::no_fault;
  });
  const auto [smallest, needed] = torch.shrink({{call}});
  EXPECT_FALSE(was_out_of_range);
  EXPECT_THAT(needed, ElementsAre("the strides [1, 2] in weight"));
}

TEST(OperatorEdits, KeepTheOneEarlierOperatorThatIsNeeded) {
  OperatorReplay chain;
  for (const std::int64_t step : {1, 2, 3, 4}) {
    OperatorCall& call = chain.calls.emplace_back(OperatorCall{.name = fmt::format("aten::step{}", step)});
    call.arguments = {tensor_argument("self", {.shape = {8}, .storage = step})};
    call.results = tensor_argument("", {.shape = {8}, .storage = step + 1}).given.values;
  }
  ModelOfTorch torch([](OperatorReplay& replay) {
    return contains(replay.calls, "aten::step3", &OperatorCall::name) ? Shows::fault : Shows::no_fault;
  });
  const auto [smallest, needed] = torch.shrink(chain);
  EXPECT_THAT(needed, ElementsAre("aten::step3 before it"));
  EXPECT_THAT(python_repro(smallest),
              testing::EndsWith(
                  "result = torch.ops.aten.step3.default(self)\ntorch.ops.aten.step4.default(result)\n"));
  EXPECT_THAT(cpp_repro(smallest, ""),
              HasSubstr("auto result = at::_ops::step3::call(self);\n  at::_ops::step4::call(result);"));
}

TEST(OperatorRepros, ShareAStorageWhereTheProgramDid) {
  const OperatorReplay replay{
      {{.name = "aten::copy_",
        .arguments = {tensor_argument("self", {.shape = {4}, .device = "cuda", .storage = 1}),
                      tensor_argument("src", {.shape = {4}, .offset = 2, .device = "cuda", .storage = 1})}}}};
  EXPECT_THAT(python_repro(replay), testing::EndsWith(R"(storage = torch.rand([6], device="cuda")
self = storage.as_strided([4], [1], 0)
src = storage.as_strided([4], [1], 2)
torch.ops.aten.copy_.default(self, src)
torch.cuda.synchronize()
)"));
}

TEST(OperatorRepros, KeepAProgramsTextAsText) {
  const Argument text{.name = "mode", .type = "str", .given = {{{ValueKind::text, "\"); exit(\n"}}}};
  OperatorReplay replay{{{.name = "aten::pad", .arguments = {text}}}};
  EXPECT_THAT(python_repro(replay), HasSubstr(R"(mode="\"); exit(\n")"));
  EXPECT_THAT(cpp_repro(replay, "mode=\"a\\"),
              testing::AllOf(HasSubstr(R"("\"); exit(\n")"), Not(HasSubstr("\\\n"))));
  replay.calls[0].name = "vision::nms";
  EXPECT_EQ(cpp_repro(replay, ""), "");
}

}  // namespace
}  // namespace crashrate
