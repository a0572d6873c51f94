#pragma once

#include <cstdint>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/top_k/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const TopKSpec& spec, CallList& calls);

HostResults on_host(const TopKSpec& spec, const HostOperands& given);
HostResults training_on_host(const TopKSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned search for the first k elements, in order.
template <class T>
class TopK : public detail::OperationOn<TopKSpec> {
 public:
  using Arguments = detail::TopKArguments;
  using OperationOn::OperationOn;
  using value_type = T;

  struct Results {
    Tensor<T> values;
    Tensor<std::int64_t> indices;
  };

  /// Allocates the results, and nothing else.
  [[nodiscard]] Results operator()(Input<T> x, const Extras<T>& extras = {}) const {
    Results top{Tensor<T>(allocate(spec().type(), spec().output())),
                Tensor<std::int64_t>(allocate(DataType::int64, spec().indices()))};
    forward(x, top.values, top.indices, extras);
    return top;
  }

  /// Allocates nothing. `y` gets the values.
  void forward(Input<T> x, Output<T> y, Output<std::int64_t> indices,
               const Extras<T>& extras = {}) const {
    run(detail::Call::forward, {x, y, indices}, extras);
  }

  /// Needs `training()`, and forward's own `indices`. Overwrites `dx`, or adds to
  /// `sd::accumulate(dx)`.
  void backward(Input<std::int64_t> indices, Input<T> dy, Gradient<T> dx,
                const Extras<T>& extras = {}) const {
    run(detail::Call::backward, {indices, dy, dx}, extras);
  }
};

template <class T>
class TopKBuilder : public detail::UnaryBuilder<TopKBuilder<T>, TopK<T>> {
  using Arguments = detail::TopKArguments;

 public:
  using detail::UnaryBuilder<TopKBuilder, TopK<T>>::UnaryBuilder;

  /// From 0 to the extent of the axis, which makes it a stable sort.
  [[nodiscard]] TopKBuilder k(Integer count) const { return this->with(&Arguments::k, +count); }

  /// The last by default. A negative one counts from the end.
  [[nodiscard]] TopKBuilder axis(Integer which) const {
    return this->with(&Arguments::axis, +which);
  }

  /// The smallest elements, rising, instead of the largest, falling.
  [[nodiscard]] TopKBuilder smallest(bool on = true) const {
    return this->with(&Arguments::smallest, on);
  }

  /// Needed only to choose the strides of the indices.
  [[nodiscard]] TopKBuilder indices(const Layout& layout) const {
    return this->with(&Arguments::indices, layout);
  }
};

/// Starts a top k, in any element type. It needs `input()` and `k()`.
template <class T = void>
[[nodiscard]] TopKBuilder<T> top_k(DataType type = data_type_of<T>) {
  return TopKBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/top_k/calls-inl.hpp"
#endif
