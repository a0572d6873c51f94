#include "safednn/core/overlap.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <safednn/detail/cuda/operand_check.hpp>
#include <set>

#include "support/catch.hpp"
#include "support/random.hpp"

namespace overlap_test {

namespace sd = safednn;
using sd::Layout;
using sd::detail::overlap;
using sd::detail::overlaps_itself;

constexpr int trials = 3000;

static Layout random_layout(test::Random& random) {
  sd::Integers extents;
  sd::Integers strides;
  for (std::int64_t left = random.between(0, 4); left > 0; --left) {
    extents.push_back(random.between(1, 4));
    strides.push_back(random.between(0, 12));
  }
  return Layout::strided(sd::Shape(extents), strides);
}

/// The address of every byte of a tensor.
static std::set<std::int64_t> bytes(const Layout& layout, std::size_t size, std::int64_t start) {
  std::set<std::int64_t> addresses;
  sd::detail::for_each_offset(layout, [&](std::size_t offset) {
    for (std::size_t byte = 0; byte < size; ++byte) {
      addresses.insert(start + static_cast<std::int64_t>(offset * size + byte));
    }
  });
  return addresses;
}

TEST_CASE("a layout overlaps itself exactly when two offsets coincide", "[core]") {
  test::Random random(1);
  int overlapping = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const Layout layout = random_layout(random);
    const bool expected =
        static_cast<std::int64_t>(bytes(layout, 1, 0).size()) < layout.element_count();
    CAPTURE(layout);
    REQUIRE(overlaps_itself(layout) == expected);
    if (expected) ++overlapping;
  }
  CHECK(overlapping > trials / 10);
  CHECK(overlapping < trials * 9 / 10);
}

TEST_CASE("two tensors overlap exactly when they share a byte", "[core]") {
  test::Random random(2);
  int overlapping = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const Layout a = random_layout(random);
    const Layout b = random_layout(random);
    const std::size_t a_size = std::size_t{1} << random.between(0, 3);
    const std::size_t b_size = std::size_t{1} << random.between(0, 3);
    const std::int64_t distance = random.between(-60, 60);
    const auto a_bytes = bytes(a, a_size, 0);
    const auto b_bytes = bytes(b, b_size, distance);
    const bool expected = std::any_of(b_bytes.begin(), b_bytes.end(),
                                      [&](std::int64_t byte) { return a_bytes.count(byte) > 0; });
    CAPTURE(a, a_size, b, b_size, distance);
    REQUIRE(overlap(a, a_size, b, b_size, distance) == expected);
    if (expected) ++overlapping;
  }
  CHECK(overlapping > trials / 10);
  CHECK(overlapping < trials * 9 / 10);
}

TEST_CASE("channel slices of one large buffer are told apart", "[core]") {
  const Layout buffer = Layout::channels_last({256, 128, 224, 224});
  const Layout slice = Layout::strided({256, 64, 224, 224}, buffer.strides());
  CHECK_FALSE(overlaps_itself(slice));
  CHECK_FALSE(overlap(slice, 1, slice, 1, 64));
  CHECK(overlap(slice, 1, slice, 1, 63));
}

TEST_CASE("overlap is exact for the largest spans", "[core]") {
  const Layout ends = Layout::strided({2}, {sd::max_elements - 1});
  CHECK(overlap(ends, 8, ends, 8, -(sd::max_elements - 1) * 8));
  CHECK_FALSE(overlap(ends, 8, ends, 8, 8));
}

TEST_CASE("an empty tensor overlaps nothing", "[core]") {
  const Layout empty = Layout::strided({0, 3}, {0, 0});
  CHECK_FALSE(overlaps_itself(empty));
  CHECK_FALSE(overlap(empty, 4, {8}, 4, 0));
  CHECK_FALSE(overlap({8}, 4, empty, 4, 0));
}

TEST_CASE("a search that runs out of steps answers on the safe side", "[core]") {
  const auto even_sum_may_be_odd = [](std::int64_t reach) {
    sd::detail::StrideEquation equation;
    equation.add(4, -reach, reach);
    equation.add(2, -reach, reach);
    return equation.may_have_solution(1);
  };
  CHECK_FALSE(even_sum_may_be_odd(100));
  CHECK(even_sum_may_be_odd(1'000'000'000'000));
}

TEST_CASE("an output that overlaps itself is refused with strides that would do", "[core]") {
  CHECK_NOTHROW(sd::detail::require_writable("y", {2, 3}));
  CHECK_REFUSED(sd::detail::require_writable("y", Layout::strided({2, 3}, {0, 1})),
                sd::InvalidArgument, "y is written", "[0,1]", "such as [3,1]");
}

}  // namespace overlap_test
