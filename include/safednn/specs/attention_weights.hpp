#pragma once

// A layer's weights on the host, and the initialisers that make them.

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>

#include "safednn/core/host_tensor.hpp"
#include "safednn/core/philox.hpp"
#include "safednn/specs/multi_head_attention.hpp"

namespace safednn {

/// `x W' + b`, with `W` (outputs, inputs).
template <class T>
struct HostLinear {
  HostTensor<T> weight{Shape()};
  std::optional<HostTensor<T>> bias{};
};

/// The weights of an attention layer, or their gradients.
template <class T>
class HostAttentionWeights {
 public:
  HostLinear<T>& operator[](Projection projection) {
    return parts_.at(detail::index_of(projection));
  }
  const HostLinear<T>& operator[](Projection projection) const {
    return parts_.at(detail::index_of(projection));
  }

  template <class U>
  [[nodiscard]] HostAttentionWeights<U> as() const {
    HostAttentionWeights<U> result;
    for (const Projection projection : projections) {
      const HostLinear<T>& part = (*this)[projection];
      result[projection].weight = part.weight.template as<U>();
      if (part.bias) result[projection].bias = part.bias->template as<U>();
    }
    return result;
  }

 private:
  std::array<HostLinear<T>, 4> parts_;
};

/// A named, seeded way to fill a layer's weights. Its values are the same on every machine.
class Initializer {
 public:
  /// Weights uniform within `sqrt(gain / (inputs + output_share * outputs))`, and zero biases.
  Initializer(std::uint64_t seed, double gain, double output_share) noexcept
      : seed_(seed), gain_(gain), output_share_(output_share) {}

  template <class T>
  [[nodiscard]] HostAttentionWeights<T> weights(const MultiHeadAttentionSpec& spec) const {
    HostAttentionWeights<T> result;
    std::uint64_t position = std::uint64_t{1} << 63;  // Apart from a dropout with the same seed.
    for (const Projection projection : projections) {
      const Shape shape = spec.weight(projection);
      const double bound = std::sqrt(
          gain_ / (static_cast<double>(shape[1]) + output_share_ * static_cast<double>(shape[0])));
      HostLinear<T>& part = result[projection];
      part.weight = HostTensor<T>(shape);
      for (T& value : part.weight.values()) {
        value = element_cast<T>(bound * ((detail::philox(seed_, position++) + 0.5) * 0x1p-31 - 1));
      }
      if (spec.has_projection_bias()) part.bias = HostTensor<T>({shape[0]});
    }
    return result;
  }

 private:
  std::uint64_t seed_;
  double gain_;
  double output_share_;
};

namespace init {

/// Glorot and Bengio's: uniform within `sqrt(6 / (inputs + outputs))`.
[[nodiscard]] inline Initializer xavier(std::uint64_t seed) noexcept { return {seed, 6, 1}; }

/// He's: uniform within `sqrt(6 / inputs)`.
[[nodiscard]] inline Initializer kaiming(std::uint64_t seed) noexcept { return {seed, 6, 0}; }

}  // namespace init

namespace detail {

/// Throws `InvalidArgument`, naming the projection, unless these are its shapes.
inline void check_projection(const MultiHeadAttentionSpec& spec, Projection projection,
                             const Shape& weight, const std::optional<Shape>& bias) {
  const Shape expected = spec.weight(projection);
  require(weight == expected, [&] {
    return message("the ", projection, " projection's weight is ", weight, ", but must be ",
                   expected, ". Give it as (outputs,inputs), as PyTorch stores it.");
  });
  require(bias.has_value() == spec.has_projection_bias(), [&] {
    return bias ? message("the ", projection,
                          " projection has a bias, but the layer has none. Build with "
                          ".projection_bias().")
                : message("the ", projection,
                          " projection has no bias, but the layer has .projection_bias(). Give one "
                          "of shape [",
                          expected[0], "].");
  });
  require(!bias || *bias == Shape{expected[0]}, [&] {
    return message("the ", projection, " projection's bias is ", *bias, ", but must be [",
                   expected[0], "]. Give one value per output.");
  });
}

template <class T>
void check_projection(const MultiHeadAttentionSpec& spec, Projection projection,
                      const HostLinear<T>& part) {
  check_projection(spec, projection, part.weight.shape(),
                   part.bias ? std::optional(part.bias->shape()) : std::nullopt);
}

}  // namespace detail
}  // namespace safednn
