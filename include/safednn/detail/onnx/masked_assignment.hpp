#pragma once

// PyTorch writes `x[mask] = 0` as a scatter to the mask's `NonZero` elements. How many those are
// depends on data, but the result's shape does not.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/detail/onnx/call.hpp"
#include "safednn/detail/onnx/program.hpp"

namespace safednn::detail::onnx {

/// `x[mask] = value`. The mask covers the first axes of `x`.
inline Results filled_where(const Call& c) {
  const Shape &shape = c.shape(), &covered = c.shape(1);
  require<Unsupported>(covered.rank() >= 1 && covered.rank() <= shape.rank() &&
                           Shape(extents_between(shape, 0, covered.rank())) == covered,
                       [&] {
                         return message("the mask ", covered, " does not cover the first axes of ",
                                        shape, ". Export the model with masked_fill.");
                       });
  const Shape padded(joined(covered.extents(), Integers::filled(shape.rank() - covered.rank(), 1)));
  return where(equal(reshaped(c.tensor(1).symbol, padded), 0), c[0], reshaped(c[2], Shape()));
}

inline constexpr Rule masked_assignment{"ScatterND", filled_where, "xmx", "reduction=none"};

/// Turns `ScatterND(x, Transpose(NonZero(mask)), one constant, repeated)` into one step.
inline void recognise_masked_assignments(Program& program) {
  std::vector<const Step*> makers(program.constants.size());
  const auto operand_of = [&](std::string_view op, Slot slot) {
    const Step* const maker = slot != absent ? makers[slot] : nullptr;
    return maker != nullptr && maker->node.op == op && !maker->inputs.empty() ? maker->inputs[0]
                                                                              : absent;
  };
  const auto is_number = [&](Slot slot) {
    if (slot == absent) return false;
    const std::optional<StoredTensor>& stored = program.constants[slot];
    return stored && stored->values && stored->values->view.element_count() == 1;
  };

  for (Step& step : program.steps) {
    for (const Slot slot : step.outputs) {
      if (slot != absent) makers[slot] = &step;
    }
    if (step.node.op != "ScatterND" || step.inputs.size() != 3) continue;
    const Attribute* const reduction = step.node.find("reduction");
    if (reduction != nullptr && reduction->texts != std::vector<std::string>{"none"}) continue;

    const Slot mask = operand_of("NonZero", operand_of("Transpose", step.inputs[1]));
    const Slot unflattened = operand_of("Reshape", step.inputs[2]);
    const Slot value = operand_of("Expand", unflattened != absent ? unflattened : step.inputs[2]);
    if (mask == absent || !is_number(value) ||
        makers[step.inputs[1]]->node.list("perm") != std::vector<std::int64_t>{1, 0})
      continue;
    step.node.rule = &masked_assignment;
    step.inputs = {step.inputs[0], mask, value};
  }
}

}  // namespace safednn::detail::onnx
