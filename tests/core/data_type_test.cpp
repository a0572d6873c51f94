#include "safednn/core/data_type.hpp"

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "safednn/core/message.hpp"
#include "support/catch.hpp"

namespace data_type_test {

namespace sd = safednn;
using sd::DataType;

static_assert(sd::data_type_of<const float> == DataType::float32);
static_assert(sd::data_type_of<std::byte> == DataType::uint8);

template <class T>
static void check_type(const char* name, bool floating, DataType accumulator) {
  CAPTURE(name);
  constexpr DataType type = sd::data_type_of<T>;
  CHECK(sd::detail::message(type) == name);
  CHECK(sd::size_of(type) == sizeof(T));
  CHECK(sd::is_floating_point(type) == floating);
  CHECK(sd::accumulator_of(type) == accumulator);
}

template <class T, class From>
static double rounded(From value) {
  return sd::element_cast<double>(sd::element_cast<T>(value));
}

TEST_CASE("each element type knows its name, size, kind and accumulator", "[core]") {
  check_type<sd::half>("half", true, DataType::float32);
  check_type<sd::bfloat16>("bfloat16", true, DataType::float32);
  check_type<float>("float", true, DataType::float32);
  check_type<double>("double", true, DataType::float64);
  check_type<std::int8_t>("int8_t", false, DataType::int8);
  check_type<std::uint8_t>("uint8_t", false, DataType::uint8);
  check_type<std::int32_t>("int32_t", false, DataType::int32);
  check_type<std::int64_t>("int64_t", false, DataType::int64);
}

TEST_CASE("a cast to a 16-bit type rounds ties to even", "[core]") {
  CHECK(rounded<sd::half>(2049) == 2048);
  CHECK(rounded<sd::half>(2051) == 2052);
  CHECK(rounded<sd::bfloat16>(257) == 256);
  CHECK(rounded<sd::bfloat16>(259) == 260);
}

TEST_CASE("a cast from double to a 16-bit type does not round through float", "[core]") {
  CHECK(rounded<sd::half>(2049 + 1e-9) == 2050);
  CHECK(rounded<sd::bfloat16>(257 + 1e-9) == 258);
}

TEST_CASE("a cast between the 16-bit types keeps values, NaN and infinity", "[core]") {
  CHECK(rounded<sd::half>(sd::element_cast<sd::bfloat16>(-1.5)) == -1.5);
  CHECK(std::isnan(rounded<sd::bfloat16>(sd::element_cast<sd::half>(NAN))));
  CHECK(std::isinf(rounded<sd::bfloat16>(sd::element_cast<sd::half>(INFINITY))));
}

}  // namespace data_type_test
