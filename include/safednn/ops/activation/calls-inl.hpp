#pragma once

#include <optional>
#include <string>
#include <vector>

#include "safednn/detail/cuda/overwritten.hpp"
#include "safednn/detail/kernels/activation.hpp"
#include "safednn/ops/activation.hpp"
#include "safednn/ops/activation/cudnn.hpp"
#include "safednn/ops/activation/reference.hpp"
#include "safednn/ops/common/parameters.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const ActivationSpec& spec, CallList& calls) {
  const Activation& function = spec.function();
  CallDefinition& forward = calls.add(Call::forward, spec);
  const TensorRef x = forward.input_or_result("x", spec.input(), "input");
  const TensorRef y = forward.result("y", spec.output(), "output");
  add_map_route(forward, y, activated(function, "x0"), {x});
  add_descriptor_route(forward, [=] { return cudnn_activation(function, x, y); });

  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
    const std::vector inputs{call.input("x", spec.input(), "input"),
                             declare_dy(call, spec, /*may_be_dx=*/true)};
    add_map_route(call, declare_dx(call, spec), gradient_from_input(function), inputs);
  });
  if (!function.is_monotonic()) return;
  calls.add_gradient(Call::backward_from_output, spec, [&](CallDefinition& call) {
    const std::vector inputs{call.input("y", spec.output(), "output"),
                             declare_dy(call, spec, /*may_be_dx=*/true)};
    add_map_route(call, declare_dx(call, spec), gradient_from_result(function, spec.type()),
                  inputs);
  });
}

/// 0 if the gradient follows from the function's results by the same formula as from its inputs.
inline Label label_of_results(const Activation& function) {
  using Kind = Activation::Kind;
  const Kind kind = function.kind();
  const bool harmless = kind == Kind::identity || kind == Kind::relu ||
                        (kind == Kind::leaky_relu && function.is_monotonic());
  return harmless ? 0 : Label{1} << static_cast<int>(kind);
}

SAFEDNN_INLINE void require_input_kept(const Activation& function, const AnyView& x) {
  require(!was_overwritten(label_of_results(function), x), [&] {
    return message(
        "activation.backward: x holds the result of ", function,
        ", which ran in place, and not its input. ",
        function.is_monotonic() ? "Call backward_from_output(y, dy, dx), or give" : "Give",
        " forward an output of its own.");
  });
}

SAFEDNN_INLINE HostResults on_host(const ActivationSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0]));
}

SAFEDNN_INLINE HostResults training_on_host(const ActivationSpec& spec, Call call,
                                            const HostOperands& given) {
  if (call == Call::backward) return only_result(reference::backward(spec, given[0], given[1]));
  HostTensor<double> dx = given[1];
  for (std::size_t i = 0; i < dx.values().size(); ++i)
    dx.values()[i] *= slope_at_result(spec.function(), given[0].values()[i]);
  return only_result(std::move(dx));
}

SAFEDNN_INLINE void describe_pointwise(const ActivationSpec& spec, Pointwise& into) {
  const Activation function = spec.function();
  const std::string text = message(function);
  into = {function.parameter() == 0 ? text.substr(0, text.find('(')) : text,
          [=](const std::vector<std::string>& x) { return activated(function, x[0]); }, function};
}

SAFEDNN_INLINE void note_activation(const Activation& function, const AnyView& x,
                                    const AnyView& y) {
  note_forward(label_of_results(function), x, y);
}

}  // namespace safednn::detail
