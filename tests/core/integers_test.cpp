#include "safednn/core/integers.hpp"

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <vector>

#include "support/catch.hpp"

namespace integers_test {

namespace sd = safednn;
using sd::Integers;
using sd::InvalidArgument;
using sd::detail::message;

static_assert(!std::is_constructible_v<sd::Integer, bool>);
static_assert(!std::is_constructible_v<sd::Integer, double>);
static_assert(!std::is_constructible_v<Integers, std::vector<float>>);

TEST_CASE("integers come from a list of mixed types or from a container", "[core]") {
  const std::size_t size = 4;
  CHECK(message(Integers{std::int8_t{-2}, 3U, size}) == "[-2,3,4]");
  CHECK(message(Integers(std::vector<unsigned>{5, 6})) == "[5,6]");
  CHECK(message(Integers::filled(3, 7)) == "[7,7,7]");
  CHECK(message(Integers()) == "[]");
}

TEST_CASE("an unsigned value that wrapped around is refused", "[core]") {
  constexpr std::uint64_t largest = std::numeric_limits<std::int64_t>::max();
  CHECK(Integers{largest}[0] == std::int64_t{largest});
  CHECK_REFUSED(sd::Integer(largest + 1), InvalidArgument, "9223372036854775808", "wrapped");
  CHECK_REFUSED(Integers(std::vector<std::uint64_t>(1, largest + 1)), InvalidArgument, "wrapped");
}

TEST_CASE("integers are equal only in both length and values", "[core]") {
  CHECK(Integers{1, 2} == Integers{1, 2});
  CHECK(Integers{1, 2} != Integers{1, 3});
  CHECK(Integers{1, 2} != Integers{1, 2, 0});
}

TEST_CASE("an insertion shifts the later integers", "[core]") {
  Integers values{1, 3};
  values.insert(1, 2);
  values.insert(0, 0);
  values.push_back(4);
  CHECK(values == Integers{0, 1, 2, 3, 4});
}

TEST_CASE("a ninth integer is refused and changes nothing", "[core]") {
  Integers full = Integers::filled(sd::max_rank, 1);
  CHECK_REFUSED(full.insert(0, 2), InvalidArgument, "rank 9", "limit of 8");
  CHECK(full == Integers::filled(sd::max_rank, 1));
  CHECK_REFUSED(Integers(std::vector<int>(9)), InvalidArgument, "rank 9");
}

TEST_CASE("an axis past the end is refused", "[core]") {
  Integers values{4, 5};
  CHECK_REFUSED(values[2], InvalidArgument, "no axis 2", "[4,5]");
  CHECK_REFUSED(std::as_const(values)[2], InvalidArgument, "no axis 2");
}

TEST_CASE("division rounds up without overflowing", "[core]") {
  CHECK(sd::detail::divide_up(8, 4) == 2);
  CHECK(sd::detail::divide_up(9, 4) == 3);
  CHECK(sd::detail::divide_up(std::numeric_limits<std::int32_t>::max(), 2) == 1'073'741'824);
  CHECK(sd::detail::round_up(0, 4) == 0);
  CHECK(sd::detail::round_up(9, 4) == 12);
}

}  // namespace integers_test
