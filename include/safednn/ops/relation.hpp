#pragma once

#include <cstdint>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/relation/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const RelationSpec& spec, CallList& calls);

HostResults on_host(const RelationSpec& spec, const HostOperands& given);

void describe_pointwise(const RelationSpec& spec, Pointwise& into);

}  // namespace detail

/// A planned comparison or logical operator. If `T` is `uint8_t`, `y` may be either operand.
template <class T>
class RelationLayer : public detail::OperationOn<RelationSpec> {
 public:
  using Arguments = detail::RelationArguments;
  using OperationOn::OperationOn;
  using value_type = T;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<std::uint8_t> operator()(Input<T> left, Input<T> right,
                                                const Extras<void>& extras = {}) const {
    return new_output<std::uint8_t>(
        DataType::uint8, [&](Tensor<std::uint8_t>& y) { forward(left, right, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> left, Input<T> right, Output<std::uint8_t> y,
               const Extras<void>& extras = {}) const {
    run(detail::Call::forward, {left, right, y}, extras);
  }
};

template <class T>
class RelationBuilder : public detail::BinaryBuilder<RelationBuilder<T>, RelationLayer<T>> {
 public:
  using detail::BinaryBuilder<RelationBuilder, RelationLayer<T>>::BinaryBuilder;
};

/// Starts a comparison or a logical operator, on any element type. It needs `left()` and `right()`,
/// which broadcast as in NumPy.
template <class T = void>
[[nodiscard]] RelationBuilder<T> relation(DataType type, Relation kind) {
  return detail::builder_with<RelationBuilder<T>>(type, &detail::RelationArguments::kind, kind);
}
template <class T>
[[nodiscard]] RelationBuilder<T> relation(Relation kind) {
  return relation<T>(data_type_of<T>, kind);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/relation/calls-inl.hpp"
#endif
