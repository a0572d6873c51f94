#pragma once

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/matmul/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const MatmulSpec& spec, CallList& calls);

HostResults on_host(const MatmulSpec& spec, const HostOperands& given);
HostResults training_on_host(const MatmulSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned batched matrix product.
template <class T>
class Matmul : public detail::BinaryOperation<T, MatmulSpec> {
 public:
  using Arguments = detail::MatmulArguments;
  using detail::BinaryOperation<T, MatmulSpec>::BinaryOperation;
};

template <class T>
class MatmulBuilder : public detail::BinaryBuilder<MatmulBuilder<T>, Matmul<T>> {
 public:
  using detail::BinaryBuilder<MatmulBuilder, Matmul<T>>::BinaryBuilder;
};

/// Starts a matrix product. It needs `left()` and `right()`; give a transposed one's
/// `layout.transposed()`.
template <class T = void>
[[nodiscard]] MatmulBuilder<T> matmul(DataType type = data_type_of<T>) {
  return MatmulBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/matmul/calls-inl.hpp"
#endif
