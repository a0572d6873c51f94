#pragma once

#include <type_traits>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/unary/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const FunctionSpec& spec, CallList& calls);

HostResults on_host(const FunctionSpec& spec, const HostOperands& given);
HostResults training_on_host(const FunctionSpec& spec, Call call, const HostOperands& given);

void describe_pointwise(const FunctionSpec& spec, Pointwise& into);

/// After a forward call, so that a backward call can tell whether that has overwritten `x`.
void note_function(Function function, const AnyView& x, const AnyView& y);

void require_input_kept(Function function, const AnyView& x);

template <>
inline constexpr bool may_take_integers<FunctionSpec> = true;

}  // namespace detail

/// A planned function of each element. `y` may be `x` if it has its type, and `dx` may be `dy`.
template <class T, class Out = T>
class Unary : public detail::TypedOperation<T, FunctionSpec> {
 public:
  using Arguments = detail::FunctionArguments;
  using detail::TypedOperation<T, FunctionSpec>::TypedOperation;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<Out> operator()(Input<T> x, const Extras<T>& extras = {}) const {
    return this->template new_output<Out>(this->spec().output_type(),
                                          [&](Tensor<Out>& y) { forward(x, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> x, Output<Out> y, const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward, {x, y}, extras);
    detail::note_function(this->spec().function(), x.get(), y.get());
  }

  /// Needs `training()`. Overwrites `dx`, or adds to `sd::accumulate(dx)`. Refuses an `x` that it
  /// needs, if the forward pass overwrote it.
  void backward(Input<T> x, Input<T> dy, Gradient<T> dx, const Extras<T>& extras = {}) const {
    this->require_training("backward");
    detail::require_input_kept(this->spec().function(), x.get());
    this->run(detail::Call::backward, {x, dy, dx}, extras);
  }
};

template <class T, class Out = T>
class FunctionBuilder : public detail::UnaryBuilder<FunctionBuilder<T, Out>, Unary<T, Out>> {
 public:
  using detail::UnaryBuilder<FunctionBuilder, Unary<T, Out>>::UnaryBuilder;
};

/// Starts a function of each element of a tensor. It needs `input()`. `Out` is the result's type,
/// which is `uint8_t` for `is_nan`, `is_infinite` and `logical_not`.
template <class T = void, class Out = T>
[[nodiscard]] FunctionBuilder<T, Out> unary(DataType type, Function function) {
  detail::FunctionArguments arguments;
  arguments.function = function;
  if constexpr (!std::is_void_v<Out>) arguments.output_type = data_type_of<Out>;
  return FunctionBuilder<T, Out>(type, arguments);
}
template <class T, class Out = T>
[[nodiscard]] FunctionBuilder<T, Out> unary(Function function) {
  return unary<T, Out>(data_type_of<T>, function);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/unary/calls-inl.hpp"
#endif
