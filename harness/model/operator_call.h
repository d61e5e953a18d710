#pragma once

#include "model/stack.h"

// A call of a torch operator, as python/recording/crashrate_calls.py writes it down.
namespace crashrate {

using Integers = std::vector<std::int64_t>;

struct Tensor {
  Integers shape;
  Integers strides;
  std::int64_t offset = 0;
  Identifier dtype;  ///< torch's name for it, such as "float32".
  Identifier device;
  std::int64_t storage = 0;  ///< Tensors that share one have the same number.
  bool requires_grad = false;
  Integers range;         ///< The least and the greatest of its integers. Empty for any other tensor.
  Identifier non_finite;  ///< "nan", "inf" or "-inf", if it has such a value.

  bool operator==(const Tensor&) const = default;
};

NAMED_ENUM(ValueKind, none, tensor, truth, integer, real, text, device,
           constant,  ///< A name in torch, as of a type or a layout.
           unknown    ///< It cannot be written down, and its text says what it is.
)

struct Value {
  ValueKind kind = ValueKind::none;
  std::string text;  ///< As Python prints it.
  std::optional<Tensor> tensor;

  bool operator==(const Value&) const = default;
};

/// One value, or a list.
struct Values {
  std::vector<Value> values;
  bool is_list = false;

  bool operator==(const Values&) const = default;
};

struct Argument {
  Identifier name;
  Identifier type;           ///< As Python prints that of the schema, such as "Optional[List[int]]".
  bool is_symbolic = false;  ///< It is an optional list whose numbers are SymInt in C++.
  bool is_keyword = false;   ///< It can be given only by its name.
  Values given;
  std::optional<Values> usual;
};

/// One of torch's switches that was not as usual, and the statements that set it.
struct TorchSetting {
  Identifier phrase;
  Identifier python;
  Identifier cpp;
};

NAMED_ENUM(Returns, one, tuple, list)

struct OperatorCall {
  Identifier name;  ///< Such as "aten::add".
  Identifier overload;
  Identifier module;  ///< That must be imported for it, besides torch.
  std::vector<Argument> arguments;
  Returns returns = Returns::one;
  std::vector<Value> results;  ///< Empty for one that did not return.
  std::vector<TorchSetting> settings;
  bool is_backward = false;
  std::string file;  ///< The innermost of the user's.
  int line = 0;
};

/// How the name of a file with real values of a tensor starts. No report takes such a file by itself.
inline constexpr std::string_view real_values_start = "real-values-";

/// What `reduce --operators` has found of one bug.
struct OperatorAtFault {
  Identifier bug;
  OperatorCall call;  ///< Its place is that of its forward, if it is in the backward pass.
  Strings only_with;  ///< Each oddity without which the bug does not show, such as "a size of 0 in weight".
  UserCode cpp;       ///< The repro in C++, if that shows the bug too.
};

}  // namespace crashrate
