#include "operators/edits.h"

#include <fmt/ranges.h>

#include <numeric>
#include <set>

namespace crashrate {
namespace {

struct Edit {
  std::function<void(OperatorReplay&)> apply;
  std::string phrase;  ///< What it takes away, if that is worth telling.
};
using Edits = std::vector<Edit>;

/// Keeps the order of the dimensions in memory, their gaps, and those that repeat an element.
void resize(Tensor& tensor, const Integers& shape) {
  if (has_plain_strides(tensor)) {
    tensor.strides = plain_strides(tensor.shape = shape);
    return;
  }
  std::vector<std::size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) {
    return std::pair(tensor.strides[index], tensor.shape[index] > 1);
  });
  std::int64_t old_end = 1;
  std::int64_t new_end = 1;
  for (const std::size_t index : order) {
    const std::int64_t gap = tensor.strides[index] - old_end;
    if (gap < 0) continue;
    __builtin_mul_overflow(tensor.strides[index], std::max<std::int64_t>(1, tensor.shape[index]), &old_end);
    tensor.strides[index] = new_end + gap;
    __builtin_mul_overflow(tensor.strides[index], std::max<std::int64_t>(1, shape[index]), &new_end);
  }
  tensor.shape = shape;
}

/// Integers that are equal usually have to be, so they change together: in every shape, or in one dimension.
struct SizeChange {
  std::int64_t from;
  std::int64_t to;
  std::optional<std::size_t> dimension;

  void change(Tensor& tensor, const OperatorReplay& replay) const {
    Integers shape = tensor.shape;
    for (std::size_t index = 0; index < shape.size(); ++index) {
      if (shape[index] == from && dimension.value_or(index) == index) shape[index] = to;
    }
    // Real values stay where they are.
    if (contains(replay.real_storages, tensor.storage) && to < from) tensor.shape = shape;
    if (shape != tensor.shape) resize(tensor, shape);
    // An index that was in range must stay so, or this would make another bug.
    if (to < from && !tensor.range.empty() && tensor.range[1] <= from && tensor.dtype != "bool") {
      tensor.range[1] = tensor.range[1] == from ? to : std::min(tensor.range[1], to - 1);
      tensor.range[0] = std::min(tensor.range[0], tensor.range[1]);
    }
  }

  void change(Values& given, const OperatorReplay& replay) const {
    for (auto& value : given.values) {
      if (value.tensor) change(*value.tensor, replay);
      const bool may_be_size = from > 4 || (given.is_list && from > 0);
      if (value.kind == ValueKind::integer && !dimension && may_be_size && value.text == std::to_string(from))
        value.text = std::to_string(to);
    }
  }

  void operator()(OperatorReplay& replay) const {
    for (auto& call : replay.calls) {
      for (auto& argument : call.arguments) {
        if (argument.given != argument.usual) change(argument.given, replay);
      }
      for (auto& result : call.results) {
        if (result.tensor) change(*result.tensor, replay);
      }
    }
  }
};

/// The smallest first, so that one change does not feed the next.
Edits size_edits(OperatorReplay& replay, bool halves, bool by_dimension) {
  std::set<std::pair<std::int64_t, std::optional<std::size_t>>> sizes;
  for (const auto& input : inputs_of(replay)) {
    for (std::size_t index = 0; index < input.tensor->shape.size(); ++index) {
      if (input.tensor->shape[index] > (halves ? 3 : 1))
        sizes.emplace(input.tensor->shape[index], by_dimension ? std::optional(index) : std::nullopt);
    }
  }
  Edits edits;
  for (const auto& [size, dimension] : sizes)
    edits.push_back({SizeChange{size, halves ? size / 2 : 1, dimension}});
  return edits;
}

Edits call_edits(OperatorReplay& replay) {
  Edits edits;
  // By their distance from the suspect, which removing an earlier one does not change.
  for (std::size_t back = replay.calls.size(); back > 1; --back)
    edits.push_back({[back](OperatorReplay& one) { one.calls.erase(one.calls.end() - back); }, ""});
  if (edits.size() == 1) edits.front().phrase = replay.calls.front().name + " before it";
  return edits;
}

