#pragma once

#include <optional>
#include <vector>

#include "safednn/ops/common/call_list.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/local_response/cudnn.hpp"
#include "safednn/ops/local_response/kernels.hpp"

namespace safednn {
namespace detail {

inline std::vector<CallDefinition> local_response_calls(const LocalResponseSpec& spec) {
  const auto add_direct_route = [&](CallDefinition& call, const TensorRef& x,
                                    const std::optional<TensorRef>& dy, const TensorRef& result) {
    if (x.shape().empty()) return add_empty_route(call, result);
    call.route("direct", [=, adds = call.accumulates()](Route& route) {
      route.add(kernel_step(dy ? "backward" : "forward",
                            local_response_kernel(spec, x, dy, result, adds)));
    });
  };
  CallList calls(spec);
  CallDefinition& forward = calls.add("forward");
  const TensorRef x = forward.input("x", spec.input(), "input");
  const TensorRef y = forward.result("y", spec.output(), "output");
  add_descriptor_route(
      forward, [=] { return cudnn_local_response(spec, x, y); },
      ReductionJob{spec.type(), spec.size(), /*shrinks=*/true});
  add_direct_route(forward, x, std::nullopt, y);
  calls.add_gradient("backward", [&](CallDefinition& call) {
    const TensorRef input = call.input("x", spec.input(), "input");
    const TensorRef dy = declare_dy(call, spec);
    add_direct_route(call, input, dy, declare_dx(call, spec));
  });
  return calls.take();
}

}  // namespace detail

/// A planned local response normalisation, across channels.
template <class T>
class LocalResponseNorm : public detail::UnaryOperation<T, LocalResponseSpec> {
 public:
  using Arguments = detail::LocalResponseArguments;
  using detail::UnaryOperation<T, LocalResponseSpec>::UnaryOperation;
  static constexpr auto calls_of = detail::local_response_calls;

  /// Needs `training()`. Overwrites `dx`, or adds to `sd::accumulate(dx)`.
  void backward(Input<T> x, Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    this->require_training("backward");
    this->run(dx.variant_of(1), {&x.get(), &dy.get(), &dx.get()}, extras);
  }
};

template <class T>
class LocalResponseBuilder
    : public detail::UnaryBuilder<LocalResponseBuilder<T>, LocalResponseNorm<T>> {
  using Arguments = detail::LocalResponseArguments;

 public:
  using detail::UnaryBuilder<LocalResponseBuilder, LocalResponseNorm<T>>::UnaryBuilder;

  /// The channels in a window.
  [[nodiscard]] LocalResponseBuilder size(Integer channels) const {
    return this->with(&Arguments::size, channels);
  }

  /// 1e-4, 0.75 and 1 unless told. The offset is PyTorch's `k`, and ONNX's `bias`.
  [[nodiscard]] LocalResponseBuilder alpha(double value) const {
    return this->with(&Arguments::alpha, value);
  }
  [[nodiscard]] LocalResponseBuilder beta(double value) const {
    return this->with(&Arguments::beta, value);
  }
  [[nodiscard]] LocalResponseBuilder offset(double value) const {
    return this->with(&Arguments::offset, value);
  }
};

/// Starts an LRN of (N, C, spatial...). It needs `input()` and `size()`.
template <class T = void>
[[nodiscard]] LocalResponseBuilder<T> local_response_norm(DataType type = data_type_of<T>) {
  return LocalResponseBuilder<T>(type);
}

}  // namespace safednn
