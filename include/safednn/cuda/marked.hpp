#pragma once

// Operands whose meaning is stated at the call: `conv.backward_filter(x, dy, sd::accumulate(dw))`.

#include <type_traits>

#include "safednn/cuda/operand.hpp"

namespace safednn {
namespace detail {

/// A view of `T`, or of any type if that is void, with a `Mark` on it.
template <class T, class Mark>
struct Marked {
  AnyView view;
};

/// A parameter that takes a plain operand or a marked one.
template <class T, bool written, class Mark>
class Markable : public Operand<T, written> {
 public:
  using Operand<T, written>::Operand;

  template <class U, std::enable_if_t<types_may_agree<T, U>, int> = 0>
  Markable(const Marked<U, Mark>& marked) noexcept
      : Operand<T, written>(marked.view), marked_(true) {}

  [[nodiscard]] bool is_marked() const noexcept { return marked_; }

 private:
  bool marked_ = false;
};

struct Accumulate;
struct BeforeActivation;

}  // namespace detail

/// A gradient that a call computes: an `Output`, or `sd::accumulate` of one.
template <class T>
using Gradient = detail::Markable<T, true, detail::Accumulate>;

/// The gradient that a call starts from: an `Input`, or `sd::before_activation` of one.
template <class T>
using OutputGradient = detail::Markable<T, false, detail::BeforeActivation>;

/// Adds the result to what `gradient` holds, which something must have written.
template <class Tensor>
[[nodiscard]] detail::Marked<detail::ElementOf<Tensor>, detail::Accumulate> accumulate(
    Tensor&& gradient) {
  return {gradient};
}

/// States that `gradient` has been taken back through a fused activation.
template <class Tensor>
[[nodiscard]] detail::Marked<detail::ElementOf<Tensor>, detail::BeforeActivation> before_activation(
    const Tensor& gradient) {
  return {gradient};
}

}  // namespace safednn
