#pragma once

#include <cstdint>
#include <vector>

#include "safednn/ops/common/builder.hpp"
#include "safednn/ops/embedding/kernels.hpp"
#include "safednn/ops/embedding/spec.hpp"

namespace safednn {
namespace detail {

inline std::vector<CallDefinition> embedding_calls(const EmbeddingSpec& spec) {
  CallDefinition call("forward", spec.type(), spec.alignment());
  const TensorRef indices =
      call.operand({"indices", Access::read, spec.index_type(), spec.indices(), 1, "indices"});
  const TensorRef table = call.input("table", spec.table(), "table");
  const TensorRef y = call.result("y", spec.output(), "output");
  if (y.shape().empty()) {
    add_empty_route(call, y);
  } else {
    call.route("direct", [=](Route& route) {
      route.add(kernel_step("look up", embedding_kernel(indices, table, y)));
    });
  }
  return {call};
}

}  // namespace detail

/// A planned look-up of rows. Forward only. The indices' type is checked at the call.
template <class T>
class Embedding : public detail::TypedOperation<T, EmbeddingSpec> {
 public:
  using Arguments = detail::EmbeddingArguments;
  using detail::TypedOperation<T, EmbeddingSpec>::TypedOperation;
  static constexpr auto calls_of = detail::embedding_calls;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<void> indices, Input<T> table) const {
    Tensor<T> y = this->new_output();
    forward(indices, table, y);
    return y;
  }

  /// Allocates nothing.
  void forward(Input<void> indices, Input<T> table, Output<T> y) const {
    this->template run<T>(0, {&indices.get(), &table.get(), &y.get()}, {});
  }
};

template <class T>
class EmbeddingBuilder : public detail::Builder<EmbeddingBuilder<T>, Embedding<T>> {
  using Arguments = detail::EmbeddingArguments;

 public:
  using detail::Builder<EmbeddingBuilder, Embedding<T>>::Builder;

  /// Row numbers, of any integer type: `int32_t` unless told.
  template <class Index = std::int32_t>
  [[nodiscard]] EmbeddingBuilder indices(const Layout& layout,
                                         DataType type = data_type_of<Index>) const {
    return this->with(&Arguments::indices, layout).with(&Arguments::index_type, type);
  }

  /// (rows, width).
  [[nodiscard]] EmbeddingBuilder table(const Layout& layout) const {
    return this->with(&Arguments::table, layout);
  }

  /// Needed only to choose the output's strides.
  [[nodiscard]] EmbeddingBuilder output(const Layout& layout) const {
    return this->with(&Arguments::output, layout);
  }
};

/// Starts an embedding. It needs `indices()` and `table()`.
template <class T = void>
[[nodiscard]] EmbeddingBuilder<T> embedding(DataType type = data_type_of<T>) {
  return EmbeddingBuilder<T>(type);
}

}  // namespace safednn
