#include "model/stored_fields.h"

namespace crashrate {

STORED_FIELDS(Tensor, shape, strides, offset, dtype, device, storage, requires_grad, range, non_finite)
STORED_FIELDS(Value, kind, text, tensor)
STORED_FIELDS(Values, values, is_list)
STORED_FIELDS(Argument, name, type, is_symbolic, is_keyword, given, usual)
STORED_FIELDS(TorchSetting, phrase, python, cpp)

namespace {

/// So that other files need not compile all of the above.
struct StoredCall : OperatorCall {};
STORED_FIELDS(StoredCall, name, overload, module, arguments, returns, results, settings, is_backward, file,
              line)

}  // namespace

void to_json(nlohmann::json& out, const OperatorCall& call) {
  out = StoredCall{call};
}

void from_json(const nlohmann::json& in, OperatorCall& call) {
  call = in.get<StoredCall>();
}

void visit_texts(OperatorCall& call, TextVisitor& visitor) {
  StoredCall visited{call};
  visit_texts(visited, visitor);
  call = visited;
}

}  // namespace crashrate
