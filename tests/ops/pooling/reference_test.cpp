#include "safednn/ops/pooling/reference.hpp"

#include <cmath>
#include <limits>
#include <vector>

#include "reference/cases.hpp"
#include "safednn/ops/pooling.hpp"
#include "support/catch.hpp"

namespace reference_cases::pooling_test {

using sd::reference::backward;
using sd::reference::forward;

sd::PoolingSpec spec_of(const Case& problem) {
  const auto finish = [&](const auto& builder) {
    if (problem.has("global")) return builder.input(problem["x"].shape()).global().spec();
    return with_window_settings(builder, problem)
        .window(problem.integers("window"))
        .ceil_mode(problem.has("ceil_mode"))
        .spec();
  };
  if (problem.settings.at("mode") == "max") return finish(sd::max_pooling<double>());
  return finish(sd::average_pooling<double>().count_padding(problem.has("count_padding")));
}

TEST_CASE("the reference pooling and its gradient equal PyTorch's", "[reference]") {
  for (const Case& problem : load_cases("pooling")) {
    INFO(problem.name);
    const auto spec = spec_of(problem);
    check_close("y", forward(spec, problem["x"]), problem["y"]);
    check_close("dx", backward(spec, problem["x"], problem["dy"]), problem["dx"]);
  }
}

TEST_CASE("the reference pooling's gradient equals finite differences", "[reference]") {
  for (const Case& problem : load_cases("pooling")) {
    if (problem.has("ties")) continue;  // A maximum has no derivative there.
    INFO(problem.name);
    const auto spec = spec_of(problem);
    const auto of_x = [&](const Values& moved) { return forward(spec, moved); };
    check_close("dx", backward(spec, problem["x"], problem["dy"]),
                numeric_gradient(of_x, problem["x"], problem["dy"]));
  }
}

TEST_CASE("a NaN wins its window, and the last one takes the gradient", "[reference]") {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  const auto spec = sd::max_pooling<double>().input({1, 1, 8}).window({4}).spec();
  const Values x({1, 1, 8}, {nan, 9, nan, 9, 1, 2, 4, 3});
  const Values y = forward(spec, x);
  CHECK(std::isnan(y.at({0, 0, 0})));
  CHECK(y.at({0, 0, 1}) == 4);
  CHECK(backward(spec, x, Values({1, 1, 2}, {5, 7})).values() ==
        std::vector<double>{0, 0, 5, 0, 0, 0, 7, 0});
}

TEST_CASE("padding never wins a maximum, even against minus infinity", "[reference]") {
  constexpr double lowest = -std::numeric_limits<double>::infinity();
  const auto spec = sd::max_pooling<double>().input({1, 1, 2}).window({2}).padding(1).spec();
  const Values x({1, 1, 2}, {lowest, -3});
  CHECK(forward(spec, x).values() == std::vector<double>{lowest, -3});
  CHECK(backward(spec, x, Values({1, 1, 2}, {5, 7})).values() == std::vector<double>{5, 7});
}

TEST_CASE("a window of counted padding alone averages to zero", "[reference]") {
  const auto spec =
      sd::average_pooling<double>().input({1, 1, 2}).window({2}).padding(2).count_padding().spec();
  CHECK(forward(spec, Values({1, 1, 2}, {2, 4})).values() == std::vector<double>{0, 3, 0});
}

TEST_CASE("the reference pooling refuses an operand of another shape", "[reference]") {
  const auto spec = sd::max_pooling<double>().input({1, 1, 4}).window({2}).spec();
  const Values x(spec.input().shape());
  const Values dy(spec.output().shape());
  CHECK_REFUSED(forward(spec, dy), sd::InvalidArgument, "input is [1,1,2]", "has [1,1,4]");
  CHECK_REFUSED(backward(spec, dy, dy), sd::InvalidArgument, "input is [1,1,2]");
  CHECK_REFUSED(backward(spec, x, x), sd::InvalidArgument, "output gradient is [1,1,4]");
}

}  // namespace reference_cases::pooling_test
