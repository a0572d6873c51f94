// -ffast-math lets the compiler assume that there is no NaN, and fold std::isnan to false.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <safednn/detail/io/element_conversion.hpp>
#include <safednn/reference/compare.hpp>

#ifndef __FAST_MATH__
#error "Compile this with -ffast-math."
#endif

namespace sd = safednn;

/// A value that the compiler cannot see, as one from a GPU.
float from_bits(std::uint32_t bits) {
  const volatile std::uint32_t hidden = bits;
  bits = hidden;
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

/// Whether a file's `value` is loaded as `type`.
bool fits(sd::detail::ExactValue value, sd::DataType type) {
  std::array<std::byte, 8> bytes{};
  return sd::detail::encode(type, {&value, 1}, bytes) == 1;
}

int main() {
  const float nan = from_bits(0x7fc00000);
  const float infinity = from_bits(0x7f800000);
  const sd::HostTensor<float> actual({6}, {nan, 1, nan, infinity, infinity, 1});
  const sd::HostTensor<float> expected({6}, {1, nan, nan, 1, infinity, 1});
  const sd::Comparison comparison = sd::compare(actual, expected, 1e-3);
  std::cout << comparison << '\n';
  const float large = from_bits(0x50000000);
  const bool loads = fits(infinity, sd::DataType::float16) && !fits(large, sd::DataType::float16) &&
                     !fits(nan, sd::DataType::int32);
  return comparison.mismatches == 4 && loads ? EXIT_SUCCESS : EXIT_FAILURE;
}
