#include <fmt/ranges.h>

#include "operators/program.h"

namespace crashrate {
namespace {

struct HasNoForm : std::exception {};

std::string cpp_constant(const std::string& name) {
  static const Variables constants{{"float16", "kHalf"},
                                   {"bfloat16", "kBFloat16"},
                                   {"float32", "kFloat"},
                                   {"float64", "kDouble"},
                                   {"float8_e4m3fn", "kFloat8_e4m3fn"},
                                   {"float8_e5m2", "kFloat8_e5m2"},
                                   {"complex64", "kComplexFloat"},
                                   {"complex128", "kComplexDouble"},
                                   {"bool", "kBool"},
                                   {"uint8", "kByte"},
                                   {"int8", "kChar"},
                                   {"int16", "kShort"},
                                   {"int32", "kInt"},
                                   {"int64", "kLong"},
                                   {"strided", "kStrided"},
                                   {"contiguous_format", "MemoryFormat::Contiguous"},
                                   {"preserve_format", "MemoryFormat::Preserve"},
                                   {"channels_last", "MemoryFormat::ChannelsLast"},
                                   {"channels_last_3d", "MemoryFormat::ChannelsLast3d"}};
  if (!constants.contains(name)) throw HasNoForm();
  return "at::" + constants.at(name);
}

std::string cpp_list(const Integers& numbers) {
  return fmt::format("{{{}}}", fmt::join(numbers, ", "));
}

std::string cpp_number(const Value& value) {
  if (value.kind == ValueKind::truth) return value.text == "True" ? "true" : "false";
  if (value.kind == ValueKind::integer && value.text == std::to_string(INT64_MIN)) return "INT64_MIN";
  if (value.kind == ValueKind::integer || to_number(value.text)) return value.text;
  if (value.text == "nan") return "NAN";
  return value.text.starts_with('-') ? "-HUGE_VAL" : "HUGE_VAL";
}

std::string cpp_value(const Value& value, const Argument& argument, const CallStep& step) {
  if (value.tensor) return step.name_of(*value.tensor);
  if (value.kind == ValueKind::none) return argument.given.is_list ? "std::nullopt" : "{}";
  if (value.kind == ValueKind::constant) return cpp_constant(value.text);
  std::string quoted = python_literal({{{ValueKind::text, value.text}}}, {});
  if (value.kind == ValueKind::device) return "at::Device(" + quoted + ")";
  if (value.kind == ValueKind::text) return quoted;
  if (contains(argument.type, "Tensor"))
    return "at::native::wrapped_scalar_tensor(" + cpp_number(value) + ")";
  // A schema has the number of a usual type, layout or format.
  for (const char* name : {"ScalarType", "Layout", "MemoryFormat"}) {
    if (contains(argument.type, name)) return fmt::format("at::{}({})", name, value.text);
  }
  return cpp_number(value);
}

std::string cpp_argument(const Argument& argument, const CallStep& step) {
  Strings texts;
  for (const auto& value : argument.given.values) texts.push_back(cpp_value(value, argument, step));
  if (!argument.given.is_list) return texts.at(0);
  // Braces alone fit every other list.
  const Variables types{
      {"List[Tensor]", "std::vector<at::Tensor>"},
      {"List[Optional[Tensor]]", "c10::List<std::optional<at::Tensor>>"},
      {"Optional[List[int]]", argument.is_symbolic ? "at::SymIntArrayRef" : "at::IntArrayRef"},
      {"Optional[List[float]]", "at::ArrayRef<double>"}};
  return fmt::format("{}{{{}}}", types.contains(argument.type) ? types.at(argument.type) : "",
                     join(texts, ", "));
}

std::string cpp_filling(const Filling& filling, bool has_negatives) {
  const Tensor& tensor = filling.tensor;
  const std::string shape = cpp_list(tensor.shape);
  const std::string type = cpp_constant(tensor.dtype);
  const auto options = [&](const std::string& of) {
    return tensor.device == "cpu"
               ? of
               : fmt::format("at::device(at::Device(\"{}\")).dtype({})", tensor.device, of);
  };
  if (!filling.file.empty())
    return fmt::format(
        "at::from_file(std::filesystem::path(__FILE__).replace_filename(\"{}\").string(), false, {}, "
        "{}).to({})",
        filling.file, tensor.shape.at(0), type, options(type));
  if (!tensor.non_finite.empty())
    return fmt::format("at::full({}, {}, {})", shape, cpp_number({ValueKind::real, tensor.non_finite}),
                       options(type));
  const char* random = has_negatives ? "randn" : "rand";
  if (tensor.dtype.starts_with("float8"))
    return fmt::format("at::{}({}, {}).to({})", random, shape, options("at::kFloat"), type);
  if (is_floating(tensor)) return fmt::format("at::{}({}, {})", random, shape, options(type));
  const Integers range = tensor.range.empty() ? Integers{0, 0} : tensor.range;
  if (range[0] == range[1]) return fmt::format("at::full({}, {}, {})", shape, range[0], options(type));
  if (tensor.dtype == "bool") return fmt::format("at::randint(2, {}, {})", shape, options(type));
  return fmt::format("at::linspace({}, {}, {}, {}).to({}){}", range[0], range[1], extent_of(tensor),
                     options("at::kDouble"), type, tensor.shape.size() == 1 ? "" : ".view(" + shape + ")");
}

std::string cpp_result(const std::string& name, Returns form, std::size_t index) {
  if (form == Returns::tuple) return fmt::format("std::get<{}>({})", index, name);
  return form == Returns::list ? fmt::format("{}[{}]", name, index) : name;
}

void add_cpp_step(const CallStep& step, bool has_negatives, Strings& lines) {
  for (const auto& input : step.inputs) {
    if (input.name == input.base) continue;
    std::string text = input.filling ? cpp_filling(*input.filling, has_negatives) : input.base;
    if (input.filling && !input.base.empty())
      add_to(lines, "at::Tensor {} = {};", input.base, std::exchange(text, input.base));
    if (input.result) text = cpp_result(text, input.base_is, *input.result);
    const Tensor& tensor = input.tensor;
    if (input.is_view)
      text += fmt::format(".as_strided({}, {}, {})", cpp_list(tensor.shape), cpp_list(tensor.strides),
                          tensor.offset);
    add_to(lines, "at::Tensor {} = {}{};", input.name, text, tensor.requires_grad ? ".requires_grad_()" : "");
  }
  const OperatorCall& call = step.call;
  if (!call.name.starts_with("aten::")) throw HasNoForm();
  Strings words;
  for (const auto& argument : call.arguments) {
    const bool is_tensor = !argument.given.values.empty() && argument.given.values.front().tensor;
    words.push_back((is_tensor ? "" : "/*" + argument.name + "=*/") + cpp_argument(argument, step));
  }
  // Unlike at::NAME, this exists for every overload, with the arguments in the schema's order.
  add_to(lines, "{}at::_ops::{}{}{}::call({});", step.result.empty() ? "" : "auto " + step.result + " = ",
         call.name.substr(std::string_view("aten::").size()), call.overload.empty() ? "" : "_", call.overload,
         join(words, ", "));
}

constexpr std::string_view cpp_frame = R"(// It faults in {heading}.
//
//   TORCH=$(python3 -c 'import os, torch; print(os.path.dirname(torch.__file__))')  # or libtorch's folder
//   c++ -std=c++20 repro.cpp -o repro -I$TORCH/include -I$TORCH/include/torch/csrc/api/include -L$TORCH/lib -Wl,-rpath,$TORCH/lib,--no-as-needed -ltorch -ltorch_cpu -lc10

{includes}
#include <iostream>

namespace {{

void workload() {{
  {body}
}}

}}  // namespace

int main() {{
  try {{
    workload();
    return 0;
  }} catch (const c10::Error& error) {{
    std::cerr << "error: " << error.what_without_backtrace() << '\n';
    return 1;
  }}
}}
)";

}  // namespace

