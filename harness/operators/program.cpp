#include "operators/program.h"

#include "base/pattern.h"

namespace crashrate {
namespace {

bool has_same_layout(const Tensor& a, const Tensor& b) {
  return std::tie(a.shape, a.strides, a.offset) == std::tie(b.shape, b.strides, b.offset);
}

class StepMaker {
 public:
  explicit StepMaker(OperatorReplay replay) : replay_(std::move(replay)), inputs_(inputs_of(replay_)) {}

  std::vector<CallStep> make() && {
    for (std::size_t index = 0; index < replay_.calls.size(); ++index) {
      CallStep step{replay_.calls[index]};
      for (const auto& input : inputs_) {
        if (input.call != index || contains(step.inputs, *input.tensor, &InputStep::tensor)) continue;
        InputStep& added = step.inputs.emplace_back(step_for(input));
        const bool is_base =
            !added.filling && !added.is_view && added.base_is == Returns::one && !added.tensor.requires_grad;
        added.name = is_base ? added.base : added.name;
      }
      steps_.push_back(std::move(step));
    }
    if (replay_.runs_backward) steps_.back().result = new_name("result");
    return std::move(steps_);
  }

 private:
  std::string new_name(const std::string& wanted) {
    static const Pattern in_list(R"(\[([0-9]+)\])");
    const std::string start = in_list.replace(wanted, [](const Strings& found) { return found[1]; });
    std::string name = start;
    for (int number = 2; contains(names_, name); ++number) name = fmt::format("{}_{}", start, number);
    return names_.emplace_back(name);
  }

  bool take_from_result(InputStep& step) {
    for (auto& earlier : steps_) {
      for (std::size_t index = 0; index < earlier.call.results.size(); ++index) {
        const auto& made = earlier.call.results[index].tensor;
        if (!made || made->storage != step.tensor.storage || made->dtype != step.tensor.dtype) continue;
        if (earlier.result.empty()) earlier.result = new_name("result");
        step.base = earlier.result;
        step.result = index;
        step.base_is = earlier.call.returns;
        step.is_view = !has_same_layout(*made, step.tensor);
        return true;
      }
    }
    return false;
  }

  InputStep step_for(const Input& input) {
    const Tensor& tensor = *input.tensor;
    InputStep step{new_name(input.name), tensor};
    const std::pair key(tensor.storage, tensor.dtype);
    if (const auto known = bases_.find(key); known != bases_.end()) {
      step.base = known->second.first;
      step.is_view = !has_same_layout(known->second.second, tensor);
      return step;
    }
    if (take_from_result(step)) return step;

    Tensor whole = tensor;
    std::int64_t extent = 0;
    bool is_shared = false;
    for (const auto& other : inputs_) {
      if (other.tensor->storage != tensor.storage || other.tensor->dtype != tensor.dtype) continue;
      is_shared |= !has_same_layout(*other.tensor, tensor);
      extent = std::max(extent, extent_of(*other.tensor));
    }
    const bool is_real = contains(replay_.real_storages, tensor.storage) && extent > 0;
    step.is_view = is_shared || is_real || tensor.offset != 0 || !has_plain_strides(tensor);
    if (step.is_view)
      std::tie(whole.shape, whole.strides, whole.offset) = std::tuple(Integers{extent}, Integers{1}, 0);
    step.filling = {whole, is_real ? values_file(tensor.storage) : ""};
    if (is_shared) step.base = new_name("storage");
    bases_[key] = is_shared ? std::pair(step.base, whole) : std::pair(step.name, tensor);
    return step;
  }

  OperatorReplay replay_;
  std::vector<Input> inputs_;
  std::vector<CallStep> steps_;
  /// Those of the languages and of the repro itself come first.
  Strings names_{"torch", "at", "os", "from", "lambda", "in", "default", "new", "int", "float", "error"};
  std::map<std::pair<std::int64_t, std::string>, std::pair<std::string, Tensor>> bases_;
};

}  // namespace

std::vector<CallStep> steps_of(OperatorReplay replay) {
  return StepMaker(std::move(replay)).make();
}

bool uses_gpu(const OperatorReplay& replay) {
  return std::ranges::any_of(replay.calls, [](const OperatorCall& call) {
    return std::ranges::any_of(call.arguments, [](const Argument& argument) {
      return std::ranges::any_of(argument.given.values, [](const Value& value) {
        return value.tensor ? value.tensor->device.starts_with("cuda")
                            : value.kind == ValueKind::device && value.text.starts_with("cuda");
      });
    });
  });
}

}  // namespace crashrate
