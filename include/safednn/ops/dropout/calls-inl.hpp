#pragma once

#include <optional>

#include "safednn/detail/kernels/dropout.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/dropout.hpp"
#include "safednn/ops/dropout/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const DropoutSpec& spec, CallList& calls) {
  const auto add_route = [&](CallDefinition& call, const TensorRef& from, const TensorRef& to,
                             const TensorRef& random, const std::optional<KernelCall>& then) {
    call.route("elementwise", [=](Route& route) {
      if (!to.shape().empty())
        route.add(kernel_step(
            "drop", dropout_kernel({spec.probability(), random, spec.output()}, from, to)));
      if (then) route.add(kernel_step("move the generator on", *then));
    });
  };
  for (const bool saving : {false, true}) {
    CallDefinition& call = calls.add(saving ? Call::forward_saving : Call::forward, spec);
    const TensorRef x = call.input_or_result("x", spec.input(), "input");
    const TensorRef y = call.result("y", spec.output(), "output");
    std::optional<TensorRef> saved;
    if (saving)
      saved = declare_saved(call, Access::write, dropout_saved_bytes).take(DataType::int64, {2});
    const TensorRef generator = declare_generator(call);
    add_route(call, x, y, generator,
              advance_kernel(generator, saved, draws_for(y.layout.element_count())));
  }
  const auto backward = [&](CallDefinition& call) {
    Parameter gradient =
        call.parameter("dy", Access::read, spec.output_gradient(), "output_gradient");
    gradient.may_be_output = !call.accumulates();
    const TensorRef dy = call.result_gradient("y", gradient);
    const TensorRef saved =
        declare_saved(call, Access::read, dropout_saved_bytes).take(DataType::int64, {2});
    add_route(call, dy, declare_gradient(call, "dx", "x", spec.type(), spec.input_gradient()),
              saved, std::nullopt);
  };
  backward(calls.add(Call::backward, spec));
  if (spec.may_accumulate())
    calls.add({{Call::backward, true}, spec.type(), spec.alignment()})
        .describe_through_temporaries(backward);
}

SAFEDNN_INLINE void bind_operands(DropoutArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input}, "the input");
}

SAFEDNN_INLINE HostResults on_host(const DropoutSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0]));
}

}  // namespace safednn::detail
