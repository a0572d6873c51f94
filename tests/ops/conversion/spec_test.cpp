#include "safednn/ops/conversion/spec.hpp"

#include <cstdint>

#include "safednn/ops/conversion.hpp"
#include "support/catch.hpp"

namespace conversion_spec_test {

namespace sd = safednn;
using sd::InvalidArgument;
using sd::Layout;
using sd::Shape;
using sd::detail::message;

Layout output_for(const Layout& input) {
  return sd::conversion<float>().input(input).spec().output();
}

TEST_CASE("a conversion keeps the element type unless given a second", "[specs]") {
  CHECK(sd::conversion<double>().input({2}).spec().output_type() == sd::DataType::float64);
  const auto spec = sd::conversion<std::uint8_t, sd::half>().input({2}).spec();
  CHECK(spec.input_type() == sd::DataType::uint8);
  CHECK(spec.output_type() == sd::DataType::float16);
}

TEST_CASE("a conversion without its input names the missing call", "[specs]") {
  CHECK_REFUSED(sd::conversion<float>().spec(), InvalidArgument, "conversion: no input",
                "Call .input(...)");
}

TEST_CASE("a conversion's output keeps the order of the axes, with no gap or broadcast",
          "[specs]") {
  CHECK(output_for(Layout::strided({2, 3, 4}, {40, 1, 8})) == Layout::channels_last({2, 3, 4}));
  CHECK(output_for(Layout{4}.broadcast_to({2, 3, 4})) == Layout{2, 3, 4});
}

TEST_CASE("a conversion takes a scalar, an empty tensor and rank 8", "[specs]") {
  for (const Shape& shape : {Shape(), Shape{3, 0}, Shape{2, 1, 2, 1, 2, 1, 2, 3}}) {
    CHECK(output_for(shape) == Layout(shape));
  }
}

TEST_CASE("a conversion's output takes any strides, but no other shape or overlap", "[specs]") {
  const auto conversion = sd::conversion<float>().input({2, 3});
  const Layout gapped = Layout::strided({2, 3}, {1, 4});
  CHECK(conversion.output(gapped).spec().output() == gapped);
  CHECK_REFUSED(conversion.output({3, 2}).spec(), InvalidArgument, "output was given as [3,2]",
                "makes it [2,3]");
  CHECK_REFUSED(conversion.output(Layout::strided({2, 3}, {2, 1})).spec(), InvalidArgument,
                "output is written");
}

TEST_CASE("a conversion's alignment must suit the smaller of its types", "[specs]") {
  const auto narrowing = sd::conversion<double, sd::half>().input({2});
  const auto widening = sd::conversion<sd::half, double>().input({2});
  CHECK(narrowing.spec().alignment() == 16);
  CHECK(narrowing.alignment(2).spec().alignment() == 2);
  CHECK(widening.alignment(2).spec().alignment() == 2);
  CHECK_REFUSED(narrowing.alignment(1).spec(), InvalidArgument, "does not suit half");
  CHECK_REFUSED(widening.alignment(1).spec(), InvalidArgument, "does not suit half");
}

TEST_CASE("a conversion prints its types and layouts", "[specs]") {
  const auto conversion = sd::conversion<float, sd::half>().input({2, 3, 4});
  CHECK(message(conversion.output(Layout::channels_last({2, 3, 4})).spec()) ==
        "conversion<float, half>: input [2,3,4], output [2,3,4] channels last");
}

}  // namespace conversion_spec_test