/// Calls add(change, phrase) with each change that could be made to one input.
void for_inputs(OperatorReplay& replay, Edits& edits, const auto& list_changes) {
  const auto inputs = inputs_of(replay);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const auto add = [&](const std::function<void(Tensor&)>& change, const std::string& phrase) {
      edits.push_back({[=](OperatorReplay& one) { change(*inputs_of(one).at(index).tensor); },
                       phrase.empty() ? "" : phrase + " in " + inputs[index].name});
    };
    list_changes(*inputs[index].tensor, add);
  }
}

std::string range_phrase(const Integers& range) {
  return range[0] == range[1] ? fmt::format("the value {}", range[0])
                              : fmt::format("values from {} to {}", range[0], range[1]);
}

void add_tensor_oddities(OperatorReplay& replay, Edits& edits) {
  for_inputs(replay, edits, [&](const Tensor& tensor, const auto& add) {
    const bool is_real = contains(replay.real_storages, tensor.storage);
    const auto unless_real = [&](const std::string& phrase) { return is_real ? "" : phrase; };
    if (tensor.offset != 0)
      add([](Tensor& one) { one.offset = 0; },
          unless_real(fmt::format("a storage offset of {}", tensor.offset)));
    if (!has_plain_strides(tensor))
      add([](Tensor& one) { one.strides = plain_strides(one.shape); },
          unless_real(fmt::format("the strides [{}]", fmt::join(tensor.strides, ", "))));
    if (tensor.requires_grad)
      add([](Tensor& one) { one.requires_grad = false; }, replay.runs_backward ? "" : "requires_grad");
    if (is_real) return;
    // Some operators refuse a zero.
    for (const std::int64_t plain : {1, 0}) {
      if (!tensor.range.empty() && tensor.range != Integers{0, 0} && tensor.range != Integers{plain, plain})
        add([plain](Tensor& one) { one.range = {plain, plain}; }, range_phrase(tensor.range));
    }
    if (!tensor.non_finite.empty())
      add([](Tensor& one) { one.non_finite.clear(); },
          tensor.non_finite == "nan" ? "NaN" : tensor.non_finite);
  });
}

/// Those that several tensors may have to share.
void add_shared_oddities(OperatorReplay& replay, Edits& edits) {
  std::map<std::string, Strings> by_type;
  std::map<std::int64_t, Strings> by_storage;
  Strings empty;
  const auto inputs = inputs_of(replay);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const auto& [tensor, name, call] = inputs[index];
    if (is_floating(*tensor) && tensor->dtype != "float32" && replay.real_storages.empty())
      by_type[tensor->dtype].push_back(name);
    if (contains(tensor->shape, 0)) empty.push_back(name);
    Strings& sharing = by_storage[tensor->storage];
    if (!sharing.empty() && replay.calls.size() == 1)
      edits.push_back({[index](OperatorReplay& one) {
                         inputs_of(one).at(index).tensor->storage = -1 - static_cast<std::int64_t>(index);
                       },
                       contains(replay.real_storages, tensor->storage)
                           ? ""
                           : fmt::format("{} and {} in one storage", sharing.front(), name)});
    sharing.push_back(name);
  }
  for (const auto& [type, names] : by_type) {
    edits.push_back({[from = type](OperatorReplay& one) {
                       for (const auto& input : inputs_of(one)) {
                         if (input.tensor->dtype == from) input.tensor->dtype = "float32";
                       }
                     },
                     fmt::format("{} in {}", type, first_few(names, 3))});
  }
  if (!empty.empty()) edits.push_back({SizeChange{0, 1}, "a size of 0 in " + first_few(empty, 3)});
  for (const std::int64_t storage : replay.real_storages) {
    edits.push_back({[storage](OperatorReplay& one) { std::erase(one.real_storages, storage); },
                     by_storage[storage].empty() ? "" : "the real values of " + by_storage[storage].front()});
  }
}

/// Its default, or else ones for its numbers. Nothing for a tensor.
std::optional<Values> plainer(const Argument& argument) {
  if (contains(argument.given.values, ValueKind::tensor, &Value::kind)) return std::nullopt;
  // A schema has only a number for a choice, and none of those is plainer than another.
  if (!argument.usual && (argument.name.ends_with("mode") || argument.name == "reduction"))
    return std::nullopt;
  Values plain = argument.usual.value_or(argument.given);
  for (auto& value : argument.usual ? std::span<Value>() : std::span(plain.values)) {
    if (value.kind == ValueKind::integer) value.text = "1";
    if (value.kind == ValueKind::real) value.text = "1.0";
  }
  return plain == argument.given ? std::nullopt : std::optional(plain);
}

