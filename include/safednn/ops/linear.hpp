#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "safednn/ops/common/product_routes.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/common/weighted_operation.hpp"
#include "safednn/ops/linear/spec.hpp"

namespace safednn {
namespace detail {

inline std::vector<CallDefinition> linear_calls(const LinearSpec& spec) {
  const std::size_t rank = std::max<std::size_t>(spec.input().rank(), 2);
  const auto matrices = [&](const TensorRef& tensor) {
    return tensor.as(of_rank(tensor.layout, rank));
  };
  const auto add_routes = [&](CallDefinition& call, Pass pass, const TensorRef& x,
                              const TensorRef& w, const TensorRef& y, Epilogue then) {
    if (then.residual) then.residual = matrices(*then.residual);
    if (pass == Pass::forward)
      return add_product_routes(call, {matrices(x), transposed(matrices(w)), matrices(y), then});
    if (pass == Pass::backward_data)
      return add_product_routes(call, {matrices(y), matrices(w), matrices(x), then});
    add_product_routes(call, {transposed(matrices(y)), matrices(x), matrices(w), then});
  };
  return weighted_calls(spec, spec,
                        {"backward_weight", "weight", "weight_gradient", spec.weight(),
                         spec.weight_gradient(), spec.input().rank() - 1, add_routes});
}

}  // namespace detail

/// A planned linear layer. Its calls are a convolution's, with a weight for the filter.
template <class T>
class Linear : public detail::WeightedOperation<T, LinearSpec> {
 public:
  using Arguments = detail::LinearArguments;
  using detail::WeightedOperation<T, LinearSpec>::WeightedOperation;
  static constexpr auto calls_of = detail::linear_calls;

  void backward_weight(Input<T> x, OutputGradient<T> dy, ParameterGradient<T> dw,
                       const Extras<T>& extras = {}) const {
    this->weight_gradient("backward_weight", x, dy, dw, extras);
  }
};

template <class T>
class LinearBuilder
    : public detail::FusionBuilder<LinearBuilder<T>,
                                   detail::UnaryBuilder<LinearBuilder<T>, Linear<T>>> {
 public:
  using detail::FusionBuilder<LinearBuilder,
                              detail::UnaryBuilder<LinearBuilder, Linear<T>>>::FusionBuilder;

  /// (outputs, inputs).
  [[nodiscard]] LinearBuilder weight(const Layout& layout) const {
    return this->with(&detail::LinearArguments::weight, layout);
  }

  /// Needed only if it is not laid out as the weight is.
  [[nodiscard]] LinearBuilder weight_gradient(const Layout& layout) const {
    return this->with(&detail::LinearArguments::weight_gradient, layout);
  }
};

/// Starts a linear layer on (..., inputs). It needs `input()` and `weight()`.
template <class T = void>
[[nodiscard]] LinearBuilder<T> linear(DataType type = data_type_of<T>) {
  return LinearBuilder<T>(type);
}

}  // namespace safednn
