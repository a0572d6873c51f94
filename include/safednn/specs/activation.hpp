#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ostream>

#include "safednn/core/error.hpp"
#include "safednn/core/floating_point.hpp"

namespace safednn {

/// A function that is applied to each element. The factories throw `InvalidArgument` for a
/// parameter that is negative or not finite.
class Activation {
 public:
  enum class Kind : std::uint8_t {
    identity,
    relu,
    leaky_relu,
    clipped_relu,
    sigmoid,
    tanh,
    elu,
    softplus,
    gelu,
    gelu_tanh,
    swish,
    mish
  };

  [[nodiscard]] static Activation identity() { return Activation(Kind::identity); }
  [[nodiscard]] static Activation relu() { return Activation(Kind::relu); }

  /// `slope * x` below 0.
  [[nodiscard]] static Activation leaky_relu(double slope = 0.01) {
    return Activation(Kind::leaky_relu, slope);
  }
  /// `x` clamped to `[0, ceiling]`.
  [[nodiscard]] static Activation clipped_relu(double ceiling = 6) {
    return Activation(Kind::clipped_relu, ceiling);
  }
  [[nodiscard]] static Activation sigmoid() { return Activation(Kind::sigmoid); }
  [[nodiscard]] static Activation tanh() { return Activation(Kind::tanh); }

  /// `alpha * (exp(x) - 1)` below 0.
  [[nodiscard]] static Activation elu(double alpha = 1) { return Activation(Kind::elu, alpha); }
  [[nodiscard]] static Activation softplus() { return Activation(Kind::softplus); }

  /// With the error function.
  [[nodiscard]] static Activation gelu() { return Activation(Kind::gelu); }

  /// GELU's approximation by tanh.
  [[nodiscard]] static Activation gelu_tanh() { return Activation(Kind::gelu_tanh); }

  /// `x * sigmoid(x)`, also called SiLU.
  [[nodiscard]] static Activation swish() { return Activation(Kind::swish); }
  [[nodiscard]] static Activation mish() { return Activation(Kind::mish); }

  [[nodiscard]] Kind kind() const noexcept { return kind_; }
  [[nodiscard]] double parameter() const noexcept { return parameter_; }
  [[nodiscard]] bool is_identity() const noexcept { return kind_ == Kind::identity; }

  /// Whether its derivative follows from its result alone.
  [[nodiscard]] bool is_monotonic() const noexcept { return kind_ < Kind::gelu; }

  friend std::ostream& operator<<(std::ostream& out, const Activation& activation) {
    constexpr std::array names{"identity", "relu",      "leaky_relu", "clipped_relu",
                               "sigmoid",  "tanh",      "elu",        "softplus",
                               "gelu",     "gelu_tanh", "swish",      "mish"};
    out << names.at(static_cast<std::size_t>(activation.kind_)) << '(';
    if (activation.parameter_ != 0) out << activation.parameter_;
    return out << ')';
  }

 private:
  explicit Activation(Kind kind, double parameter = 0) : kind_(kind), parameter_(parameter) {
    detail::require(detail::is_finite(parameter) && parameter >= 0, [&] {
      return detail::message("Activation::", *this,
                             " is out of range. Give a finite number, 0 or more.");
    });
  }

  Kind kind_;
  double parameter_;
};

}  // namespace safednn
