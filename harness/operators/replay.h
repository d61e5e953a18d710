#pragma once

#include <functional>

#include "model/operator_call.h"

// A few operators, with all that is needed to run them without the program that called them.
namespace crashrate {

struct OperatorReplay {
  std::vector<OperatorCall> calls;  ///< The last is the suspect. Its settings hold for all.
  bool runs_backward = false;       ///< The suspect's backward pass follows it.
  bool has_negatives = false;       ///< Among its random values, which otherwise lie between 0 and 1.
  Integers real_storages;           ///< Their values are the program's own, and are read from files.
};

/// As a candidate of the reducer.
std::string candidate_for(const OperatorReplay& replay);
OperatorReplay replay_in(const std::string& candidate);

/// One tensor among the inputs.
struct Input {
  Tensor* tensor;
  std::string name;  ///< Its argument's, with its place in a list.
  std::size_t call;
};

std::vector<Input> inputs_of(OperatorReplay& replay);

/// Those of a tensor whose last dimension is innermost, with no gaps.
Integers plain_strides(const Integers& shape);
bool has_plain_strides(const Tensor& tensor);
/// How many elements its storage must have.
std::int64_t extent_of(const Tensor& tensor);
bool is_floating(const Tensor& tensor);

/// The name of the file with a storage's real values, which lies beside the repro.
std::string values_file(std::int64_t storage);

/// "aten::add(self: float32 [2, 3], alpha=2)", without what is as usual.
std::string describe(const OperatorCall& call);
/// As Python writes it.
std::string python_literal(const Values& given, const std::function<std::string(const Tensor&)>& name_of);

/// `heading` becomes a comment.
std::string python_repro(const OperatorReplay& replay, const std::string& heading = "");
/// Empty if an operator or a value has no form in libtorch.
std::string cpp_repro(const OperatorReplay& replay, const std::string& heading);

}  // namespace crashrate
