#pragma once

// The setters of what `specs/result_spec.hpp` holds.

#include "safednn/ops/common/builder.hpp"
#include "safednn/ops/common/parameter_gradient.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn::detail {

template <class Derived, class Built>
class ResultBuilder : public Builder<Derived, Built> {
 public:
  using Builder<Derived, Built>::Builder;

  /// Needed only to choose the output's strides: its shape follows from the rest.
  [[nodiscard]] Derived output(const Layout& layout) const {
    return this->with(&ResultArguments::output, layout);
  }

  /// Plans the gradients too.
  [[nodiscard]] Derived training(bool on = true) const {
    return this->with(&ResultArguments::training, on);
  }

  /// Needed only if it is not laid out as the output is. It may be a broadcast.
  [[nodiscard]] Derived output_gradient(const Layout& layout) const {
    return this->with(&ResultArguments::output_gradient, layout);
  }
};

template <class Derived, class Built>
class UnaryBuilder : public ResultBuilder<Derived, Built> {
 public:
  using ResultBuilder<Derived, Built>::ResultBuilder;

  [[nodiscard]] Derived input(const Layout& layout) const {
    return this->with(&UnaryArguments::input, layout);
  }

  /// Needed only if it is not laid out as the input is.
  [[nodiscard]] Derived input_gradient(const Layout& layout) const {
    return this->with(&UnaryArguments::input_gradient, layout);
  }
};

template <class Derived, class Built>
class BinaryBuilder : public ResultBuilder<Derived, Built> {
 public:
  using ResultBuilder<Derived, Built>::ResultBuilder;

  [[nodiscard]] Derived left(const Layout& layout) const {
    return this->with(&BinaryArguments::left, layout);
  }
  [[nodiscard]] Derived right(const Layout& layout) const {
    return this->with(&BinaryArguments::right, layout);
  }

  /// Needed only if they are not laid out as their tensors are.
  [[nodiscard]] Derived left_gradient(const Layout& layout) const {
    return this->with(&BinaryArguments::left_gradient, layout);
  }
  [[nodiscard]] Derived right_gradient(const Layout& layout) const {
    return this->with(&BinaryArguments::right_gradient, layout);
  }

  /// For a side that is a 16-bit parameter: its gradient is a float tensor, which keeps what
  /// `sd::accumulate` adds to it.
  [[nodiscard]] Derived float_left_gradient(bool on = true) const {
    return this->with(&BinaryArguments::float_left_gradient, on);
  }
  [[nodiscard]] Derived float_right_gradient(bool on = true) const {
    return this->with(&BinaryArguments::float_right_gradient, on);
  }
};

/// A built operation of one input, whose first call is its forward pass.
template <class T, class Spec>
class UnaryOperation : public TypedOperation<T, Spec> {
 public:
  using TypedOperation<T, Spec>::TypedOperation;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, const Extras<T>& extras = {}) const {
    return this->new_output([&](Tensor<T>& y) { forward(x, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> x, Output<T> y, const Extras<T>& extras = {}) const {
    this->run(Call::forward, {x, y}, extras);
  }
};

/// The same with two, of which each has a gradient that needs `training()`.
template <class T, class Spec>
class BinaryOperation : public TypedOperation<T, Spec> {
 public:
  using TypedOperation<T, Spec>::TypedOperation;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> left, Input<T> right,
                                     const Extras<T>& extras = {}) const {
    return this->new_output([&](Tensor<T>& y) { forward(left, right, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<T> left, Input<T> right, Output<T> y, const Extras<T>& extras = {}) const {
    this->run(Call::forward, {left, right, y}, extras);
  }

  /// Overwrites `d_left`, or adds to `sd::accumulate(d_left)`.
  void backward_left(Input<T> left, Input<T> right, Input<T> dy, ParameterGradient<T> d_left,
                     const Extras<T>& extras = {}) const {
    require_gradient_type(this->name(), "backward_left", "d_left", d_left.get(),
                          this->spec().left_gradient_type(), this->spec().type(),
                          "float_left_gradient");
    this->run(Call::backward_left, {left, right, dy, d_left}, extras);
  }

  void backward_right(Input<T> left, Input<T> right, Input<T> dy, ParameterGradient<T> d_right,
                      const Extras<T>& extras = {}) const {
    require_gradient_type(this->name(), "backward_right", "d_right", d_right.get(),
                          this->spec().right_gradient_type(), this->spec().type(),
                          "float_right_gradient");
    this->run(Call::backward_right, {left, right, dy, d_right}, extras);
  }
};

/// A builder whose arguments start with one value: the kind that its factory stands for.
template <class Result, class Owner, class Member, class Value>
[[nodiscard]] Result builder_with(DataType type, Member Owner::*member, const Value& value) {
  return Result(type, changed(typename Result::Arguments(), member, value));
}

}  // namespace safednn::detail
