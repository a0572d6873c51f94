#pragma once

#include <cstdint>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/embedding/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const EmbeddingSpec& spec, CallList& calls);

void bind_operands(EmbeddingArguments& arguments, const GivenOperands& given);

HostResults on_host(const EmbeddingSpec& spec, const HostOperands& given);
HostResults training_on_host(const EmbeddingSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned look-up of rows. The indices' type is checked at the call.
template <class T>
class Embedding : public detail::TypedOperation<T, EmbeddingSpec> {
 public:
  using Arguments = detail::EmbeddingArguments;
  using detail::TypedOperation<T, EmbeddingSpec>::TypedOperation;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<void> indices, Input<T> table,
                                     const Extras<T>& extras = {}) const {
    return this->new_output([&](Tensor<T>& y) { forward(indices, table, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<void> indices, Input<T> table, Output<T> y,
               const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward, {indices, table, y}, extras);
  }

  /// Needs `training()`. Overwrites all of `d_table`, or adds to `sd::accumulate(d_table)`.
  void backward(Input<void> indices, Input<T> dy, ParameterGradient<T> d_table,
                const Extras<T>& extras = {}) const {
    detail::require_gradient_type("embedding", "backward", "d_table", d_table.get(),
                                  this->spec().parameter_gradient_type(), this->spec().type());
    this->run(detail::Call::backward, {indices, dy, d_table}, extras);
  }
};

template <class T>
class EmbeddingBuilder : public detail::ResultBuilder<EmbeddingBuilder<T>, Embedding<T>> {
  using Arguments = detail::EmbeddingArguments;

 public:
  using detail::ResultBuilder<EmbeddingBuilder, Embedding<T>>::ResultBuilder;

  /// Row numbers, of any integer type: `int32_t` by default.
  template <class Index = std::int32_t>
  [[nodiscard]] EmbeddingBuilder indices(const Layout& layout,
                                         DataType type = data_type_of<Index>) const {
    return this->with(&Arguments::indices, layout).with(&Arguments::index_type, type);
  }

  /// (rows, width).
  [[nodiscard]] EmbeddingBuilder table(const Layout& layout) const {
    return this->with(&Arguments::table, layout);
  }

  /// In 16 bits, the table's gradient is a float tensor.
  [[nodiscard]] EmbeddingBuilder float_parameter_gradients(bool on = true) const {
    return this->with(&Arguments::float_parameter_gradients, on);
  }
};

/// Starts an embedding. It needs `indices()` and `table()`.
template <class T = void>
[[nodiscard]] EmbeddingBuilder<T> embedding(DataType type = data_type_of<T>) {
  return EmbeddingBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/embedding/calls-inl.hpp"
#endif
