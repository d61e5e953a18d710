#pragma once

#include "operators/replay.h"

// The steps of a repro, which Python and C++ then each spell in their own way.
namespace crashrate {

/// Makes a new tensor.
struct Filling {
  Tensor tensor;     ///< Its shape, type, device and range.
  std::string file;  ///< With its values, if they are real ones.
};

/// How one input of a call is got.
struct InputStep {
  std::string name;  ///< That of the base, if it needs no variable of its own.
  Tensor tensor;
  std::string base;                   ///< The variable that has its storage. Empty if it has one to itself.
  std::optional<Filling> filling;     ///< Of that storage, if this is the first to use it.
  std::optional<std::size_t> result;  ///< Its place in the base, if that is a call's results...
  Returns base_is = Returns::one;     ///< ...which are of this form.
  bool is_view = false;               ///< It has another shape, strides or offset than those.
};

struct CallStep {
  OperatorCall call;
  std::vector<InputStep> inputs;
  std::string result;  ///< The variable for that. Empty if nothing uses it.

  /// The variable for one of its inputs.
  [[nodiscard]] std::string name_of(const Tensor& tensor) const {
    return std::ranges::find(inputs, tensor, &InputStep::tensor)->name;
  }
};

std::vector<CallStep> steps_of(OperatorReplay replay);

bool uses_gpu(const OperatorReplay& replay);

}  // namespace crashrate
