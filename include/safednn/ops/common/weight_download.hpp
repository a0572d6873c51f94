#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include "safednn/detail/cuda/transfer.hpp"
#include "safednn/planning/context.hpp"

namespace safednn::detail {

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

/// Downloads a packed floating-point tensor, a part at a time.
inline WeightValues values_of(const Context& gpu, const AnyView& weight) {
  constexpr std::int64_t part_size = 1 << 20;
  const std::int64_t size = weight.shape().element_count();
  std::vector<std::byte> host(static_cast<std::size_t>(std::min(size, part_size)) *
                              size_of(weight.type()));
  WeightValues found;
  for (std::int64_t first = 0; first < size; first += part_size) {
    const std::int64_t rest = std::min(size - first, part_size);
    copy_to_host(gpu.stream(), weight.as({rest}, first), host.data());
    with_float_type(weight.type(), [&](auto zero) {
      found.include<decltype(zero)>(host.data(), static_cast<std::size_t>(rest));
    });
  }
  return found;
}

}  // namespace safednn::detail
