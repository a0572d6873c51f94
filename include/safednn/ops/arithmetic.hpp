#pragma once

#include <optional>

#include "safednn/ops/arithmetic/spec.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"

namespace safednn {
namespace detail {

void describe_calls(const ArithmeticSpec& spec, CallList& calls);

HostResults on_host(const ArithmeticSpec& spec, const HostOperands& given);
HostResults training_on_host(const ArithmeticSpec& spec, Call call, const HostOperands& given);

void describe_pointwise(const ArithmeticSpec& spec, Pointwise& into);

/// After a forward call, so that a backward call can tell whether that has overwritten an operand.
void note_arithmetic(Operator kind, const AnyView& left, const AnyView& right, const AnyView& y);

void require_operands_kept(Operator kind, Call call, const AnyView& left, const AnyView& right);

template <>
inline constexpr bool may_take_integers<ArithmeticSpec> = true;

}  // namespace detail

/// A planned operator. `y` may be either operand.
template <class T>
class Arithmetic : public detail::BinaryOperation<T, ArithmeticSpec> {
 public:
  using Arguments = detail::ArithmeticArguments;
  using detail::BinaryOperation<T, ArithmeticSpec>::BinaryOperation;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> left, Input<T> right,
                                     const Extras<T>& extras = {}) const {
    return this->new_output([&](Tensor<T>& y) { forward(left, right, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> left, Input<T> right, Output<T> y, const Extras<T>& extras = {}) const {
    Base::forward(left, right, y, extras);
    detail::note_arithmetic(this->spec().kind(), left.get(), right.get(), y.get());
  }

  /// Both refuse an operand that they need, if the forward pass overwrote it.
  void backward_left(Input<T> left, Input<T> right, Input<T> dy, ParameterGradient<T> d_left,
                     const Extras<T>& extras = {}) const {
    detail::require_operands_kept(this->spec().kind(), detail::Call::backward_left, left.get(),
                                  right.get());
    Base::backward_left(left, right, dy, d_left, extras);
  }
  void backward_right(Input<T> left, Input<T> right, Input<T> dy, ParameterGradient<T> d_right,
                      const Extras<T>& extras = {}) const {
    detail::require_operands_kept(this->spec().kind(), detail::Call::backward_right, left.get(),
                                  right.get());
    Base::backward_right(left, right, dy, d_right, extras);
  }

 private:
  using Base = detail::BinaryOperation<T, ArithmeticSpec>;
};

template <class T>
class ArithmeticBuilder : public detail::BinaryBuilder<ArithmeticBuilder<T>, Arithmetic<T>> {
 public:
  using detail::BinaryBuilder<ArithmeticBuilder, Arithmetic<T>>::BinaryBuilder;
};

/// Starts an elementwise operator. It needs `left()` and `right()`, which broadcast as in NumPy.
template <class T = void>
[[nodiscard]] ArithmeticBuilder<T> arithmetic(DataType type, Operator kind) {
  return detail::builder_with<ArithmeticBuilder<T>>(type, &detail::ArithmeticArguments::kind, kind);
}
template <class T>
[[nodiscard]] ArithmeticBuilder<T> arithmetic(Operator kind) {
  return arithmetic<T>(data_type_of<T>, kind);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/arithmetic/calls-inl.hpp"
#endif
