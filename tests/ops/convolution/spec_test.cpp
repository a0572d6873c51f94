#include "safednn/ops/convolution/spec.hpp"

#include <type_traits>

#include "safednn/ops/convolution.hpp"
#include "support/catch.hpp"

namespace convolution_spec_test {

namespace sd = safednn;
using sd::InvalidArgument;
using sd::Layout;
using sd::Shape;
using sd::detail::message;

static_assert(!std::is_default_constructible_v<sd::ConvolutionSpec>);

auto convolution(const Layout& input = {2, 4, 8, 8}, const Layout& filter = {6, 4, 3, 3}) {
  return sd::convolution<float>().input(input).filter(filter);
}

TEST_CASE("a convolution's output is (N,K,spatial...) in one to three dimensions", "[specs]") {
  CHECK(convolution({2, 4, 8}, {6, 4, 3}).spec().output() == Layout{2, 6, 6});
  CHECK(convolution({2, 4, 8, 9}, {6, 4, 3, 2}).spec().output() == Layout{2, 6, 6, 8});
  CHECK(convolution({2, 4, 8, 9, 5}, {6, 4, 3, 2, 1}).spec().output() == Layout{2, 6, 6, 8, 5});
}

TEST_CASE("a convolution without its input or its filter names the missing call", "[specs]") {
  CHECK_REFUSED(sd::convolution<float>().filter({1, 1, 1}).spec(), InvalidArgument, "no input",
                "Call .input(...)");
  CHECK_REFUSED(sd::convolution<float>().input({1, 1, 1}).spec(), InvalidArgument, "no filter",
                "Call .filter(...)");
}

TEST_CASE("a convolution's input of rank 2 or 6 is refused", "[specs]") {
  CHECK_REFUSED(convolution({8, 8}, {3, 3}).spec(), InvalidArgument, "input [8,8] has rank 2",
                "Add leading 1s");
  CHECK_REFUSED(convolution({1, 1, 1, 1, 8, 8}, {1, 1, 1, 1, 3, 3}).spec(), InvalidArgument,
                "input [1,1,1,1,8,8] has rank 6", "Merge the leading axes");
}

TEST_CASE("a filter of another rank than the input is refused", "[specs]") {
  CHECK_REFUSED(convolution({4, 8, 8}, {6, 4, 3, 3}).spec(), InvalidArgument,
                "input [4,8,8] has rank 3", "filter [6,4,3,3] has rank 4", "a batch axis of 1");
  CHECK_REFUSED(convolution({2, 4, 8, 8}, {3, 3}).spec(), InvalidArgument, "rank 4 (N,C,H,W)",
                "filter [3,3] has rank 2", "a filter is (K,C/groups)");
}

TEST_CASE("only a convolution's batch may be empty", "[specs]") {
  CHECK(convolution({0, 5, 6, 8}, {3, 5, 5, 6}).spec().output().shape() == Shape{0, 3, 2, 3});
  CHECK_REFUSED(convolution({2, 0, 8}, {6, 0, 3}).spec(), InvalidArgument,
                "input [2,0,8] has extent 0 on axis 1", "Only the batch may be empty");
  CHECK_REFUSED(convolution({2, 4, 0}, {6, 4, 3}).padding(2).spec(), InvalidArgument,
                "input [2,4,0] has extent 0 on axis 2");
  CHECK_REFUSED(convolution({2, 4, 8}, {0, 4, 3}).spec(), InvalidArgument,
                "filter [0,4,3] has extent 0 on axis 0");
  CHECK_REFUSED(convolution({2, 4, 8}, {6, 0, 3}).spec(), InvalidArgument,
                "filter [6,0,3] has extent 0 on axis 1");
}

TEST_CASE("groups must be positive and divide the filters", "[specs]") {
  CHECK(convolution({2, 4, 8}, {6, 2, 3}).groups(2).spec().groups() == 2);
  CHECK_REFUSED(convolution().groups(0).spec(), InvalidArgument, "groups(0)", "Use 1");
  CHECK_REFUSED(convolution({2, 4, 8}, {6, 1, 3}).groups(4).spec(), InvalidArgument,
                "filter [6,1,3] has 6 filters", "4 groups", "a multiple of groups()");
}

TEST_CASE("mismatched channels are refused, with the groups that would fit if any", "[specs]") {
  CHECK_REFUSED(convolution({2, 4, 8}, {6, 2, 3}).spec(), InvalidArgument,
                "input [2,4,8] has 4 channels", "filter [6,2,3] in 1 group(s) takes 2",
                "Call .groups(2)");
  CHECK_REFUSED(convolution({2, 4, 9}, {6, 4, 3}).groups(2).spec(), InvalidArgument,
                "takes 8. Call .groups(1)", "its group: [6,2,3]");
  CHECK_REFUSED(convolution({2, 4, 8}, {6, 1, 3}).spec(), InvalidArgument, "takes 1. Make the");
  CHECK_REFUSED(convolution({2, 4, 8}, {6, 3, 3}).spec(), InvalidArgument, "takes 3. Make the");
  CHECK_REFUSED(convolution({2, 4, 8}, {6, 5, 3}).spec(), InvalidArgument, "takes 5. Make the");
}

TEST_CASE("a shape that looks like (N,H,W,C) is refused with the way to say so", "[specs]") {
  CHECK_REFUSED(convolution({2, 32, 32, 3}, {6, 3, 3, 3}).spec(), InvalidArgument,
                "has 32 channels", "takes 3. If the input has its channels last",
                "Layout::channels_last()");
  CHECK_REFUSED(convolution({2, 6, 6, 3}, {6, 3, 3, 3}).spec(), InvalidArgument,
                "Layout::channels_last()");
}

TEST_CASE("a depthwise filter is advised groups, even on an input of width 1", "[specs]") {
  CHECK_REFUSED(convolution({2, 4, 8, 1}, {4, 1, 3, 1}).spec(), InvalidArgument, "Call .groups(4)");
}

TEST_CASE("a convolution's output is channels last if its input is", "[specs]") {
  const Layout filter = Layout::channels_last({6, 4, 3, 3});
  const Layout last = Layout::channels_last({2, 6, 6, 6});
  CHECK(convolution(Layout::channels_last({2, 4, 8, 8})).spec().output() == last);
  CHECK(convolution(Layout::strided({2, 4, 8, 8}, {640, 1, 80, 10})).spec().output() == last);
  CHECK(convolution({2, 4, 8, 8}, filter).spec().output() == Layout{2, 6, 6, 6});
}

TEST_CASE("where the input has no telling layout, the output follows the filter", "[specs]") {
  const Shape filter{6, 4, 3, 3};
  const Shape output{2, 6, 3, 3};
  const auto pixel = convolution({2, 4, 1, 1}).padding(2);
  CHECK(pixel.filter(Layout::channels_last(filter)).spec().output() ==
        Layout::channels_last(output));
  CHECK(pixel.filter(filter).spec().output() == Layout(output));
}

TEST_CASE("a convolution's output takes any strides, but no other shape", "[specs]") {
  const Layout gapped = Layout::strided({2, 6, 6, 6}, {400, 64, 8, 1});
  CHECK(convolution().output(gapped).spec().output() == gapped);
  CHECK_REFUSED(convolution().output({2, 6, 8, 8}).spec(), InvalidArgument,
                "output was given as [2,6,8,8]", "makes it [2,6,6,6]", "leave .output() out");
}

TEST_CASE("a convolution's input may be a broadcast, but not its output", "[specs]") {
  const Layout input = Layout{1, 4, 8, 8}.broadcast_to({2, 4, 8, 8});
  CHECK(convolution(input).spec().input() == input);
  CHECK_REFUSED(convolution().output(Layout{1, 6, 6, 6}.broadcast_to({2, 6, 6, 6})).spec(),
                InvalidArgument, "output is written", "[0,36,6,1]", "such as [216,36,6,1]");
}

TEST_CASE("an output may pass 2^31 elements, but not overflow 64 bits", "[specs]") {
  const auto large = convolution({1024, 3, 224, 224}, {64, 3, 3, 3}).padding(1);
  CHECK(large.spec().output().element_count() == 3'288'334'336);
  CHECK_REFUSED(large.padding(2'000'000'000).spec(), InvalidArgument, "too many elements");
}

TEST_CASE("alignment is 16 unless told, and a power of two that suits the type", "[specs]") {
  CHECK(convolution().spec().alignment() == 16);
  CHECK(convolution().alignment(4).spec().alignment() == 4);
  for (const int bytes : {-4, 0, 2, 12}) {
    CHECK_REFUSED(convolution().alignment(bytes).spec(), InvalidArgument,
                  message("alignment(", bytes, ") does not suit float"),
                  "a power of two of at least 4");
  }
  const auto halves = sd::convolution<sd::half>().input({1, 1, 1}).filter({1, 1, 1});
  CHECK(halves.alignment(2).spec().alignment() == 2);
}

TEST_CASE("an alignment over 16 counts as 16, but must still be a power of two", "[specs]") {
  CHECK(convolution().alignment(256).spec().alignment() == 16);
  CHECK_REFUSED(convolution().alignment(48).spec(), InvalidArgument, "alignment(48)");
}

TEST_CASE("a convolution's error has its name first and the caller's line last", "[specs]") {
  const auto wrong = convolution().groups(0);
  const auto ending = [](int line) { return EndsWith(message("(spec_test.cpp:", line, ')')); };
  CHECK_THROWS_WITH(wrong.spec(), StartsWith("convolution: groups(0)") && ending(__LINE__));
}

TEST_CASE("a convolution's setters change a copy, in any order", "[specs]") {
  auto original = convolution();
  const auto changed = original.stride(2).padding(1).flip_filter().groups(2).filter({6, 2, 3, 3});
  const auto reordered = original.filter({6, 2, 3, 3}).groups(2).flip_filter().padding(1).stride(2);
  CHECK(message(changed.spec()) == message(reordered.spec()));
  CHECK(message(changed.spec()) != message(original.spec()));
  CHECK(message(original.spec()) == message(convolution().spec()));
}

TEST_CASE("a convolution prints its layouts and only its unusual settings", "[specs]") {
  CHECK(message(convolution().spec()) ==
        "convolution<float>: input [2,4,8,8], filter [6,4,3,3], output [2,6,6,6]");
  const auto unusual = sd::convolution<sd::half>()
                           .input(Layout::channels_last({2, 4, 8}))
                           .filter({6, 2, 3})
                           .stride(2)
                           .dilation(3)
                           .padding(1, 0)
                           .groups(2)
                           .flip_filter();
  CHECK(
      message(unusual.spec()) ==
      "convolution<half>: input [2,4,8] channels last, filter [6,2,3], output [2,6,2] channels "
      "last, stride [2], dilation [3], padding [1] before and [0] after, 2 groups, filter flipped");
}

}  // namespace convolution_spec_test
