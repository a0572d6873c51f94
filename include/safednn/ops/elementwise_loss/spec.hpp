#pragma once

#include <cstdint>
#include <ostream>

#include "safednn/specs/loss.hpp"

namespace safednn {

/// What an element loses by its distance from its target.
enum class ElementLoss : std::uint8_t {
  squared_error,        ///< `(x - target)^2`.
  binary_cross_entropy  ///< `-target log(p) - (1 - target) log(1 - p)`, for `p = sigmoid(x)`.
};

namespace detail {

inline const char* loss_name(ElementLoss kind) noexcept {
  return kind == ElementLoss::squared_error ? "mse_loss" : "binary_cross_entropy";
}

struct ElementwiseLossArguments : LossArguments {
  ElementLoss kind = ElementLoss::squared_error;

  [[nodiscard]] const char* name() const noexcept { return loss_name(kind); }
};

}  // namespace detail

/// A validated loss of each element against a target of the input's shape, which its `labels()`
/// describe. Made by the `spec()` of `mse_loss<T>()` or `binary_cross_entropy<T>()`.
class ElementwiseLossSpec : public detail::LossSpec {
 public:
  ElementwiseLossSpec(DataType type, const detail::ElementwiseLossArguments& arguments)
      : LossSpec(type, arguments,
                 arguments.labels.value_or(detail::given(arguments.input, "input")),
                 arguments.labels ? arguments.label_type : type),
        kind_(arguments.kind) {
    detail::require(labels().shape() == input().shape(), [&] {
      return detail::message(
          "the target is ", labels().shape(), ", but the input ", input().shape(),
          ". Give one target for each element: reshape it, or use broadcast_to() if it repeats.");
    });
    place_losses(arguments, input().shape());
  }

  [[nodiscard]] ElementLoss kind() const noexcept { return kind_; }

  friend std::ostream& operator<<(std::ostream& out, const ElementwiseLossSpec& spec) {
    spec.print(out, detail::loss_name(spec.kind_));
    return out;
  }

 private:
  ElementLoss kind_;
};

}  // namespace safednn
