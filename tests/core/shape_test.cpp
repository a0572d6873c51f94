#include "safednn/core/shape.hpp"

#include <cstddef>
#include <vector>

#include "support/catch.hpp"

namespace shape_test {

namespace sd = safednn;
using sd::InvalidArgument;
using sd::Shape;

TEST_CASE("a shape gives its rank, extents and element count", "[core]") {
  const Shape shape{2, 3, 8, 8};
  CHECK(shape.rank() == 4);
  CHECK(shape[1] == 3);
  CHECK(shape.element_count() == 384);
  CHECK(sd::detail::message(shape) == "[2,3,8,8]");
  CHECK(shape == Shape(std::vector<std::size_t>{2, 3, 8, 8}));
  CHECK(shape != Shape{3, 2, 8, 8});
}

TEST_CASE("a scalar has one element, and a zero extent leaves none", "[core]") {
  CHECK(Shape{}.element_count() == 1);
  CHECK_FALSE(Shape{}.empty());
  CHECK(Shape{2, 0}.empty());
}

TEST_CASE("a negative extent is refused", "[core]") {
  CHECK_REFUSED((Shape{2, -1}), InvalidArgument, "[2,-1]", "negative extent -1");
}

TEST_CASE("a shape whose size overflows is refused, even an empty one", "[core]") {
  CHECK(Shape{sd::max_elements}.element_count() == sd::max_elements);
  CHECK_REFUSED(Shape{sd::max_elements + 1}, InvalidArgument, "too many elements");
  CHECK_REFUSED((Shape{4'294'967'296, 4'294'967'296}), InvalidArgument, "too many elements");
  CHECK_REFUSED((Shape{0, sd::max_elements, 2}), InvalidArgument, "too many elements");
}

TEST_CASE("a shape with one extent changed is validated again", "[core]") {
  const Shape shape{2, 3};
  CHECK(shape.with(1, 5) == Shape{2, 5});
  CHECK_REFUSED(shape.with(1, -5), InvalidArgument, "negative extent");
  CHECK_REFUSED(shape.with(2, 5), InvalidArgument, "no axis 2");
}

TEST_CASE("a position unravels with the last axis fastest", "[core]") {
  CHECK(sd::detail::unravel(1, {2, 3, 4}) == sd::Integers{0, 0, 1});
  CHECK(sd::detail::unravel(23, {2, 3, 4}) == sd::Integers{1, 2, 3});
}

}  // namespace shape_test