Edits oddity_edits(OperatorReplay& replay) {
  Edits edits;
  const OperatorCall& suspect = replay.calls.back();
  for (const auto& setting : suspect.settings) {
    const auto is_it = [phrase = setting.phrase](const TorchSetting& one) { return one.phrase == phrase; };
    edits.push_back(
        {[=](OperatorReplay& one) { std::erase_if(one.calls.back().settings, is_it); }, setting.phrase});
  }
  add_tensor_oddities(replay, edits);
  add_shared_oddities(replay, edits);
  if (replay.has_negatives)
    edits.push_back({[](OperatorReplay& one) { one.has_negatives = false; }, "values outside 0 to 1"});
  // These come last, since taking a tensor away renumbers the inputs.
  for (std::size_t index = 0; index < suspect.arguments.size(); ++index) {
    const Argument& argument = suspect.arguments[index];
    const bool is_spare = argument.type == "Optional[Tensor]" && argument.given.values.at(0).tensor;
    const auto plain = is_spare ? std::optional(Values{{Value{}}}) : plainer(argument);
    if (!plain) continue;
    edits.push_back(
        {[=](OperatorReplay& one) { one.calls.back().arguments[index].given = *plain; },
         is_spare ? argument.name + " given" : argument.name + "=" + python_literal(argument.given, {})});
  }
  return edits;
}

/// Makes what must stay odd less so.
Edits softening_edits(OperatorReplay& replay) {
  Edits edits;
  for_inputs(replay, edits, [&](const Tensor& tensor, const auto& add) {
    if (contains(replay.real_storages, tensor.storage)) return;
    for (const std::int64_t offset :
         std::set<std::int64_t, std::greater<>>{1, tensor.offset % 256, tensor.offset / 2}) {
      if (offset > 0 && offset < tensor.offset) add([offset](Tensor& one) { one.offset = offset; }, "");
    }
    for (const std::int64_t end : tensor.range) {
      if (tensor.range[0] != tensor.range[1]) add([end](Tensor& one) { one.range = {end, end}; }, "");
    }
  });
  return edits;
}

const std::vector<std::pair<Pass, Edits (*)(OperatorReplay&)>>& all_passes() {
  static const std::vector<std::pair<Pass, Edits (*)(OperatorReplay&)>> passes{
      {{"calls"}, call_edits},
      {{"sizes", true, false}, [](OperatorReplay& replay) { return size_edits(replay, false, false); }},
      {{"dimensions", false, false}, [](OperatorReplay& replay) { return size_edits(replay, false, true); }},
      {{"oddities"}, oddity_edits},
      {{"halves", true, false}, [](OperatorReplay& replay) { return size_edits(replay, true, false); }},
      {{"softer", false, false}, softening_edits}};
  return passes;
}

}  // namespace

std::vector<Oddity> oddities_in(const OperatorReplay& replay) {
  OperatorReplay copy = replay;
  std::vector<Oddity> oddities;
  for (const auto& edits : {oddity_edits(copy), call_edits(copy)}) {
    for (const auto& [apply, phrase] : edits) {
      if (!phrase.empty()) apply(oddities.emplace_back(Oddity{phrase, replay}).without);
    }
  }
  return oddities;
}

std::vector<Pass> ReplayEditor::passes() const {
  std::vector<Pass> passes;
  for (const auto& [pass, edits] : all_passes()) passes.push_back(pass);
  return passes;
}

Edited ReplayEditor::edit(const std::string& candidate, const Pass& pass,
                          const std::vector<Stretch>& stretches) const {
  OperatorReplay replay = replay_in(candidate);
  const Edits edits = std::ranges::find(all_passes(), pass.name, [](const auto& one) {
                        return one.first.name;
                      })->second(replay);
  Edited edited{edits.size()};
  for (const auto& [first, end] : stretches) {
    OperatorReplay smaller = replay;
    for (std::size_t index = first; index < end; ++index) edits[index].apply(smaller);
    const std::string text = candidate_for(smaller);
    edited.candidates.push_back(text == candidate ? std::nullopt : std::optional(text));
  }
  return edited;
}

}  // namespace crashrate
