#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/core/data_type.hpp"

namespace safednn {

/// An element type that a .npy file may hold. Prints as NumPy names it.
enum class NpyType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  float32,
  float64,
  longdouble
};

namespace detail {

struct NpyTypeFacts {
  NpyType type;
  const char* name;
  char kind;  // With the size, what a header calls it: "f4".
  std::size_t size;
  int digits;  // Decimal digits that tell any two values apart.
  std::optional<DataType> data_type;
};

inline constexpr std::array<NpyTypeFacts, 13> npy_types{{
    {NpyType::boolean, "bool", 'b', 1, 1, std::nullopt},
    {NpyType::int8, "int8", 'i', 1, 3, DataType::int8},
    {NpyType::int16, "int16", 'i', 2, 5, std::nullopt},
    {NpyType::int32, "int32", 'i', 4, 10, DataType::int32},
    {NpyType::int64, "int64", 'i', 8, 19, DataType::int64},
    {NpyType::uint8, "uint8", 'u', 1, 3, DataType::uint8},
    {NpyType::uint16, "uint16", 'u', 2, 5, std::nullopt},
    {NpyType::uint32, "uint32", 'u', 4, 10, std::nullopt},
    {NpyType::uint64, "uint64", 'u', 8, 20, std::nullopt},
    {NpyType::float16, "float16", 'f', 2, 5, DataType::float16},
    {NpyType::float32, "float32", 'f', 4, 9, DataType::float32},
    {NpyType::float64, "float64", 'f', 8, 17, DataType::float64},
    {NpyType::longdouble, "longdouble", 'f', 16, 21, std::nullopt},
}};

constexpr const NpyTypeFacts& facts_of(NpyType type) {
  return npy_types.at(static_cast<std::size_t>(type));
}

/// The type that `type` is saved as. NumPy has no bfloat16, and float32 holds each of its values.
constexpr NpyType saved_type(DataType type) noexcept {
  for (const NpyTypeFacts& facts : npy_types) {
    if (facts.data_type == type) return facts.type;
  }
  return NpyType::float32;
}

}  // namespace detail

inline std::ostream& operator<<(std::ostream& out, NpyType type) {
  return out << detail::facts_of(type).name;
}

}  // namespace safednn
