#pragma once

// A layer's weights on the host.

#include <array>
#include <cstdint>
#include <optional>

#include "safednn/core/host_tensor.hpp"
#include "safednn/ops/multi_head_attention/spec.hpp"
#include "safednn/specs/initializer.hpp"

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

  /// As `HostTensor::as` and `HostTensor::cast`.
  template <class U>
  [[nodiscard]] HostAttentionWeights<U> as() const {
    return converted<U>(&HostTensor<T>::template as<U>);
  }
  template <class U>
  [[nodiscard]] HostAttentionWeights<U> cast() const {
    return converted<U>(&HostTensor<T>::template cast<U>);
  }

 private:
  template <class U>
  [[nodiscard]] HostAttentionWeights<U> converted(HostTensor<U> (HostTensor<T>::*convert)()
                                                      const) const {
    HostAttentionWeights<U> result;
    for (const Projection projection : projections) {
      const HostLinear<T>& part = (*this)[projection];
      result[projection].weight = (part.weight.*convert)();
      if (part.bias) result[projection].bias = (*part.bias.*convert)();
    }
    return result;
  }

  std::array<HostLinear<T>, 4> parts_;
};

/// What `Initializer::weights<T>(spec)` returns.
template <class T>
[[nodiscard]] HostAttentionWeights<T> initial_weights(const Initializer& initializer,
                                                      const MultiHeadAttentionSpec& spec,
                                                      T /*type*/) {
  HostAttentionWeights<T> result;
  std::uint64_t drawn = 0;
  for (const Projection projection : projections) {
    const Shape shape = spec.weight(projection);
    result[projection].weight = initializer.values<T>(shape, drawn);
    drawn += static_cast<std::uint64_t>(shape.element_count());
    if (spec.has_projection_bias()) result[projection].bias = HostTensor<T>({shape[0]});
  }
  return result;
}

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
