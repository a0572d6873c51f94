#include "safednn/core/layout.hpp"

#include <cstddef>
#include <vector>

#include "support/catch.hpp"

namespace layout_test {

namespace sd = safednn;
using sd::Integers;
using sd::InvalidArgument;
using sd::Layout;
using sd::Shape;
using sd::detail::message;
using Offsets = std::vector<std::size_t>;

static Offsets offsets(const Layout& layout) {
  Offsets result;
  sd::detail::for_each_offset(layout, [&](std::size_t offset) { result.push_back(offset); });
  return result;
}

TEST_CASE("a packed layout has its last axis fastest", "[core]") {
  const Layout layout{2, 3, 8, 8};
  CHECK(layout.strides() == Integers{192, 64, 8, 1});
  CHECK(layout.is_packed());
  CHECK_FALSE(layout.is_channels_last());
}

TEST_CASE("a channels-last layout has axis 1 fastest, and needs rank 2", "[core]") {
  const Layout layout = Layout::channels_last({2, 3, 8, 8});
  CHECK(layout.strides() == Integers{192, 1, 24, 3});
  CHECK(layout.is_channels_last());
  CHECK_FALSE(layout.is_packed());
  CHECK_FALSE(Layout{5}.is_channels_last());
  CHECK_REFUSED(Layout::channels_last({5}), InvalidArgument, "rank 2", "[5]");
}

TEST_CASE("strides are refused if miscounted, negative or overflowing", "[core]") {
  CHECK_REFUSED(Layout::strided({2, 3}, {1}), InvalidArgument, "rank 2", "1 strides");
  CHECK_REFUSED(Layout::strided({2, 3}, {3, -1}), InvalidArgument, "negative stride -1");
  CHECK(Layout::strided({2}, {sd::max_elements - 1}).span() == sd::max_elements);
  CHECK_REFUSED(Layout::strided({2, 2}, {sd::max_elements - 1, 1}), InvalidArgument, "64 bits");
}

TEST_CASE("strides that reach no element never matter", "[core]") {
  CHECK(Layout::strided({1, 3}, {-7, 1}) == Layout{1, 3});
  CHECK(Layout::strided({0, 3}, {5, 5}) == Layout{0, 3});
  CHECK(Layout::channels_last({2, 1, 4, 4}).is_packed());
  CHECK(Layout::strided({2, 3}, {4, 1}) != Layout{2, 3});
  CHECK(Layout{1, 3} != Layout{3});
}

TEST_CASE("a span counts gaps, and a broadcast once", "[core]") {
  CHECK(Layout::strided({2, 3}, {10, 2}).span() == 15);
  CHECK(Layout::strided({2, 3}, {0, 1}).span() == 3);
  CHECK(Layout{2, 0}.span() == 0);
  CHECK(Layout(Shape{}).span() == 1);
}

TEST_CASE("a dense layout keeps the order of axes and drops gaps and broadcasts", "[core]") {
  const Layout gaps = Layout::strided({2, 3, 4}, {100, 2, 10});
  CHECK(gaps.axis_order() == Integers{0, 2, 1});
  CHECK(gaps.dense().strides() == Integers{12, 1, 3});
  CHECK_FALSE(gaps.is_dense());
  CHECK(gaps.dense().is_dense());
  const Layout broadcast = Layout::strided({2, 3, 4}, {1, 0, 2});
  CHECK(broadcast.axis_order() == Integers{2, 1, 0});
  CHECK_FALSE(broadcast.is_dense());
}

TEST_CASE("a permutation moves extents with their strides, and names each axis once", "[core]") {
  const Layout layout{2, 3, 4};
  CHECK(layout.permuted({2, 0, 1}) == Layout::strided({4, 2, 3}, {1, 12, 4}));
  CHECK_REFUSED(layout.permuted({0, 0, 1}), InvalidArgument, "[0,0,1]", "[0,1,2] once");
  CHECK_REFUSED(layout.permuted({1, 0}), InvalidArgument, "no permutation");
}

TEST_CASE("another shape of the same rank can take a layout's order of axes", "[core]") {
  const Layout gaps = Layout::strided({2, 3, 4}, {100, 2, 10});
  CHECK(gaps.dense({5, 6, 7}) == Layout::strided({5, 6, 7}, {42, 1, 6}));
  CHECK_REFUSED(gaps.dense({5, 6}), InvalidArgument, "[5,6]", "rank 3");
}

TEST_CASE("transposing exchanges the last two axes, if there are two", "[core]") {
  CHECK(Layout{2, 3, 4}.transposed() == Layout::strided({2, 4, 3}, {12, 1, 4}));
  CHECK(Layout{3, 4}.transposed() == Layout::strided({4, 3}, {1, 4}));
  CHECK(Layout{5}.transposed() == Layout{5});
}

TEST_CASE("a layout broadcasts only by growing extents of 1 and adding leading axes", "[core]") {
  CHECK(Layout{3, 1}.broadcasts_to({2, 3, 4}));
  CHECK(Layout{1}.broadcasts_to({0}));
  CHECK(Layout(Shape{}).broadcasts_to({2, 3}));
  CHECK_FALSE(Layout{2}.broadcasts_to({2, 4}));
  CHECK_FALSE(Layout{3}.broadcasts_to({1}));
  CHECK_FALSE(Layout{1, 3}.broadcasts_to({3}));
}

TEST_CASE("broadcasting follows NumPy's rule", "[core]") {
  const Layout column{3, 1};
  CHECK(column.broadcast_to({2, 3, 4}).strides() == Integers{0, 1, 0});
  CHECK_REFUSED(column.broadcast_to({2, 4}), InvalidArgument, "[3,1]", "[2,4]");
  CHECK_REFUSED(column.broadcast_to({3}), InvalidArgument, "does not broadcast");
}

TEST_CASE("an axis of extent 1 can be inserted anywhere up to the rank", "[core]") {
  const Layout layout = Layout::strided({2, 3}, {10, 2});
  CHECK(layout.unsqueezed(0) == Layout::strided({1, 2, 3}, {0, 10, 2}));
  CHECK(layout.unsqueezed(2) == Layout::strided({2, 3, 1}, {10, 2, 0}));
  CHECK_REFUSED(layout.unsqueezed(3), InvalidArgument, "axis 3", "0 to 2");
  CHECK_REFUSED((Layout{1, 1, 1, 1, 1, 1, 1, 1}.unsqueezed(0)), InvalidArgument, "rank 9");
}

TEST_CASE("a layout prints its strides only when they have no name", "[core]") {
  CHECK(message(Layout{2, 3, 4}) == "[2,3,4]");
  CHECK(message(Layout::channels_last({2, 3, 4})) == "[2,3,4] channels last");
  CHECK(message(Layout::strided({2, 3}, {4, 1})) == "[2,3] with strides [4,1]");
}

TEST_CASE("offsets are visited in row-major order of the indices", "[core]") {
  CHECK(offsets(Layout::strided({2, 3}, {1, 10})) == Offsets{0, 10, 20, 1, 11, 21});
  CHECK(offsets(Layout::strided({2, 2}, {0, 1})) == Offsets{0, 1, 0, 1});
  CHECK(offsets(Shape{}) == Offsets{0});
  CHECK(offsets({2, 0}).empty());
}

}  // namespace layout_test