std::string cpp_repro(const OperatorReplay& replay, const std::string& heading) try {
  Strings lines{"at::manual_seed(0);"};
  for (const auto& setting : replay.calls.back().settings) lines.push_back(setting.cpp);
  const auto steps = steps_of(replay);
  for (const auto& step : steps) add_cpp_step(step, replay.has_negatives, lines);
  if (replay.runs_backward)
    add_to(lines, "({0} * at::rand_like({0})).sum().backward();",
           cpp_result(steps.back().result, steps.back().call.returns, 0));
  if (uses_gpu(replay)) lines.emplace_back("torch::cuda::synchronize();");

  const std::string body = join(lines, "\n  ");
  std::string includes = "#include <ATen/ATen.h>\n";
  for (const auto& [use, header] : {std::pair("set_num_threads", "ATen/Parallel.h"),
                                    {"wrapped_scalar", "ATen/ScalarOps.h"},
                                    {"autocast", "ATen/autocast_mode.h"},
                                    {"torch::cuda", "torch/cuda.h"},
                                    {"std::filesystem", "filesystem"}}) {
    if (contains(body, use)) includes += fmt::format("#include <{}>\n", header);
  }
  return fmt::format(cpp_frame, fmt::arg("heading", one_line(heading, 300)), fmt::arg("includes", includes),
                     fmt::arg("body", body));
} catch (const HasNoForm&) {
  return "";
}

}  // namespace crashrate
