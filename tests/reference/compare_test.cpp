#include "safednn/reference/compare.hpp"

#include <limits>
#include <sstream>

#include "support/catch.hpp"

namespace compare_test {

namespace sd = safednn;
using sd::detail::message;
using Values = sd::HostTensor<double>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

bool matches(double actual, double expected, sd::Tolerance tolerance) {
  return sd::compare(Values({1}, {actual}), Values({1}, {expected}), tolerance).ok();
}

TEST_CASE("an element matches up to the absolute plus the relative tolerance", "[reference]") {
  CHECK(matches(10.5, 8, {0.5, 0.25}));
  CHECK(matches(-5.5, -8, {0.5, 0.25}));
  CHECK_FALSE(matches(10.51, 8, {0.5, 0.25}));
  CHECK_FALSE(matches(-5.49, -8, {0.5, 0.25}));
}

TEST_CASE("one number is both tolerances", "[reference]") {
  CHECK(sd::Tolerance(0.5).around(8) == 4.5);
}

TEST_CASE("a tolerance of zero asks for equality", "[reference]") {
  CHECK(matches(-0.0, 0.0, 0));
  CHECK_FALSE(matches(1e-300, 0, 0));
}

TEST_CASE("a NaN matches nothing, not even a NaN", "[reference]") {
  CHECK_FALSE(matches(nan, 1, 1e30));
  CHECK_FALSE(matches(1, nan, 1e30));
  CHECK_FALSE(matches(nan, nan, 1e30));
}

TEST_CASE("an infinity matches only itself", "[reference]") {
  CHECK(matches(infinity, infinity, 0));
  CHECK_FALSE(matches(-infinity, infinity, 1e30));
  CHECK_FALSE(matches(1, infinity, 1e30));
  CHECK_FALSE(matches(infinity, 1, 1e30));
}

TEST_CASE("the worst element is the one that uses most of its tolerance", "[reference]") {
  const auto result =
      sd::compare(Values({2, 2}, {1050, 1, 3, 1.5}), Values({2, 2}, {1000, 1, 2, 1.25}), 0.1);
  CHECK(result.elements == 4);
  CHECK(result.mismatches == 2);
  CHECK(result.worst_index == sd::Integers{1, 0});
  CHECK(message(result) == "2 of 4 elements differ; the worst is at [1,0]: got 3, expected 2");
}

TEST_CASE("with no tolerance the worst element has the largest error, or is NaN", "[reference]") {
  const Values zeros(sd::Shape{3});
  CHECK(sd::compare(Values({3}, {1, 3, 2}), zeros, 0).worst_index == sd::Integers{1});
  CHECK(sd::compare(Values({3}, {1, 1e300, nan}), zeros, 0).worst_index == sd::Integers{2});
}

TEST_CASE("tensors of different types compare by value", "[reference]") {
  const Values exact({2}, {1, 0.1});
  CHECK(sd::compare(exact.as<sd::half>(), exact, 1e-5).mismatches == 1);
  CHECK(message(sd::compare(exact.as<sd::half>(), exact, 1e-3)) ==
        "all 2 elements match; the worst is at [1]: got 0.0999755859, expected 0.1");
}

TEST_CASE("empty tensors match, with no worst element", "[reference]") {
  const Values empty(sd::Shape{0, 3});
  CHECK(message(sd::compare(empty, empty, 0)) == "all 0 elements match");
}

TEST_CASE("printing a comparison leaves the stream's precision alone", "[reference]") {
  std::ostringstream out;
  out.precision(3);
  out << sd::compare(Values({1}, {1}), Values({1}, {2}), 0);
  CHECK(out.precision() == 3);
}

TEST_CASE("tensors of different shapes are not compared", "[reference]") {
  CHECK_REFUSED(sd::compare(Values(sd::Shape{2, 3}), Values(sd::Shape{3, 2}), 0),
                sd::InvalidArgument, "result is [2,3]", "expected tensor is [3,2]");
}

TEST_CASE("a tolerance that is negative or not finite is refused", "[reference]") {
  CHECK_REFUSED(sd::Tolerance(-1, 0), sd::InvalidArgument, "tolerance is -1", "0 or more");
  CHECK_REFUSED(sd::Tolerance(0, infinity), sd::InvalidArgument, "tolerance is inf");
  CHECK_REFUSED(sd::Tolerance(0, nan), sd::InvalidArgument, "tolerance is nan");
}

}  // namespace compare_test
