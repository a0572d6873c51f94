#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <tuple>
#include <type_traits>

#include "safednn/core/error.hpp"

namespace safednn {

/// An element type, known at run time.
enum class DataType : std::uint8_t {
  float16,
  bfloat16,
  float32,
  float64,
  int8,
  uint8,
  int32,
  int64
};

using half = __half;
using bfloat16 = __nv_bfloat16;

namespace detail {

/// The C++ type of each `DataType`, in its order.
using ElementTypes = std::tuple<half, bfloat16, float, double, std::int8_t, std::uint8_t,
                                std::int32_t, std::int64_t>;

enum class TypeKind : std::uint8_t { floating, signed_integer, unsigned_integer };

/// All that the library knows of an element type. The files' tables name those that they hold.
struct TypeFacts {
  DataType type;
  const char* name;  ///< As C++ spells it, on the host and in kernels.
  TypeKind kind;
  int bits;
  int precision;  ///< It holds every whole number up to 2 to this power.
  int digits;     ///< Decimal digits that tell any two values apart.
  DataType accumulator;

  /// How far two right results may differ, as a share of the largest: far above what rounding
  /// does, and far below what a wrong index does.
  double tolerance;

  cudaDataType_t in_cuda;  ///< And in cuBLASLt.
  int in_cudnn;            ///< Its `cudnnDataType_t`.
  const char* in_ptx;
  const char* range;
};

// clang-format off
inline constexpr std::array<TypeFacts, std::tuple_size_v<ElementTypes>> type_table{{
    {DataType::float16,  "half",     TypeKind::floating,         16, 11, 5,  DataType::float32, 0.01, CUDA_R_16F,  2,  "f16",  "magnitudes up to 65504"},
    {DataType::bfloat16, "bfloat16", TypeKind::floating,         16, 8,  9,  DataType::float32, 0.04, CUDA_R_16BF, 9,  "bf16", "magnitudes up to 3.39e+38"},
    {DataType::float32,  "float",    TypeKind::floating,         32, 24, 9,  DataType::float32, 1e-3, CUDA_R_32F,  0,  "f32",  "magnitudes up to 3.40e+38"},
    {DataType::float64,  "double",   TypeKind::floating,         64, 53, 17, DataType::float64, 1e-8, CUDA_R_64F,  1,  "f64",  "magnitudes up to 1.797e+308"},
    {DataType::int8,     "int8_t",   TypeKind::signed_integer,   8,  7,  3,  DataType::int8,    0,    CUDA_R_8I,   3,  "s8",   "whole numbers from -128 to 127"},
    {DataType::uint8,    "uint8_t",  TypeKind::unsigned_integer, 8,  8,  3,  DataType::uint8,   0,    CUDA_R_8U,   6,  "u8",   "whole numbers from 0 to 255"},
    {DataType::int32,    "int32_t",  TypeKind::signed_integer,   32, 31, 10, DataType::int32,   0,    CUDA_R_32I,  4,  "s32",  "whole numbers from -2147483648 to 2147483647"},
    {DataType::int64,    "int64_t",  TypeKind::signed_integer,   64, 63, 19, DataType::int64,   0,    CUDA_R_64I,  10, "s64",  "whole numbers from -9223372036854775808 to 9223372036854775807"}}};
// clang-format on

constexpr const TypeFacts& facts_of(DataType type) noexcept {
  return type_table[static_cast<std::size_t>(type)];
}

/// `half` or `bfloat16`: what tensor cores take as it is.
constexpr bool is_16_bit_float(DataType type) noexcept {
  return facts_of(type).kind == TypeKind::floating && facts_of(type).bits == 16;
}

template <class T, std::size_t i = 0>
constexpr DataType data_type_for() noexcept {
  if constexpr (i == type_table.size()) {
    static_assert(std::is_same_v<T, std::byte>,
                  "safednn: the element type must be float, double, sd::half, sd::bfloat16, "
                  "int8_t, uint8_t, int32_t or int64_t.");
    return DataType::uint8;
  } else if constexpr (std::is_same_v<T, std::tuple_element_t<i, ElementTypes>>) {
    static_assert(type_table[i].type == DataType{i} && type_table[i].bits == 8 * sizeof(T));
    return type_table[i].type;
  } else {
    return data_type_for<T, i + 1>();
  }
}

template <class T>
struct AccumulatorOf {
  using type =
      std::tuple_element_t<static_cast<std::size_t>(
                               facts_of(data_type_for<std::remove_const_t<T>>()).accumulator),
                           ElementTypes>;
};
template <>
struct AccumulatorOf<void> {
  using type = void;
};

/// Returns `visit(T())` for the `T` of `type`, which is among the first `count` in the table.
template <std::size_t count, class Visit>
auto visit_type(DataType type, const Visit& visit) {
  if constexpr (count > 1) {
    if (type != type_table[count - 1].type) return visit_type<count - 1>(type, visit);
  }
  return visit(std::tuple_element_t<count - 1, ElementTypes>());
}

/// Those come first.
constexpr std::size_t floating_type_count() noexcept {
  std::size_t count = 0;
  while (type_table[count].kind == TypeKind::floating) ++count;
  return count;
}

}  // namespace detail

/// The `DataType` of `T`. Does not compile for a type that is no element type.
template <class T>
inline constexpr DataType data_type_of = detail::data_type_for<std::remove_const_t<T>>();

[[nodiscard]] constexpr bool is_floating_point(DataType type) noexcept {
  return detail::facts_of(type).kind == detail::TypeKind::floating;
}

/// Bytes per element.
[[nodiscard]] constexpr std::size_t size_of(DataType type) noexcept {
  return static_cast<std::size_t>(detail::facts_of(type).bits / 8);
}

/// The type as C++ spells it.
[[nodiscard]] constexpr const char* name_of(DataType type) noexcept {
  return detail::facts_of(type).name;
}

inline std::ostream& operator<<(std::ostream& out, DataType type) { return out << name_of(type); }

/// The type that sums of `type` are kept in: 16-bit types accumulate in float.
[[nodiscard]] constexpr DataType accumulator_of(DataType type) noexcept {
  return detail::facts_of(type).accumulator;
}

namespace detail {

/// In place of an element type, `void` stands for one that is checked at run time.
template <class A, class B>
inline constexpr bool types_may_agree =
    std::is_void_v<A> || std::is_void_v<B> ||
    std::is_same_v<std::remove_const_t<A>, std::remove_const_t<B>>;

inline void require_same_type(const char* a, DataType of_a, const char* b, DataType of_b) {
  require(of_a == of_b, [&] {
    return message(a, " is for ", of_a, ", but ", b, " for ", of_b, ". Use one element type.");
  });
}

/// Returns `type`, which an `owner` of `T` was told at run time.
template <class T>
DataType agreed_type([[maybe_unused]] const char* owner, DataType type) {
  if constexpr (!std::is_void_v<T>) require_same_type("the argument", type, owner, data_type_of<T>);
  return type;
}

inline DataType floating_point(DataType type) {
  require(is_floating_point(type), [&] {
    return message("the element type is ", type,
                   ". Use float, double, half or bfloat16: convert with ",
                   "sd::conversion(), or in a graph with .to<float>().");
  });
  return type;
}

}  // namespace detail

/// What sums of `T` are kept in: float for a 16-bit type, and otherwise `T`.
template <class T>
using Accumulator = typename detail::AccumulatorOf<T>::type;

/// Returns `visit(T())` for the `T` that `type` names, to reach templates of your own. Throws
/// `InvalidArgument` for an integer type.
template <class Visit>
auto with_float_type(DataType type, const Visit& visit) {
  return detail::visit_type<detail::floating_type_count()>(detail::floating_point(type), visit);
}

namespace detail {

/// `with_float_type` for every element type.
template <class Visit>
auto with_element_type(DataType type, const Visit& visit) {
  return visit_type<type_table.size()>(type, visit);
}

/// The address of an `alpha` or a `beta`, which cuDNN and cuBLAS read as double only for double
/// tensors.
inline const void* scaling(bool one, DataType type) noexcept {
  static constexpr std::array<float, 2> floats{0, 1};
  static constexpr std::array<double, 2> doubles{0, 1};
  if (type == DataType::float64) return &doubles[one ? 1 : 0];
  return &floats[one ? 1 : 0];
}

}  // namespace detail

/// `static_cast` between element types on the host, the 16-bit ones included. Rounds to nearest
/// even; a 16-bit result is rounded from double. Like any cast it checks nothing: `HostTensor::as`
/// refuses a value that does not fit.
template <class To, class From>
[[nodiscard]] To element_cast(From value) noexcept {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, half>) {
    return element_cast<To>(__half2float(value));
  } else if constexpr (std::is_same_v<From, bfloat16>) {
    return element_cast<To>(__bfloat162float(value));
  } else if constexpr (std::is_same_v<To, half>) {
    return __double2half(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, bfloat16>) {
    return __double2bfloat16(static_cast<double>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace safednn
