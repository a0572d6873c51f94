#include <cstdint>

#include "safednn/ops/convolution.hpp"
#include "support/catch.hpp"

namespace transposed_spec_test {

namespace sd = safednn;
using sd::Integers;
using sd::InvalidArgument;
using sd::Layout;
using sd::Padding;
using sd::detail::message;

auto transposed(const Layout& input = {2, 4, 5, 6}, const Layout& filter = {4, 3, 3, 2}) {
  return sd::transposed_convolution<float>().input(input).filter(filter);
}

auto line(std::int64_t length, int size) { return transposed({1, 1, length}, {1, 1, size}); }

/// What is cropped before, the output's length, and what is cropped after.
Integers placement_of(const sd::ConvolutionBuilder<float, true>& builder) {
  const sd::ConvolutionSpec spec = builder.spec();
  return {spec.window()[0].before, spec.output().shape()[2], spec.window()[0].after};
}

TEST_CASE("a transposed convolution spreads its input in one to three dimensions", "[specs]") {
  CHECK(transposed({2, 4, 5}, {4, 3, 3}).spec().output() == Layout{2, 3, 7});
  CHECK(transposed().stride({2, 3}).spec().output() == Layout{2, 3, 11, 17});
  CHECK(transposed().dilation(3).spec().output() == Layout{2, 3, 11, 9});
  CHECK(transposed({2, 4, 5, 6, 1}, {4, 3, 3, 2, 4}).spec().output() == Layout{2, 3, 7, 7, 4});
}

TEST_CASE("a transposed convolution's padding crops", "[specs]") {
  CHECK(transposed().padding({2, 1}).spec().output() == Layout{2, 3, 3, 5});
  CHECK(placement_of(line(5, 3).padding(4, 2)) == Integers{4, 1, 2});
}

TEST_CASE("padding that crops the whole output is refused, naming the axis", "[specs]") {
  CHECK_REFUSED(transposed({1, 26, 26, 26}, {26, 1, 25, 25}).padding({25, 3}).spec(),
                InvalidArgument, "transposed_convolution: the output's height would be 0",
                "padding [25,3]", "Use less padding");
}

TEST_CASE("a transposed filter has the input's channels first, then a group's outputs", "[specs]") {
  CHECK(transposed().groups(2).spec().output() == Layout{2, 6, 7, 7});
  CHECK(transposed().groups(4).bias().spec().bias() == Layout{12});
  CHECK_REFUSED(transposed({2, 4, 5}, {3, 4, 3}).spec(), InvalidArgument, "has 4 channels",
                "filter [3,4,3] takes 3", "input channels first");
  CHECK_REFUSED(transposed().groups(3).spec(), InvalidArgument, "do not split into 3 groups");
  CHECK_REFUSED(transposed().filter({3, 3}).spec(), InvalidArgument, "a filter is (C,K/groups)");
}

TEST_CASE("output padding gives back each length that a stride maps to one", "[specs]") {
  for (const int length : {7, 8, 9}) {
    const auto there = sd::convolution<float>().input({1, 1, length}).filter({1, 1, 3});
    REQUIRE(there.stride(3).padding(1).spec().output() == Layout{1, 1, 3});
    CHECK(line(3, 3).stride(3).padding(1).output_padding(length - 7).spec().output() ==
          Layout{1, 1, length});
  }
}

TEST_CASE("output padding must be under the stride or the dilation of its axis", "[specs]") {
  CHECK(transposed().stride({2, 1}).dilation({1, 3}).output_padding({1, 2}).spec().output() ==
        Layout{2, 3, 12, 11});
  CHECK_REFUSED(transposed().stride({3, 2}).output_padding(2).spec(), InvalidArgument,
                "output_padding 2 along the width", "stride 2", "dilation 1");
  CHECK_REFUSED(transposed().output_padding(-1).spec(), InvalidArgument, "output_padding -1",
                "from 0 to");
  CHECK_REFUSED(transposed().output_padding({0}).spec(), InvalidArgument,
                "output_padding [0] has 1 value(s)");
}

TEST_CASE("same padding makes a transposed output the stride times the input", "[specs]") {
  CHECK(placement_of(line(5, 3).padding(Padding::same_upper)) == Integers{1, 5, 1});
  CHECK(placement_of(line(5, 3).stride(2).padding(Padding::same_upper)) == Integers{0, 10, 1});
  CHECK(placement_of(line(5, 3).stride(2).padding(Padding::same_lower)) == Integers{1, 10, 0});
  CHECK(placement_of(line(5, 3).stride(2).output_padding(1).padding(Padding::same_upper)) ==
        Integers{1, 10, 0});
}

TEST_CASE("same padding lengthens the end where the filter is under the stride", "[specs]") {
  CHECK(placement_of(line(5, 1).stride(3).padding(Padding::same_upper)) == Integers{0, 15, -2});
  CHECK(placement_of(line(5, 1).stride(3).padding(Padding::same_lower)) == Integers{0, 15, -2});
}

TEST_CASE("a transposed output that overflows 64 bits is refused", "[specs]") {
  CHECK_REFUSED(line(std::int64_t{1} << 40, 1).stride(1 << 30).spec(), InvalidArgument,
                "length overflows with stride 1073741824");
}

TEST_CASE("only a transposed convolution's batch may be empty", "[specs]") {
  CHECK(transposed({0, 4, 5, 6}).spec().output() == Layout{0, 3, 7, 7});
  CHECK_REFUSED(transposed({2, 4, 0, 6}).spec(), InvalidArgument, "extent 0 on axis 2");
}

TEST_CASE("a transposed convolution prints its name, and keeps channels last", "[specs]") {
  CHECK(message(transposed(Layout::channels_last({2, 4, 5, 6})).stride(2).spec()) ==
        "transposed_convolution<float>: input [2,4,5,6] channels last, filter [4,3,3,2], "
        "output [2,3,11,12] channels last, stride [2,2]");
}

TEST_CASE("a transposed convolution has no descriptor", "[specs]") {
  CHECK_REFUSED(transposed().descriptor(), sd::Unsupported, "never transposed", "Use build()");
}

}  // namespace transposed_spec_test
