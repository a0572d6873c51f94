#pragma once

// The checks of a layer's weights when it is built. They look at the values too: memory behind a
// raw pointer keeps no record of writes, but fresh memory is usually zero.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>

#include "safednn/planning/context.hpp"

namespace safednn::detail {

/// Throws `InvalidArgument` unless `weight` is a packed `shape` of `type`. Needs no GPU.
void check_weight_layout(const std::string& name, const AnyView& weight, DataType type,
                         const Shape& shape);

struct WeightValues {
  bool all_zero = true;
  bool all_finite = true;

  /// Looks at the bits, so that it is quick and unmoved by -ffast-math.
  template <class T>
  void include(const std::byte* values, std::size_t count) noexcept {
    using Bits =
        std::conditional_t<sizeof(T) == 2, std::uint16_t,
                           std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;
    constexpr auto magnitude = static_cast<Bits>(static_cast<Bits>(~Bits{0}) >> 1);
    constexpr int fraction = facts_of(data_type_of<T>).precision - 1;
    constexpr auto infinity = static_cast<Bits>(magnitude >> fraction << fraction);
    Bits most = 0;
    for (std::size_t i = 0; i < count; ++i) {
      Bits bits = 0;
      std::memcpy(&bits, values + i * sizeof bits, sizeof bits);
      bits &= magnitude;
      most = bits > most ? bits : most;
    }
    all_zero = all_zero && most == 0;
    all_finite = all_finite && most < infinity;
  }
};

/// Many weights are zero on purpose. One that all of a layer's input passes through is not.
enum class Zeros : std::uint8_t { allowed, refused };

/// Throws `InvalidArgument` for a packed `weight` that is unwritten, not finite, or all zero
/// against `zeros`. It waits for the stream, so during a capture it leaves all to the calls.
void check_weight(const Context& gpu, const std::string& name, const AnyView& weight, Zeros zeros);

}  // namespace safednn::detail

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/common/weight_values-inl.hpp"
#endif
