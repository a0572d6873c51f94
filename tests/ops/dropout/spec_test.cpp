#include "safednn/ops/dropout.hpp"

#include <limits>

#include "support/catch.hpp"

namespace dropout_spec_test {

namespace sd = safednn;
using sd::InvalidArgument;
using sd::Layout;

auto dropout() { return sd::dropout<float>().input({2, 3}).probability(0.25).seed(7); }

TEST_CASE("a dropout needs an input, a probability and, unless that is 0, a seed", "[specs]") {
  const auto unseeded = sd::dropout<float>().input({2, 3});
  CHECK_REFUSED(sd::dropout<float>().probability(0).spec(), InvalidArgument, "dropout", "no input");
  CHECK_REFUSED(unseeded.spec(), InvalidArgument, "no probability");
  CHECK_REFUSED(unseeded.probability(0.5).spec(), InvalidArgument, ".seed(n)", ".generator(g)");
  CHECK_FALSE(unseeded.probability(0).spec().seed().has_value());
  CHECK(dropout().seed(0).spec().seed().value() == 0);
}

TEST_CASE("a dropout's probability is from 0 up to but not including 1", "[specs]") {
  CHECK(dropout().probability(0.999).spec().probability() == 0.999);
  for (const double wrong : {-0.1, 1.0, 50.0, std::numeric_limits<double>::quiet_NaN()}) {
    CAPTURE(wrong);
    CHECK_REFUSED(dropout().probability(wrong).spec(), InvalidArgument, "out of range");
  }
}

TEST_CASE("a dropout's output is its input without gaps, and its gradients follow", "[specs]") {
  const Layout gaps = Layout::strided({2, 3}, {1, 10});
  const auto spec = dropout().input(gaps).spec();
  CHECK(spec.output() == Layout::strided({2, 3}, {1, 2}));
  CHECK(spec.output_gradient() == spec.output());
  CHECK(spec.input_gradient() == gaps);
  CHECK(dropout().output(gaps).spec().output_gradient() == gaps);
}

TEST_CASE("a dropout may read a broadcast, but writes none", "[specs]") {
  const Layout rows = Layout{3}.broadcast_to({2, 3});
  const auto spec = dropout().input(rows).output_gradient(rows).spec();
  CHECK(spec.output() == Layout{2, 3});
  CHECK(spec.input_gradient() == Layout{2, 3});
  CHECK(spec.output_gradient() == rows);
  CHECK_REFUSED(dropout().output(rows).spec(), InvalidArgument, "output", "[0,1]");
}

TEST_CASE("a dropout refuses another shape of output, and an odd alignment", "[specs]") {
  CHECK_REFUSED(dropout().output({3, 2}).spec(), InvalidArgument, "makes it [2,3]");
  CHECK_REFUSED(dropout().output_gradient({6}).spec(), InvalidArgument, "output_gradient", "[6]");
  CHECK_REFUSED(dropout().alignment(12).spec(), InvalidArgument, "power of two");
}

TEST_CASE("a dropout prints its layouts and its probability", "[specs]") {
  CHECK(sd::detail::message(dropout().spec()) ==
        "dropout<float>: input [2,3], output [2,3], probability 0.25");
}

}  // namespace dropout_spec_test
