#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/specs/loss.hpp"

namespace safednn {

namespace detail {

struct CrossEntropyArguments : LossArguments {
  std::int64_t axis = 1;
  std::optional<std::int64_t> ignored_label;
  double smoothing = 0;

  [[nodiscard]] static const char* name() noexcept { return "cross_entropy"; }
};

}  // namespace detail

/// A validated softmax cross-entropy. The labels have the input's shape without its class axis. A
/// label that is neither a class nor the ignored one is an error at the next wait for the GPU. Made
/// by `cross_entropy<T>()...spec()`.
class CrossEntropySpec : public detail::LossSpec {
 public:
  CrossEntropySpec(DataType type, const detail::CrossEntropyArguments& arguments)
      : LossSpec(type, arguments),
        axis_(detail::axis_of(input().shape(), arguments.axis)),
        ignored_label_(arguments.ignored_label),
        smoothing_(detail::within("label_smoothing", arguments.smoothing, 0, 1)) {
    const Shape& x = input().shape();
    detail::require(x[axis_] > 0, [&] {
      return detail::message("input ", x, " has no classes on axis ", axis_, ". Check axis().");
    });
    Integers samples;
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
      if (axis != axis_) samples.push_back(x[axis]);
    }
    detail::require(labels().shape() == Shape(samples), [&] {
      return detail::message(
          "labels are ", labels().shape(), ", but input ", x, " with its classes on axis ", axis_,
          " needs ", samples,
          ". Give one class number per sample, not one-hot vectors, or set axis().");
    });
    place_losses(arguments, labels().shape());
  }

  [[nodiscard]] std::size_t axis() const noexcept { return axis_; }
  [[nodiscard]] const std::optional<std::int64_t>& ignored_label() const noexcept {
    return ignored_label_;
  }
  [[nodiscard]] double label_smoothing() const noexcept { return smoothing_; }

  /// The input's shape, with 1 on the class axis.
  [[nodiscard]] Shape rows() const { return input().shape().with(axis_, 1); }

  friend std::ostream& operator<<(std::ostream& out, const CrossEntropySpec& spec) {
    spec.print(out, "cross_entropy");
    out << ", axis " << spec.axis_;
    if (spec.ignored_label_) out << ", ignoring " << *spec.ignored_label_;
    return spec.smoothing_ > 0 ? out << ", label smoothing " << spec.smoothing_ : out;
  }

 private:
  std::size_t axis_;
  std::optional<std::int64_t> ignored_label_;
  double smoothing_;
};

}  // namespace safednn
