#include "safednn/core/exact_value.hpp"

#include <array>
#include <cmath>
#include <cstring>
#include <iomanip>
#include <limits>
#include <random>

#include "safednn/core/message.hpp"
#include "safednn/detail/io/long_doubles.hpp"
#include "support/catch.hpp"

namespace exact_value_test {

using safednn::detail::ExactValue;
using safednn::detail::long_double_of;
using safednn::detail::LongDoubleFormat;
using safednn::detail::message;
using Int64 = std::numeric_limits<std::int64_t>;
using Double = std::numeric_limits<double>;

/// One number in both types.
struct Pair {
  ExactValue exact;
  long double native;
};

/// Runs of equal bits lead to ties, carries and cancellation.
Pair draw(std::mt19937_64& random, int reach) {
  std::uint64_t bits = random() % 3 == 0 ? random() : 0;
  for (auto runs = random() % 4; runs > 0; --runs) bits ^= ~std::uint64_t{0} >> random() % 64;
  const bool negative = random() % 2 == 0;
  const int exponent = std::uniform_int_distribution(-reach, reach)(random) - 63;
  const long double magnitude = std::ldexp(static_cast<long double>(bits), exponent);
  return {ExactValue::scaled(negative, bits, exponent), negative ? -magnitude : magnitude};
}

bool same(ExactValue exact, long double native) {
  if (std::isnan(native)) return exact.is_nan();
  std::array<std::uint64_t, 2> words{};
  std::memcpy(words.data(), &native, sizeof native);
  return exact == long_double_of(words[0], words[1] & 0xffffU, LongDoubleFormat::x86) &&
         std::signbit(static_cast<double>(exact)) == std::signbit(native);
}

void require_x87() {
  if (std::numeric_limits<long double>::digits != 64) SKIP("long double is not x86's 80 bits");
}

TEST_CASE("exact arithmetic rounds as x86's long double does", "[core]") {
  require_x87();
  std::mt19937_64 random(1);
  for (int i = 0; i < 200'000; ++i) {
    const auto [a, x] = draw(random, i % 2 == 0 ? 2 : 40);
    const auto [b, y] = draw(random, i % 2 == 0 ? 2 : 40);
    if (!same(a + b, x + y) || !same(a - b, x - y) || !same(a * b, x * y) || !same(a / b, x / y) ||
        !same(floor(a * b), std::floor(x * y)) || (a < b) != (x < y) || (a == b) != (x == y))
      FAIL(std::hexfloat << x << " and " << y);
  }
  SUCCEED();
}

TEST_CASE("an exact value is rounded once, to subnormals and infinity too", "[core]") {
  require_x87();
  std::mt19937_64 random(2);
  for (int i = 0; i < 200'000; ++i) {
    const auto [a, x] = draw(random, i % 2 == 0 ? 160 : 1090);
    const auto real = static_cast<double>(x);
    if (!same(static_cast<double>(a), real) || !same(real, real) ||
        !same(static_cast<float>(a), static_cast<float>(x)))
      FAIL(std::hexfloat << x);
  }
  SUCCEED();
}

TEST_CASE("an exact value prints as x86's long double does", "[core]") {
  require_x87();
  std::mt19937_64 random(3);
  for (int i = 0; i < 3000; ++i) {
    const auto [a, x] = draw(random, i % 4 == 0 ? 3000 : 70);
    const auto precision = std::setprecision(1 + i % 21);
    REQUIRE(message(precision, a) == message(precision, x));
  }
}

TEST_CASE("an exact value holds every 64-bit integer", "[core]") {
  for (const std::int64_t whole : {Int64::min(), Int64::min() + 1, Int64::max(), std::int64_t{0}}) {
    CHECK(ExactValue(whole).to_integer() == whole);
    CHECK(message(std::setprecision(19), ExactValue(whole)) == std::to_string(whole));
  }
  const ExactValue largest = ~std::uint64_t{0};
  CHECK(largest - 1 < largest);
  CHECK(largest + 1 == 0x1p64);
  CHECK(static_cast<std::uint64_t>(largest) == ~std::uint64_t{0});
  for (const ExactValue unfit :
       {largest, ExactValue(0x1p63), ExactValue(Int64::min()) - 1, ExactValue(Int64::max()) - 0.5,
        ExactValue(0.5), ExactValue(Double::infinity()), ExactValue(Double::quiet_NaN())})
    CHECK_FALSE(unfit.to_integer());
}

TEST_CASE("exact infinities and NaNs behave as a double's", "[core]") {
  const ExactValue infinity = Double::infinity(), nan = Double::quiet_NaN();
  const ExactValue huge = ExactValue(Double::max()) * Double::max();
  CHECK((huge.is_finite() && huge < infinity && -infinity < -huge));
  CHECK((infinity - huge == infinity && huge / infinity == 0 && -huge * infinity == -infinity));
  CHECK(((infinity - infinity).is_nan() && (infinity * 0).is_nan() && (nan + infinity).is_nan()));
  CHECK_FALSE((nan < infinity || nan >= infinity || nan == ExactValue(Double::quiet_NaN())));
  CHECK(std::isnan(static_cast<float>(nan)));
}

TEST_CASE("Arm's longdouble is decoded so that it rounds rightly", "[core]") {
  const auto arm = [](std::uint64_t low, std::uint64_t head, std::uint64_t fraction = 0) {
    return long_double_of(low, head << 48U | fraction, LongDoubleFormat::arm);
  };
  CHECK(arm(0, 0xc000, 1ULL << 46U) == -2.5);
  CHECK(static_cast<double>(arm(1ULL << 59U, 0x3fff)) == 1);  // A tie.
  CHECK(static_cast<double>(arm(1ULL << 59U | 1U, 0x3fff)) == 1 + Double::epsilon());
  CHECK(arm(1ULL << 50U, 0x3fff + 62).to_integer() == (1LL << 62U) + 1);
  CHECK_FALSE(arm(1, 0x3fff + 62).to_integer());
  CHECK(arm(0, 0xffff) == -Double::infinity());
  CHECK(arm(1, 0x7fff).is_nan());
}

}  // namespace exact_value_test
