#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/part_routes.hpp"
#include "safednn/ops/concat.hpp"
#include "safednn/ops/concat/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const ConcatSpec& spec, CallList& calls) {
  CallDefinition& forward = calls.add(Call::forward, spec);
  std::vector<TensorRef> inputs;
  for (const Layout& layout : spec.inputs()) {
    const Parameter input = forward.parameter("", Access::read, layout, "inputs");
    inputs.push_back(forward.operand(input.renamed(message("input ", inputs.size()))));
    if (!spec.copies(inputs.size() - 1)) inputs.back() = inputs.back().narrowed(spec.axis(), 0, 0);
  }
  add_part_route(forward, spec.parts(), forward.result("y", spec.output(), "output"), inputs,
                 CopyInto::whole);

  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const TensorRef dy = declare_dy(call, spec);
    std::vector<TensorRef> gradients;
    for (std::size_t i = 0; i < spec.inputs().size(); ++i) {
      const Parameter dx =
          call.parameter("", gradient_access(call.accumulates()), spec.input_gradient(i))
              .renamed(message("the gradient of input ", i), message("input ", i));
      gradients.push_back(call.operand_gradient(dx.of, dx));
    }
    add_part_route(call, spec.parts(), dy, gradients, CopyInto::parts);
  });
}

SAFEDNN_INLINE void bind_operands(ConcatArguments& arguments, const GivenOperands& given) {
  require(given.count() > 0, [] { return "it is applied to nothing. Give at least one symbol."; });
  std::vector<std::optional<Layout>> layouts(arguments.inputs.begin(), arguments.inputs.end());
  if (layouts.empty()) layouts.resize(given.count());
  std::vector<std::optional<Layout>*> places;
  places.reserve(layouts.size());
  for (std::optional<Layout>& layout : layouts) places.push_back(&layout);
  given.take(places, "one for each of the builder's inputs()");
  arguments.inputs.clear();
  for (const std::optional<Layout>& layout : layouts) arguments.inputs.push_back(*layout);
}

SAFEDNN_INLINE HostResults on_host(const ConcatSpec& spec, const HostOperands& given) {
  std::vector<HostTensor<double>> inputs;
  for (std::size_t i = 0; i < given.size(); ++i) inputs.push_back(given[i]);
  return only_result(reference::forward(spec, inputs));
}

SAFEDNN_INLINE HostResults training_on_host(const ConcatSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return reference::backward(spec, given[0]);
}

}  // namespace safednn::detail
