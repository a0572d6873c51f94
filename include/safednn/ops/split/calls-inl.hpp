#pragma once

#include <cstddef>
#include <vector>

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/part_routes.hpp"
#include "safednn/ops/split.hpp"
#include "safednn/ops/split/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const SplitSpec& spec, CallList& calls) {
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input("x", spec.input(), "input");
  std::vector<TensorRef> outputs;
  for (const Layout& layout : spec.outputs()) {
    const Parameter output = forward.parameter("", Access::write, layout, "outputs");
    outputs.push_back(forward.operand(output.renamed(message("output ", outputs.size()))));
  }
  add_part_route(forward, spec.parts(), x, outputs, CopyInto::parts);

  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    std::vector<TensorRef> gradients;
    for (std::size_t i = 0; i < spec.outputs().size(); ++i) {
      const Parameter dy =
          call.parameter("", Access::read, spec.outputs()[i], "outputs")
              .renamed(message("the gradient of output ", i), message("output ", i));
      gradients.push_back(call.result_gradient(dy.of, dy));
    }
    const TensorRef dx =
        declare_gradient(call, "dx", "x", spec.type(), spec.input_gradient(), "input_gradient");
    add_part_route(call, spec.parts(), dx, gradients, CopyInto::whole);
  });
}

SAFEDNN_INLINE void bind_operands(SplitArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input}, "the input");
}

SAFEDNN_INLINE HostResults on_host(const SplitSpec& spec, const HostOperands& given) {
  return reference::forward(spec, given[0]);
}

SAFEDNN_INLINE HostResults training_on_host(const SplitSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  HostResults gradients;
  for (std::size_t i = 0; i < given.size(); ++i) gradients.push_back(given[i]);
  return only_result(reference::backward(spec, gradients));
}

}  // namespace safednn::detail
