#include "safednn/ops/convolution.hpp"
#include "safednn/ops/pooling.hpp"
#include "support/catch.hpp"

namespace training_spec_test {

namespace sd = safednn;
using sd::InvalidArgument;
using sd::Layout;
using sd::detail::message;

auto convolution() { return sd::convolution<float>().input({2, 4, 8}).filter({5, 4, 3}); }
auto pooling() { return sd::max_pooling<float>().input({2, 4, 8}).window({2}); }

TEST_CASE("no gradients are planned unless told", "[specs]") {
  CHECK_FALSE(convolution().spec().trains());
  CHECK(convolution().training().spec().trains());
  CHECK(pooling().training().spec().trains());
  CHECK_FALSE(pooling().training().training(false).spec().trains());
}

TEST_CASE("a gradient is laid out as its tensor, gaps included", "[specs]") {
  const Layout x = Layout::strided({2, 4, 8}, {50, 10, 1});
  const Layout w = Layout::channels_last({5, 4, 3});
  const Layout y = Layout::strided({2, 5, 6}, {48, 1, 8});
  const auto spec = convolution().input(x).filter(w).output(y).training().spec();
  CHECK(spec.input_gradient() == x);
  CHECK(spec.filter_gradient() == w);
  CHECK(spec.output_gradient() == y);
}

TEST_CASE("the gradient of a broadcast is filled out", "[specs]") {
  const auto spec = convolution()
                        .input(Layout::channels_last({1, 4, 8}).broadcast_to({2, 4, 8}))
                        .filter(Layout{3}.broadcast_to({5, 4, 3}))
                        .training()
                        .spec();
  CHECK(spec.input_gradient() == Layout::channels_last({2, 4, 8}));
  CHECK(spec.filter_gradient() == Layout{5, 4, 3});
}

TEST_CASE("each gradient takes a layout of its own, and prints only then", "[specs]") {
  const auto training = convolution().training();
  CHECK_THAT(message(training.spec()), EndsWith("output [2,5,6], training"));
  const auto chosen = training.input_gradient(Layout::channels_last({2, 4, 8}))
                          .filter_gradient(Layout::channels_last({5, 4, 3}))
                          .output_gradient(Layout::channels_last({2, 5, 6}));
  CHECK_THAT(message(chosen.spec()),
             EndsWith("output [2,5,6], filter gradient [5,4,3] channels last, training, input "
                      "gradient [2,4,8] channels last, output gradient [2,5,6] channels last"));
}

TEST_CASE("a gradient's layout without training() is refused", "[specs]") {
  CHECK_REFUSED(convolution().filter_gradient({5, 4, 3}).spec(), InvalidArgument,
                "filter_gradient() was given", "Call .training()");
  CHECK_REFUSED(convolution().input_gradient({2, 4, 8}).spec(), InvalidArgument,
                "input_gradient() was given");
  CHECK_REFUSED(pooling().output_gradient({2, 4, 4}).spec(), InvalidArgument,
                "output_gradient() was given");
}

TEST_CASE("a gradient of another shape than its tensor is refused", "[specs]") {
  const auto training = convolution().training();
  CHECK_REFUSED(training.input_gradient({2, 4, 7}).spec(), InvalidArgument,
                "input_gradient was given as [2,4,7]", "makes it [2,4,8]");
  CHECK_REFUSED(training.filter_gradient({4, 5, 3}).spec(), InvalidArgument,
                "filter_gradient was given as [4,5,3]", "makes it [5,4,3]");
  CHECK_REFUSED(training.output_gradient({2, 5, 8}).spec(), InvalidArgument,
                "output_gradient was given as [2,5,8]", "makes it [2,5,6]");
}

TEST_CASE("only the output's gradient may be a broadcast", "[specs]") {
  const auto training = convolution().training();
  const Layout dy = Layout{1}.broadcast_to({2, 5, 6});
  CHECK(training.output_gradient(dy).spec().output_gradient() == dy);
  CHECK_REFUSED(training.input_gradient(Layout{8}.broadcast_to({2, 4, 8})).spec(), InvalidArgument,
                "input_gradient is written");
  CHECK_REFUSED(training.filter_gradient(Layout{3}.broadcast_to({5, 4, 3})).spec(), InvalidArgument,
                "filter_gradient is written");
}

TEST_CASE("an empty batch has empty gradients, but for the filter's", "[specs]") {
  const auto spec = convolution().input({0, 4, 8}).training().spec();
  CHECK(spec.input_gradient() == Layout{0, 4, 8});
  CHECK(spec.output_gradient() == Layout{0, 5, 6});
  CHECK(spec.filter_gradient() == Layout{5, 4, 3});
}

}  // namespace training_spec_test
