#pragma once

// PyTorch writes `x[mask] = 0` as a scatter to the mask's `NonZero` elements. How many those are
// depends on data, but the result's shape does not.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/detail/onnx/program.hpp"

namespace safednn::detail::onnx {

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
    step.node.fills_where_masked = true;
    step.inputs = {step.inputs[0], mask, value};
  }
}

}  // namespace safednn::detail::onnx
