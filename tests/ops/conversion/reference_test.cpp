#include "safednn/ops/conversion/reference.hpp"

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "safednn/ops/conversion.hpp"
#include "support/catch.hpp"

namespace conversion_reference_test {

namespace sd = safednn;
using Doubles = std::vector<double>;
using Longs = std::vector<std::int64_t>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

/// `values` held as `From` and converted to `To`, in a type that compares and prints.
template <class From, class To, class Wide>
std::vector<Wide> converted(const std::vector<Wide>& values) {
  const sd::Shape shape{values.size()};
  const auto spec = sd::conversion<From, To>().input(shape).spec();
  const auto input = sd::HostTensor<Wide>(shape, values).template as<From>();
  return sd::reference::forward<To>(spec, input).template as<Wide>().values();
}

TEST_CASE("a conversion to a float rounds to nearest, and a tie to even", "[reference]") {
  CHECK(converted<float, sd::half>(Doubles{2049, 2051, 2049.5, -2049}) ==
        Doubles{2048, 2052, 2050, -2048});
  CHECK(converted<float, sd::bfloat16>(Doubles{257, 259, 257.5}) == Doubles{256, 260, 258});
  CHECK(converted<double, float>(Doubles{0x1p24 + 1, 0x1p24 + 3}) == Doubles{0x1p24, 0x1p24 + 4});
  CHECK(converted<std::int32_t, sd::half>(Doubles{2049, 2051}) == Doubles{2048, 2052});
  CHECK(converted<float, sd::half>(Doubles{0x1p-25, 0x3p-25}) == Doubles{0, 0x1p-23});
}

TEST_CASE("a conversion from double rounds once, not by way of float", "[reference]") {
  CHECK(converted<double, sd::half>(Doubles{2049 + 0x1p-30}) == Doubles{2050});
  CHECK(converted<double, sd::bfloat16>(Doubles{257 + 0x1p-30}) == Doubles{258});
}

TEST_CASE("a conversion to a float overflows to infinity, and keeps a NaN", "[reference]") {
  CHECK(converted<float, sd::half>(Doubles{65519, 65520, -1e9}) ==
        Doubles{65504, infinity, -infinity});
  CHECK(std::isnan(converted<float, sd::half>(Doubles{nan}).at(0)));
}

TEST_CASE("a conversion to an integer truncates towards zero, and takes NaN as 0", "[reference]") {
  CHECK(converted<float, std::int8_t>(Doubles{1.75, -1.75, 0.5, nan}) == Doubles{1, -1, 0, 0});
  CHECK(converted<sd::half, std::int32_t>(Doubles{2.5, -3.5, nan}) == Doubles{2, -3, 0});
}

TEST_CASE("a conversion from a float to an integer saturates", "[reference]") {
  CHECK(converted<float, std::int8_t>(Doubles{128, -129, infinity, -infinity}) ==
        Doubles{127, -128, 127, -128});
  CHECK(converted<float, std::uint8_t>(Doubles{-1, 254.5, 256}) == Doubles{0, 254, 255});
  CHECK(converted<float, std::int32_t>(Doubles{0x1p31, -0x1p32}) == Doubles{0x1p31 - 1, -0x1p31});

  using Limits = std::numeric_limits<std::int64_t>;
  const auto spec = sd::conversion<double, std::int64_t>().input({3}).spec();
  const sd::HostTensor<double> huge({3}, {0x1p63, -0x1p64, 0x1p63 - 1024});
  CHECK(sd::reference::forward<std::int64_t>(spec, huge).values() ==
        Longs{Limits::max(), Limits::min(), Limits::max() - 1023});
}

TEST_CASE("a conversion between integers saturates, and is otherwise exact", "[reference]") {
  CHECK(converted<std::int32_t, std::int8_t>(Longs{300, -300, -5}) == Longs{127, -128, -5});
  CHECK(converted<std::int8_t, std::uint8_t>(Longs{-1, 127}) == Longs{0, 127});
  CHECK(converted<std::uint8_t, std::int8_t>(Longs{200}) == Longs{127});
  const Longs beyond_double{(std::int64_t{1} << 53) + 1};
  CHECK(converted<std::int64_t, std::int64_t>(beyond_double) == beyond_double);
}

TEST_CASE("the reference conversion refuses an input of another shape", "[reference]") {
  const auto spec = sd::conversion<float>().input({2, 3}).spec();
  CHECK_REFUSED(sd::reference::forward<float>(spec, sd::HostTensor<float>(sd::Shape{3, 2})),
                sd::InvalidArgument, "input is [3,2]", "has [2,3]");
}

}  // namespace conversion_reference_test
