#include "operators/replay.h"

#include <fmt/ranges.h>

#include "model/stored_fields.h"

namespace crashrate {

STORED_FIELDS(OperatorReplay, calls, runs_backward, has_negatives, real_storages)

std::string candidate_for(const OperatorReplay& replay) {
  return to_text(nlohmann::json(replay));
}

OperatorReplay replay_in(const std::string& candidate) {
  return nlohmann::json::parse(candidate).get<OperatorReplay>();
}

std::vector<Input> inputs_of(OperatorReplay& replay) {
  std::vector<Input> inputs;
  for (std::size_t call = 0; call < replay.calls.size(); ++call) {
    for (auto& argument : replay.calls[call].arguments) {
      for (int index = 0; auto& value : argument.given.values) {
        const std::string place = argument.given.is_list ? fmt::format("[{}]", index++) : "";
        if (value.tensor) inputs.push_back({&*value.tensor, argument.name + place, call});
      }
    }
  }
  return inputs;
}

Integers plain_strides(const Integers& shape) {
  Integers strides(shape.size(), 1);
  // The sizes of an empty tensor may be so large that this overflows, and torch lets it.
  for (std::size_t index = shape.size(); index > 1; --index)
    __builtin_mul_overflow(strides[index - 1], std::max<std::int64_t>(1, shape[index - 1]),
                           &strides[index - 2]);
  return strides;
}

bool has_plain_strides(const Tensor& tensor) {
  return tensor.strides == plain_strides(tensor.shape);
}

std::int64_t extent_of(const Tensor& tensor) {
  if (contains(tensor.shape, 0)) return tensor.offset;
  std::int64_t last = tensor.offset;
  for (std::size_t index = 0; index < tensor.shape.size(); ++index)
    last += (tensor.shape[index] - 1) * tensor.strides.at(index);
  return last + 1;
}

bool is_floating(const Tensor& tensor) {
  return contains(tensor.dtype, "float") || tensor.dtype.starts_with("complex");
}

std::string values_file(std::int64_t storage) {
  return fmt::format("{}{}.bin", real_values_start, storage);
}

std::string describe(const OperatorCall& call) {
  const auto in_words = [](const Tensor& tensor) {
    Strings words{tensor.dtype, fmt::format("[{}]", fmt::join(tensor.shape, ", "))};
    if (tensor.device != "cpu") words.push_back("on " + tensor.device);
    if (!has_plain_strides(tensor)) add_to(words, "with strides [{}]", fmt::join(tensor.strides, ", "));
    if (tensor.offset != 0) add_to(words, "at offset {}", tensor.offset);
    if (!tensor.range.empty()) add_to(words, "from {} to {}", tensor.range.front(), tensor.range.back());
    if (!tensor.non_finite.empty()) words.push_back("with " + tensor.non_finite);
    return "<" + join(words, " ") + ">";
  };
  Strings parts;
  for (const auto& argument : call.arguments) {
    if (argument.given != argument.usual)
      add_to(parts, "{}={}", argument.name, one_line(python_literal(argument.given, in_words), 300));
  }
  return fmt::format("{}({})", call.name, join(parts, ", "));
}

}  // namespace crashrate
