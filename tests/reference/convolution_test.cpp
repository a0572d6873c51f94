#include "safednn/reference/convolution.hpp"

#include <vector>

#include "reference/cases.hpp"
#include "safednn/ops/convolution.hpp"
#include "support/catch.hpp"

namespace reference_cases::convolution_test {

using sd::reference::backward_data;
using sd::reference::backward_filter;
using sd::reference::forward;

sd::ConvolutionSpec spec_of(const Case& problem) {
  return with_window_settings(sd::convolution<double>(), problem)
      .filter(problem["w"].shape())
      .groups(problem.has("groups") ? problem.integers("groups")[0] : 1)
      .flip_filter(problem.has("flip_filter"))
      .spec();
}

TEST_CASE("the reference convolution and its gradients equal PyTorch's", "[reference]") {
  for (const Case& problem : load_cases("convolution")) {
    INFO(problem.name);
    const auto spec = spec_of(problem);
    check_close("y", forward(spec, problem["x"], problem["w"]), problem["y"]);
    check_close("dx", backward_data(spec, problem["dy"], problem["w"]), problem["dx"]);
    check_close("dw", backward_filter(spec, problem["x"], problem["dy"]), problem["dw"]);
  }
}

TEST_CASE("the reference convolution's gradients equal finite differences", "[reference]") {
  for (const Case& problem : load_cases("convolution")) {
    INFO(problem.name);
    const auto spec = spec_of(problem);
    const Values& x = problem["x"];
    const Values& w = problem["w"];
    const Values& dy = problem["dy"];
    const auto of_x = [&](const Values& moved) { return forward(spec, moved, w); };
    const auto of_w = [&](const Values& moved) { return forward(spec, x, moved); };
    check_close("dx", backward_data(spec, dy, w), numeric_gradient(of_x, x, dy));
    check_close("dw", backward_filter(spec, x, dy), numeric_gradient(of_w, w, dy));
  }
}

TEST_CASE("the reference convolution reads row-major values whatever the layouts", "[reference]") {
  const sd::Layout layout = sd::Layout::channels_last({1, 2, 2});
  const auto spec = sd::convolution<double>().input(layout).filter({2, 2, 1}).spec();
  const Values x({1, 2, 2}, {1, 2, 3, 4});
  const Values w({2, 2, 1}, {1, 0, 10, 100});
  CHECK(forward(spec, x, w).values() == std::vector<double>{1, 2, 310, 420});
}

TEST_CASE("the reference convolution sums in double and rounds once", "[reference]") {
  const auto spec = sd::convolution<float>().input({1, 1, 3}).filter({1, 1, 3}).spec();
  const sd::HostTensor<float> ones({1, 1, 3}, {1, 1, 1});
  const sd::HostTensor<float> cancelling({1, 1, 3}, {1e10F, 1, -1e10F});
  CHECK(forward(spec, cancelling, ones).values() == std::vector<float>{1});

  // Past 2048, half holds only even numbers: adding one at a time would never get further.
  const sd::HostTensor<float> large({1, 1, 3}, {2048, 1, 1});
  const auto y = forward(spec, large.as<sd::half>(), ones.as<sd::half>());
  CHECK(y.as<float>().values() == std::vector<float>{2050});
}

TEST_CASE("the reference convolution refuses an operand of another shape", "[reference]") {
  using sd::InvalidArgument;
  const auto spec = sd::convolution<double>().input({1, 2, 5}).filter({4, 2, 3}).spec();
  const Values x(spec.input().shape());
  const Values w(spec.filter().shape());
  const Values dy(spec.output().shape());
  const Values wrong(sd::Shape{1, 5, 2});
  CHECK_REFUSED(forward(spec, wrong, w), InvalidArgument, "input is [1,5,2]", "has [1,2,5]");
  CHECK_REFUSED(forward(spec, x, wrong), InvalidArgument, "filter is [1,5,2]", "has [4,2,3]");
  CHECK_REFUSED(backward_data(spec, wrong, w), InvalidArgument, "output gradient", "has [1,4,3]");
  CHECK_REFUSED(backward_data(spec, dy, wrong), InvalidArgument, "filter is [1,5,2]");
  CHECK_REFUSED(backward_filter(spec, wrong, dy), InvalidArgument, "input is [1,5,2]");
  CHECK_REFUSED(backward_filter(spec, x, wrong), InvalidArgument, "output gradient is [1,5,2]");
}

}  // namespace reference_cases::convolution_test
