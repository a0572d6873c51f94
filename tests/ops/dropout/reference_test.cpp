#include "safednn/ops/dropout/reference.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <vector>

#include "safednn/ops/dropout.hpp"
#include "support/catch.hpp"

namespace reference_dropout_test {

namespace sd = safednn;
using sd::reference::forward;
using Values = sd::HostTensor<double>;

Values filled(const sd::Shape& shape, double value) {
  return {shape, std::vector<double>(static_cast<std::size_t>(shape.element_count()), value)};
}

auto dropout(const sd::Shape& shape) {
  return sd::dropout<double>().input(shape).probability(0.5).seed(1);
}

TEST_CASE("the reference dropout keeps the expected share, scaled to keep the mean",
          "[reference]") {
  constexpr int count = 20000;
  const double p = GENERATE(0.0, 0.1, 0.5, 0.9);
  CAPTURE(p);
  const auto y = forward(dropout({count}).probability(p).spec(), filled({count}, 2)).values();
  const auto kept = std::count(y.begin(), y.end(), 2 / (1 - p));
  CHECK(kept + std::count(y.begin(), y.end(), 0.0) == count);
  CHECK_THAT(static_cast<double>(kept),
             WithinAbs(count * (1 - p), 4 * std::sqrt(count * p * (1 - p))));
}

TEST_CASE("a dropout's mask is the stream of its seed from the state's offset", "[reference]") {
  const Values x = filled({64}, 1);
  const auto spec = dropout({64}).spec();
  const auto both = forward(dropout({128}).spec(), filled({128}, 1)).values();
  const std::vector<double> first(both.begin(), both.begin() + 64);
  const std::vector<double> second(both.begin() + 64, both.end());
  CHECK(forward(spec, x).values() == first);
  CHECK(forward(spec, x, sd::RandomState{1, 64}).values() == second);
  CHECK(first != second);
  CHECK(forward(dropout({64}).seed(2).spec(), x).values() != first);
}

TEST_CASE("a dropout's mask follows the order of the output's memory", "[reference]") {
  const Values rows = forward(dropout({5, 8}).spec(), filled({5, 8}, 1));
  const Values columns =
      forward(dropout({8, 5}).output(sd::Layout{5, 8}.transposed()).spec(), filled({8, 5}, 1));
  for (int i = 0; i < 40; ++i) CHECK(columns.at({i % 8, i / 8}) == rows.at({i / 8, i % 8}));
}

TEST_CASE("a dropped NaN becomes zero, and a kept one stays", "[reference]") {
  const auto spec = dropout({32}).spec();
  const Values mask = forward(spec, filled({32}, 1));
  const Values y = forward(spec, filled({32}, std::numeric_limits<double>::quiet_NaN()));
  for (int i = 0; i < 32; ++i) CHECK((mask.at({i}) == 0 ? y.at({i}) == 0 : std::isnan(y.at({i}))));
}

}  // namespace reference_dropout_test
