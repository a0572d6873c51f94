#pragma once

#include <vector>

#include "safednn/ops/common/call_list.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/softmax/cudnn.hpp"
#include "safednn/ops/softmax/spec.hpp"

namespace safednn {
namespace detail {

/// With the total `e` over each row of `x`, and its values `most` and `inverse`.
inline RowReduction softmax_rows(const TensorRef& x, const Shape& rows) {
  return RowReduction(x.shape(), rows)
      .input("x", x)
      .total("e", totals::exponentials, "x")
      .value("most", "e.most")
      .value("inverse", "1 / e.sum");
}

inline constexpr const char* softmax_formula = "quick_exp(x - most) * inverse";

inline std::vector<CallDefinition> softmax_calls(const SoftmaxSpec& spec) {
  CallList calls(spec);
  CallDefinition& forward = calls.add("forward");
  const TensorRef x = forward.input_or_result("x", spec.input(), "input");
  const TensorRef y = forward.result("y", spec.output(), "output");
  RowReduction reduction = softmax_rows(x, spec.rows());
  add_row_reduction_route(
      forward, spec.is_log() ? reduction.value("shift", "log(e.sum)").then(y, "x - most - shift")
                             : reduction.then(y, softmax_formula));
  add_descriptor_route(
      forward, [=] { return cudnn_softmax(spec, x, y); }, reduction_job(x, spec.rows()));

  calls.add_gradient("backward", [&](CallDefinition& call) {
    const TensorRef output = call.input("y", spec.output(), "output");
    const TensorRef dy = declare_dy(call, spec);
    const TensorRef dx = declare_dx(call, spec);
    const bool adds = call.accumulates();
    add_row_reduction_route(
        call, RowReduction(y.shape(), spec.rows())
                  .input("y", output)
                  .input("dy", dy)
                  .total("all", totals::sum, spec.is_log() ? "dy" : "dy * y")
                  .value("pull", "all.value")
                  .then(dx, spec.is_log() ? "dy - quick_exp(y) * pull" : "y * (dy - pull)", adds));
    add_descriptor_route(
        call, [=] { return cudnn_softmax_backward(spec, output, dy, dx, adds); },
        reduction_job(dy, spec.rows()));
  });
  return calls.take();
}

}  // namespace detail

/// A planned softmax or log-softmax. `y` may be `x`.
template <class T>
class Softmax : public detail::UnaryOperation<T, SoftmaxSpec> {
 public:
  using Arguments = detail::SoftmaxArguments;
  using detail::UnaryOperation<T, SoftmaxSpec>::UnaryOperation;
  static constexpr auto calls_of = detail::softmax_calls;

  /// Needs `training()`, and forward's output. Overwrites `dx`, or adds to `sd::accumulate(dx)`.
  void backward(Input<T> y, Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    this->require_training("backward");
    this->run(dx.variant_of(1), {&y.get(), &dy.get(), &dx.get()}, extras);
  }
};

template <class T>
class SoftmaxBuilder : public detail::UnaryBuilder<SoftmaxBuilder<T>, Softmax<T>> {
 public:
  using detail::UnaryBuilder<SoftmaxBuilder, Softmax<T>>::UnaryBuilder;

  /// The last unless told. A negative one counts from the end.
  [[nodiscard]] SoftmaxBuilder axis(Integer which) const {
    return this->with(&detail::SoftmaxArguments::axis, which);
  }
};

/// Starts a softmax. It needs `input()`.
template <class T = void>
[[nodiscard]] SoftmaxBuilder<T> softmax(DataType type = data_type_of<T>) {
  return SoftmaxBuilder<T>(type);
}

/// Starts its logarithm, which is computed directly.
template <class T = void>
[[nodiscard]] SoftmaxBuilder<T> log_softmax(DataType type = data_type_of<T>) {
  return detail::builder_with<SoftmaxBuilder<T>>(type, &detail::SoftmaxArguments::log, true);
}

}  // namespace safednn
