#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <gsl/span>
#include <optional>
#include <string_view>

#include "safednn/core/data_type.hpp"
#include "safednn/detail/io/element_conversion.hpp"
#include "safednn/detail/io/small_floats.hpp"

namespace safednn::detail {

/// An element type that a safetensors file may hold.
struct SafetensorsType {
  const char* name;
  std::size_t bits;
  int digits;  // Decimal digits that tell any two values apart.
  std::optional<DataType> data_type;
  void (*decode)(gsl::span<const std::byte>, gsl::span<ExactValue>);  // Null if it cannot load.
};

inline constexpr std::array<SafetensorsType, 22> safetensors_types{{
    {"F32", 32, 9, DataType::float32, decode_as<float>},
    {"F16", 16, 5, DataType::float16, decode_as<half>},
    {"BF16", 16, 9, DataType::bfloat16, decode_as<bfloat16>},
    {"F64", 64, 17, DataType::float64, decode_as<double>},
    {"BOOL", 8, 1, std::nullopt, decode_as<bool>},
    {"I8", 8, 3, DataType::int8, decode_as<std::int8_t>},
    {"I16", 16, 5, std::nullopt, decode_as<std::int16_t>},
    {"I32", 32, 10, DataType::int32, decode_as<std::int32_t>},
    {"I64", 64, 19, DataType::int64, decode_as<std::int64_t>},
    {"U8", 8, 3, DataType::uint8, decode_as<std::uint8_t>},
    {"U16", 16, 5, std::nullopt, decode_as<std::uint16_t>},
    {"U32", 32, 10, std::nullopt, decode_as<std::uint32_t>},
    {"U64", 64, 20, std::nullopt, decode_as<std::uint64_t>},
    {"F8_E4M3", 8, 9, std::nullopt, decode_small_floats<e4m3>},
    {"F8_E5M2", 8, 9, std::nullopt, decode_small_floats<e5m2>},
    {"F8_E4M3FNUZ", 8, 9, std::nullopt, decode_small_floats<e4m3_fnuz>},
    {"F8_E5M2FNUZ", 8, 9, std::nullopt, decode_small_floats<e5m2_fnuz>},
    {"F8_E8M0", 8, 9, std::nullopt, decode_e8m0},
    {"F4", 4, 9, std::nullopt, decode_small_floats<e2m1>},  // Packed as PyTorch packs it.
    {"F6_E2M3", 6, 0, std::nullopt, nullptr},  // The format does not say how these are packed.
    {"F6_E3M2", 6, 0, std::nullopt, nullptr},
    {"C64", 64, 0, std::nullopt, nullptr},
}};

/// The type that a header calls `name`, or null for one that the format did not have.
inline const SafetensorsType* find_safetensors_type(std::string_view name) noexcept {
  for (const SafetensorsType& type : safetensors_types) {
    if (name == type.name) return &type;
  }
  return nullptr;
}

inline const char* safetensors_name(DataType type) noexcept {
  const auto* found = safetensors_types.data();
  while (found->data_type != type) ++found;
  return found->name;
}

}  // namespace safednn::detail
