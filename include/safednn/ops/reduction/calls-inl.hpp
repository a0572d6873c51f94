#pragma once

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/reduction.hpp"
#include "safednn/ops/reduction/cudnn.hpp"
#include "safednn/ops/reduction/reference.hpp"

namespace safednn::detail {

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

SAFEDNN_INLINE void describe_calls(const ReductionSpec& spec, CallList& calls) {
  const auto with_axes = [&](const TensorRef& tensor) {
    return tensor.as(spec.with_axes(tensor.layout));
  };
  CallDefinition& forward = calls.add(Call::forward, spec);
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

  calls.add_gradient(Call::backward, spec, [&](CallDefinition& call) {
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
}

SAFEDNN_INLINE HostResults on_host(const ReductionSpec& spec, const HostOperands& given) {
  return only_result(spec.locates() ? reference::indices(spec, given[0]).as<double>()
                                    : reference::forward(spec, given[0]));
}

SAFEDNN_INLINE HostResults training_on_host(const ReductionSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  const auto x = given.named("x").value_or(HostTensor<double>(spec.input().shape()));
  return only_result(reference::backward(spec, x, *given.named("dy")));
}

}  // namespace safednn::detail
