#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "operators/program.h"

namespace crashrate {
namespace {

std::string python_list(const Integers& numbers) {
  return fmt::format("[{}]", fmt::join(numbers, ", "));
}

std::string python_value(const Value& value, const std::function<std::string(const Tensor&)>& name_of) {
  if (value.tensor) return name_of(*value.tensor);
  if (value.kind == ValueKind::none) return "None";
  if (value.kind == ValueKind::constant) return "torch." + value.text;
  // A JSON string is also a Python one.
  const std::string quoted = nlohmann::json(printable(value.text)).dump();
  if (value.kind == ValueKind::real && !to_number(value.text)) return "float(" + quoted + ")";
  if (value.kind == ValueKind::device) return "torch.device(" + quoted + ")";
  return value.kind == ValueKind::text ? quoted : value.text;
}

std::string python_filling(const Filling& filling, bool has_negatives) {
  const Tensor& tensor = filling.tensor;
  const std::string shape = python_list(tensor.shape);
  const std::string device = tensor.device == "cpu" ? "" : fmt::format(", device=\"{}\"", tensor.device);
  const std::string type = tensor.dtype == "float32" ? "" : ", dtype=torch." + tensor.dtype;
  if (!filling.file.empty())
    return fmt::format("torch.from_file(os.path.join(os.path.dirname(__file__), \"{}\"), size={}{}){}",
                       filling.file, tensor.shape.at(0), type,
                       device.empty() ? "" : fmt::format(".to(\"{}\")", tensor.device));
  if (!tensor.non_finite.empty())
    return fmt::format("torch.full({}, float(\"{}\"){}{})", shape, tensor.non_finite, type, device);
  const char* random = has_negatives ? "randn" : "rand";
  if (tensor.dtype.starts_with("float8"))
    return fmt::format("torch.{}({}{}).to(torch.{})", random, shape, device, tensor.dtype);
  if (is_floating(tensor)) return fmt::format("torch.{}({}{}{})", random, shape, type, device);
  const Integers range = tensor.range.empty() ? Integers{0, 0} : tensor.range;
  if (range[0] == range[1]) return fmt::format("torch.full({}, {}{}{})", shape, range[0], type, device);
  if (tensor.dtype == "bool") return fmt::format("torch.randint(2, {}{}{})", shape, type, device);
  // Random ones could miss the very index that is out of range.
  return fmt::format("torch.linspace({}, {}, {}, dtype=torch.float64{}).to(torch.{}){}", range[0], range[1],
                     extent_of(tensor), device, tensor.dtype,
                     tensor.shape.size() == 1 ? "" : ".view(" + shape + ")");
}

void add_python_input(const InputStep& input, bool has_negatives, Strings& lines) {
  if (input.name == input.base) return;
  std::string text = input.filling ? python_filling(*input.filling, has_negatives) : input.base;
  if (input.filling && !input.base.empty())
    add_to(lines, "{} = {}", input.base, std::exchange(text, input.base));
  if (input.result && input.base_is != Returns::one) text += fmt::format("[{}]", *input.result);
  const Tensor& tensor = input.tensor;
  if (input.is_view)
    text += fmt::format(".as_strided({}, {}, {})", python_list(tensor.shape), python_list(tensor.strides),
                        tensor.offset);
  add_to(lines, "{} = {}{}", input.name, text, tensor.requires_grad ? ".requires_grad_()" : "");
}

std::string python_call(const CallStep& step) {
  const OperatorCall& call = step.call;
  // Names make numbers readable, but one may be a word of Python's.
  const auto last_unnamable =
      std::ranges::find_if(call.arguments.rbegin(), call.arguments.rend(), [](const Argument& one) {
        return !one.is_keyword &&
               (one.name == "from" || one.name == "self" || (!one.usual && contains(one.type, "Tensor")));
      });
  Strings words;
  for (auto argument = call.arguments.begin(); argument != call.arguments.end(); ++argument) {
    const std::string text = python_literal(argument->given, std::bind_front(&CallStep::name_of, &step));
    if (argument < last_unnamable.base()) {
      words.push_back(text);
    } else if (argument->given != argument->usual) {
      add_to(words, "{}={}", argument->name, text);
    }
  }
  return fmt::format("{}torch.ops.{}.{}({})", step.result.empty() ? "" : step.result + " = ",
                     boost::replace_first_copy(std::string(call.name), "::", "."),
                     call.overload.empty() ? "default" : call.overload, join(words, ", "));
}

}  // namespace

std::string python_literal(const Values& given, const std::function<std::string(const Tensor&)>& name_of) {
  Strings texts;
  for (const auto& value : given.values) texts.push_back(python_value(value, name_of));
  return given.is_list ? "[" + join(texts, ", ") + "]" : join(texts, "");
}

std::string python_repro(const OperatorReplay& replay, const std::string& heading) {
  Strings lines;
  if (!heading.empty()) lines.push_back("# " + one_line(heading, 300));
  if (!replay.real_storages.empty()) lines.emplace_back("import os");
  lines.emplace_back("import torch");
  for (const auto& call : replay.calls) {
    if (const std::string line = "import " + call.module; !call.module.empty() && !contains(lines, line))
      lines.push_back(line);
  }
  lines.emplace_back("\ntorch.manual_seed(0)");
  for (const auto& setting : replay.calls.back().settings) lines.push_back(setting.python);
  const auto steps = steps_of(replay);
  for (const auto& step : steps) {
    for (const auto& input : step.inputs) add_python_input(input, replay.has_negatives, lines);
    lines.push_back(python_call(step));
  }
  // To give backward a gradient makes torch import SymPy, which takes two seconds.
  if (replay.runs_backward)
    add_to(lines, "({0} * torch.rand_like({0})).sum().backward()",
           steps.back().result + (steps.back().call.returns == Returns::one ? "" : "[0]"));
  if (uses_gpu(replay)) lines.emplace_back("torch.cuda.synchronize()");
  return join(lines, "\n") + "\n";
}

}  // namespace crashrate
