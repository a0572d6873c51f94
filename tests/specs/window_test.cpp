#include "safednn/specs/window.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <vector>

#include "safednn/ops/convolution.hpp"
#include "safednn/ops/pooling.hpp"
#include "support/catch.hpp"

namespace window_test {

namespace sd = safednn;
using sd::InvalidArgument;
using sd::Padding;
using sd::Shape;

static_assert(!std::is_constructible_v<sd::PerAxis, double>);
static_assert(!std::is_constructible_v<sd::PerAxis, bool>);
static_assert(!std::is_constructible_v<sd::PerAxis, std::vector<float>>);

auto image() { return sd::convolution<float>().input({1, 1, 9, 12}).filter({1, 1, 3, 3}); }

auto line(int length, int size) {
  return sd::convolution<float>().input({1, 1, length}).filter({1, 1, size});
}

template <class Builder>
Shape output_of(const Builder& builder) {
  return builder.spec().output().shape();
}

/// The padding before, the output's length, and the padding after.
template <class Builder>
sd::Integers placement_of(const Builder& builder) {
  const sd::WindowAxis axis = builder.spec().window()[0];
  return {axis.before, axis.output, axis.after};
}

TEST_CASE("one number serves every axis, and a list gives each its own", "[specs]") {
  CHECK(output_of(image().stride(3)) == Shape{1, 1, 3, 4});
  CHECK(output_of(image().stride({3, 1})) == Shape{1, 1, 3, 10});
  CHECK(output_of(image().dilation({1, 2})) == Shape{1, 1, 7, 8});
  CHECK(output_of(image().padding({2, 0})) == Shape{1, 1, 11, 10});
}

TEST_CASE("a per-axis argument takes any integer type and any container", "[specs]") {
  const std::size_t three = 3;
  CHECK(output_of(image().stride(three)) == Shape{1, 1, 3, 4});
  CHECK(output_of(image().stride({three, 1})) == Shape{1, 1, 3, 10});
  CHECK(output_of(image().stride(std::vector<std::size_t>{3, 1})) == Shape{1, 1, 3, 10});
  CHECK(output_of(image().stride(std::array{3, 1})) == Shape{1, 1, 3, 10});
}

TEST_CASE("a list without one value per axis is refused, even a list of one", "[specs]") {
  CHECK_REFUSED(image().stride({2}).spec(), InvalidArgument, "stride [2] has 1 value(s)", "is 2-D",
                "one number without braces");
  CHECK_REFUSED(image().stride({}).spec(), InvalidArgument, "stride [] has 0 value(s)");
  CHECK_REFUSED(image().dilation({1, 1, 1}).spec(), InvalidArgument, "dilation [1,1,1] has 3");
  CHECK_REFUSED(image().padding({1, 1, 2, 2}).spec(), InvalidArgument, "padding [1,1,2,2] has 4");
  CHECK_REFUSED(image().padding(1, {2}).spec(), InvalidArgument, "padding [2] has 1");
}

TEST_CASE("a stride or dilation under 1 and a negative padding are refused", "[specs]") {
  CHECK_REFUSED(image().stride({1, 0}).spec(), InvalidArgument, "stride 0", "from 1 to");
  CHECK_REFUSED(image().dilation(0).spec(), InvalidArgument, "dilation 0", "from 1 to");
  CHECK_REFUSED(image().padding(-1, 0).spec(), InvalidArgument, "padding -1", "from 0 to");
  CHECK_REFUSED(image().padding(0, -2).spec(), InvalidArgument, "padding -2", "from 0 to");
}

TEST_CASE("a window's arguments reach the largest int without overflow, and no more", "[specs]") {
  constexpr std::int64_t most = std::numeric_limits<int>::max();
  CHECK(output_of(line(1, 3).stride(most).dilation(most).padding(most)) == Shape{1, 1, 1});
  CHECK_REFUSED(line(1, 1).stride(most + 1).spec(), InvalidArgument, "stride 2147483648",
                "to 2147483647");
}

TEST_CASE("padding with two arguments is before and after, not height and width", "[specs]") {
  CHECK(output_of(image().padding(2, 0)) == Shape{1, 1, 9, 12});
  CHECK(placement_of(line(5, 3).padding(2, 1)) == sd::Integers{2, 6, 1});
}

TEST_CASE("a window axis tells where each tap lands", "[specs]") {
  const auto axis = line(10, 3).stride(4).dilation(2).padding(1, 3).spec().window()[0];
  CHECK(axis.output == 3);
  CHECK(axis.reach() == 5);
  CHECK(axis.source(0, 0) == -1);
  CHECK(axis.source(2, 1) == 9);
  CHECK(axis.overhang() == 2);
  CHECK(line(10, 3).stride(4).spec().window()[0].overhang() == -3);
}

TEST_CASE("a window may cover the whole padded input, and no more", "[specs]") {
  CHECK(output_of(line(4, 3).dilation(3).padding(1, 2)) == Shape{1, 1, 1});
  CHECK_REFUSED(line(4, 3).dilation(3).stride(2).padding(0, 2).spec(), InvalidArgument,
                "covers 7 elements (size 3, dilation 3)", "input [1,1,4] has length 6",
                "padding (0,2)", "Add padding, or use a smaller window");
}

TEST_CASE("a window that does not fit is refused by the name of its axis", "[specs]") {
  const auto volume = sd::convolution<float>().input({1, 1, 2, 2, 2});
  CHECK_REFUSED(volume.filter({1, 1, 3, 1, 1}).spec(), InvalidArgument, "output's depth");
  CHECK_REFUSED(volume.filter({1, 1, 1, 3, 1}).spec(), InvalidArgument, "output's height");
  CHECK_REFUSED(volume.filter({1, 1, 1, 1, 3}).spec(), InvalidArgument, "output's width");
  CHECK_REFUSED(image().dilation({5, 1}).spec(), InvalidArgument, "output's height");
}

TEST_CASE("same padding puts an odd element after the input, or before it", "[specs]") {
  CHECK(placement_of(line(5, 3).padding(Padding::same_upper)) == sd::Integers{1, 5, 1});
  CHECK(placement_of(line(5, 4).padding(Padding::same_upper)) == sd::Integers{1, 5, 2});
  CHECK(placement_of(line(5, 4).padding(Padding::same_lower)) == sd::Integers{2, 5, 1});
}

TEST_CASE("same padding follows stride and dilation, and is never negative", "[specs]") {
  constexpr Padding same = Padding::same_upper;
  CHECK(placement_of(line(7, 3).stride(2).padding(same)) == sd::Integers{1, 4, 1});
  CHECK(placement_of(line(8, 3).stride(2).padding(same)) == sd::Integers{0, 4, 1});
  CHECK(placement_of(line(2, 3).dilation(3).padding(same)) == sd::Integers{3, 2, 3});
  CHECK(placement_of(line(8, 1).stride(4).padding(same)) == sd::Integers{0, 2, 0});
}

TEST_CASE("the last padding given replaces an earlier one of either kind", "[specs]") {
  constexpr Padding same = Padding::same_upper;
  CHECK(placement_of(line(5, 3).padding(4).padding(same)) == sd::Integers{1, 5, 1});
  CHECK(placement_of(line(5, 3).padding(same).padding(0)) == sd::Integers{0, 3, 0});
}

TEST_CASE("ceil mode keeps an overhanging window only if it starts in the input", "[specs]") {
  const auto pooling = sd::max_pooling<float>().window({2});
  CHECK(output_of(pooling.input({1, 1, 5})) == Shape{1, 1, 2});
  CHECK(output_of(pooling.input({1, 1, 5}).ceil_mode()) == Shape{1, 1, 3});
  CHECK(output_of(pooling.input({1, 1, 4}).ceil_mode()) == Shape{1, 1, 2});
  CHECK(output_of(pooling.input({1, 1, 1}).ceil_mode()) == Shape{1, 1, 1});
  CHECK(output_of(pooling.input({1, 1, 5}).padding(1).ceil_mode()) == Shape{1, 1, 3});
}

TEST_CASE("ceil mode drops a last window that starts after the input, even if it fits", "[specs]") {
  const auto pooling = sd::average_pooling<float>().input({1, 1, 4}).window({2}).padding(0, 2);
  CHECK(output_of(pooling.count_padding()) == Shape{1, 1, 3});
  CHECK(output_of(pooling.count_padding().ceil_mode()) == Shape{1, 1, 2});
  CHECK(output_of(pooling.ceil_mode()) == Shape{1, 1, 2});
}

}  // namespace window_test
