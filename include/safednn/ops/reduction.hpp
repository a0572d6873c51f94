#pragma once

#include <cstdint>
#include <vector>

#include "safednn/ops/common/call_list.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/reduction/cudnn.hpp"
#include "safednn/ops/reduction/spec.hpp"

namespace safednn {
namespace detail {

inline RowReduction reduction_rows(const ReductionSpec& spec, const TensorRef& x,
                                   const TensorRef& y) {
  RowReduction reduction(x.shape(), spec.rows());
  reduction.input("x", x);
  const auto of = [&](const TotalKind& kind, const char* term, const char* result) {
    return reduction.total("all", kind, term).result(y, result);
  };
  if (spec.locates()) {
    reduction.index_terms();
    return of(totals::first_maximum, spec.kind() == Reducer::minimum ? "-x" : "x", "all.at");
  }
  switch (spec.kind()) {
    case Reducer::sum: break;
    case Reducer::mean: return reduction.mean(y);
    case Reducer::minimum: return of(totals::maximum, "-x", "-all.value");
    case Reducer::maximum: return of(totals::maximum, "x", "all.value");
    case Reducer::product: return of(totals::product, "x", "all.value");
    case Reducer::norm1: return of(totals::sum, "fabs(x)", "all.value");
    case Reducer::norm2:
      return reduction.scaled_total("all", totals::squares, 0)
          .result(y, "unscaled(sqrt(all.squares), unit)");
    case Reducer::norm_max: return of(totals::maximum, "fabs(x)", "all.value");
  }
  return of(totals::sum, "x", "all.value");
}

inline bool is_linear(Reducer kind) noexcept {
  return kind == Reducer::sum || kind == Reducer::mean;
}

/// Adds to a row reduction that has `x`, `y` and `dy` what the gradient needs, and returns its
/// formula.
inline const char* reduction_gradient(Reducer kind, RowReduction& reduction) {
  switch (kind) {
    case Reducer::sum: return "dy";
    case Reducer::mean: return "dy / n";
    case Reducer::norm1: return "x > 0 ? dy : x < 0 ? -dy : x";
    case Reducer::norm2: return "y == 0 ? 0 : dy * (x / y)";
    case Reducer::product:  // The product of the others, without dividing by a zero.
      reduction.total("zeros", totals::sum, "x == 0")
          .total("rest", totals::product, "x == 0 ? 1 : x");
      reduction.value("at_zero", "zeros.value == 1 ? dy * rest.value : 0")
          .value("elsewhere", "zeros.value == 0 ? dy * rest.value : 0");
      return "x == 0 ? at_zero : elsewhere / x";
    case Reducer::norm_max:
      reduction.total("ties", totals::sum, "fabs(x) == y").value("share", "dy / ties.value");
      return "fabs(x) != y || y == 0 ? 0 : x > 0 ? share : -share";
    default:
      reduction.total("ties", totals::sum, "x == y").value("share", "dy / ties.value");
      return "x == y ? share : 0";
  }
}

inline std::vector<CallDefinition> reduction_calls(const ReductionSpec& spec) {
  const auto with_axes = [&](const TensorRef& tensor) {
    return tensor.as(spec.with_axes(tensor.layout));
  };
  CallList calls(spec);
  CallDefinition& forward = calls.add("forward");
  const TensorRef x = forward.input("x", spec.input(), "input");
  const TensorRef y = with_axes(forward.operand(
      {"y", Access::write, spec.output_type(), spec.output(), spec.alignment(), "output"}));
  if (x.shape().empty() && spec.kind() == Reducer::product) {
    add_map_route(forward, y, "1.0f", {});
  } else {
    add_row_reduction_route(forward, reduction_rows(spec, x, y));
  }
  if (!spec.locates())
    add_descriptor_route(
        forward, [=] { return cudnn_reduction(spec.kind(), x, y); },
        reduction_job(x, y.shape(), spec.kind() == Reducer::norm2 || spec.kind() == Reducer::mean));

  calls.add_gradient("backward", [&](CallDefinition& call) {
    RowReduction reduction(x.shape(), spec.rows());
    if (!is_linear(spec.kind())) {
      reduction.input("x", call.input("x", spec.input(), "input"));
      reduction.input("y", with_axes(call.input("y", spec.output(), "output")));
    }
    reduction.input("dy", with_axes(declare_dy(call, spec)));
    const char* const formula = reduction_gradient(spec.kind(), reduction);
    add_row_reduction_route(call,
                            reduction.then(declare_dx(call, spec), formula, call.accumulates()));
  });
  return calls.take();
}

}  // namespace detail

/// A planned reduction. `Out` is `int64_t` for one that gives indices.
template <class T, class Out = T>
class Reduction : public detail::TypedOperation<T, ReductionSpec> {
 public:
  using Arguments = detail::ReductionArguments;
  using detail::TypedOperation<T, ReductionSpec>::TypedOperation;
  static constexpr auto calls_of = detail::reduction_calls;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<Out> operator()(Input<T> x, const Extras<T>& extras = {}) const {
    Tensor<Out> y = this->template new_output<Out>(this->spec().output_type());
    forward(x, y, extras);
    return y;
  }

