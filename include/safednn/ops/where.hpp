#pragma once

#include <cstdint>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/result_builder.hpp"
#include "safednn/ops/where/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const WhereSpec& spec, CallList& calls);

void bind_operands(WhereArguments& arguments, const GivenOperands& given);

HostResults on_host(const WhereSpec& spec, const HostOperands& given);
HostResults training_on_host(const WhereSpec& spec, Call call, const HostOperands& given);

void describe_pointwise(const WhereSpec& spec, Pointwise& into);

template <>
inline constexpr bool may_take_integers<WhereSpec> = true;

}  // namespace detail

/// A planned choice: `left` where `condition` is not zero, and `right` elsewhere. `y` may be either
/// side.
template <class T>
class Where : public detail::TypedOperation<T, WhereSpec> {
 public:
  using Arguments = detail::WhereArguments;
  using detail::TypedOperation<T, WhereSpec>::TypedOperation;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<std::uint8_t> condition, Input<T> left, Input<T> right,
                                     const Extras<T>& extras = {}) const {
    return this->new_output([&](Tensor<T>& y) { forward(condition, left, right, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<std::uint8_t> condition, Input<T> left, Input<T> right, Output<T> y,
               const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward, {condition, left, right, y}, extras);
  }

  /// Needs `training()`. Overwrites `d_left`, or adds to `sd::accumulate(d_left)`.
  void backward_left(Input<std::uint8_t> condition, Input<T> dy, ParameterGradient<T> d_left,
                     const Extras<T>& extras = {}) const {
    detail::require_gradient_type(this->name(), "backward_left", "d_left", d_left.get(),
                                  this->spec().left_gradient_type(), this->spec().type(),
                                  "float_left_gradient");
    this->run(detail::Call::backward_left, {condition, dy, d_left}, extras);
  }

  void backward_right(Input<std::uint8_t> condition, Input<T> dy, ParameterGradient<T> d_right,
                      const Extras<T>& extras = {}) const {
    detail::require_gradient_type(this->name(), "backward_right", "d_right", d_right.get(),
                                  this->spec().right_gradient_type(), this->spec().type(),
                                  "float_right_gradient");
    this->run(detail::Call::backward_right, {condition, dy, d_right}, extras);
  }
};

template <class T>
class WhereBuilder : public detail::BinaryBuilder<WhereBuilder<T>, Where<T>> {
 public:
  using detail::BinaryBuilder<WhereBuilder, Where<T>>::BinaryBuilder;

  /// Of `uint8_t`.
  [[nodiscard]] WhereBuilder condition(const Layout& layout) const {
    return this->with(&detail::WhereArguments::condition, layout);
  }
};

/// Starts an elementwise choice between two sides of any one element type. It needs `condition()`,
/// `left()` and `right()`, which broadcast as in NumPy.
template <class T = void>
[[nodiscard]] WhereBuilder<T> where(DataType type = data_type_of<T>) {
  return WhereBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/where/calls-inl.hpp"
#endif
