#pragma once

// From the elements that a file holds to the ones that were asked for, in any format.

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <gsl/span>
#include <optional>
#include <type_traits>

#include "safednn/core/data_type.hpp"
#include "safednn/core/narrowing.hpp"

namespace safednn::detail {

/// How many elements a reader converts at a time.
inline constexpr std::size_t conversion_block = 8192;

/// Reverses the byte order of each element of `size` bytes.
inline void swap_bytes(gsl::span<std::byte> bytes, std::size_t size) {
  for (std::size_t at = 0; at + size <= bytes.size(); at += size) {
    std::reverse(bytes.data() + at, bytes.data() + at + size);
  }
}

/// Fills `values` from `bytes`, which hold `Stored` elements in this machine's byte order.
template <class Stored>
void decode_as(gsl::span<const std::byte> bytes, gsl::span<ExactValue> values) {
  const std::byte* next = bytes.first(values.size() * sizeof(Stored)).data();
  for (ExactValue& value : values) {
    if constexpr (std::is_same_v<Stored, bool>) {
      value = *next == std::byte{0} ? 0 : 1;  // Copying any other byte into a bool is undefined.
    } else {
      Stored stored{};
      std::memcpy(static_cast<void*>(&stored), next, sizeof stored);
      value = element_cast<ExactValue>(stored);
    }
    next += sizeof(Stored);
  }
}

template <class T>
std::size_t encode_as(gsl::span<const ExactValue> values, gsl::span<std::byte> bytes) {
  std::byte* const first = bytes.first(values.size() * sizeof(T)).data();
  std::size_t count = 0;
  for (const ExactValue value : values) {
    const std::optional<T> element = fitted<T>(value);
    if (!element) break;
    std::memcpy(first + count++ * sizeof(T), &*element, sizeof(T));
  }
  return count;
}

/// Writes `values` to `bytes` as elements of `type`, and returns how many it wrote. It stops at a
/// value that `type` cannot hold.
[[nodiscard]] inline std::size_t encode(DataType type, gsl::span<const ExactValue> values,
                                        gsl::span<std::byte> bytes) {
  return with_element_type(type,
                           [&](auto zero) { return encode_as<decltype(zero)>(values, bytes); });
}

}  // namespace safednn::detail