  /// Allocates nothing.
  void forward(Input<T> x, Output<Out> y, const Extras<T>& extras = {}) const {
    this->run(0, {&x.get(), &y.get()}, extras);
  }

  /// Needs `training()`, and forward's own `y`. Overwrites `dx`, or adds to `sd::accumulate(dx)`.
  void backward(Input<T> x, Input<T> y, Input<T> dy, Gradient<T> dx,
                const Extras<T>& extras = {}) const {
    if (detail::is_linear(this->spec().kind())) return backward(dy, dx, extras);
    this->require_training("backward");
    this->run(dx.variant_of(1), {&x.get(), &y.get(), &dy.get(), &dx.get()}, extras);
  }

  /// For a sum or a mean, whose input need not be kept.
  void backward(Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    this->require_training("backward");
    detail::require(detail::is_linear(this->spec().kind()), [&] {
      return detail::message(
          this->name(),
          ".backward: this gradient depends on the input. Call backward(x, y, dy, dx).");
    });
    this->run(dx.variant_of(1), {&dy.get(), &dx.get()}, extras);
  }
};

template <class T, class Out = T>
class ReductionBuilder : public detail::UnaryBuilder<ReductionBuilder<T, Out>, Reduction<T, Out>> {
  using Base = detail::UnaryBuilder<ReductionBuilder, Reduction<T, Out>>;

 public:
  using Base::Base;

  /// All of them unless told. A negative one counts from the end.
  [[nodiscard]] ReductionBuilder axes(const Integers& which) const {
    return this->with(&detail::ReductionArguments::axes, which);
  }

  /// The output keeps the reduced axes, with extent 1.
  [[nodiscard]] ReductionBuilder keep_axes(bool on = true) const {
    return this->with(&detail::ReductionArguments::keep_axes, on);
  }
};

/// Starts a reduction. It needs `input()`.
template <class T = void>
[[nodiscard]] ReductionBuilder<T> reduction(DataType type, Reducer kind) {
  return detail::builder_with<ReductionBuilder<T>>(type, &detail::ReductionArguments::kind, kind);
}
template <class T>
[[nodiscard]] ReductionBuilder<T> reduction(Reducer kind) {
  return reduction<T>(data_type_of<T>, kind);
}

/// Starts a search for the first largest element, or the first NaN.
template <class T = void>
[[nodiscard]] ReductionBuilder<T, std::int64_t> argmax(DataType type = data_type_of<T>) {
  return ReductionBuilder<T, std::int64_t>(type,
                                           {{}, Reducer::maximum, /*locates=*/true, {}, false});
}

/// The same for the smallest.
template <class T = void>
[[nodiscard]] ReductionBuilder<T, std::int64_t> argmin(DataType type = data_type_of<T>) {
  return ReductionBuilder<T, std::int64_t>(type,
                                           {{}, Reducer::minimum, /*locates=*/true, {}, false});
}

}  // namespace safednn
