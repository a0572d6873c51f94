#include "safednn/ops/pooling/spec.hpp"

#include <algorithm>
#include <type_traits>

#include "safednn/ops/pooling.hpp"
#include "support/catch.hpp"

namespace pooling_spec_test {

namespace sd = safednn;
using sd::InvalidArgument;
using sd::Layout;
using sd::PoolingMode;
using sd::detail::message;

static_assert(!std::is_default_constructible_v<sd::PoolingSpec>);

auto maximum(const Layout& input = {1, 3, 4, 8}, const sd::Integers& window = {2, 2}) {
  return sd::max_pooling<float>().input(input).window(window);
}

auto average() { return sd::average_pooling<float>().input({1, 3, 4, 8}).window({2, 2}); }

TEST_CASE("a pooling's stride is its window unless told", "[specs]") {
  CHECK(maximum({2, 3, 7}, {3}).spec().output() == Layout{2, 3, 2});
  CHECK(maximum({1, 3, 4, 8}, {2, 2}).spec().output() == Layout{1, 3, 2, 4});
  CHECK(maximum({1, 3, 6, 6, 6}, {1, 2, 3}).spec().output() == Layout{1, 3, 6, 3, 2});
  CHECK(maximum({1, 3, 4, 8}, {3, 3}).stride(2).padding(1).spec().output() == Layout{1, 3, 2, 4});
}

TEST_CASE("an average leaves the padding out unless told", "[specs]") {
  CHECK(maximum().spec().mode() == PoolingMode::max);
  CHECK(average().spec().mode() == PoolingMode::average);
  CHECK(average().count_padding().spec().mode() == PoolingMode::average_counting_padding);
  CHECK(average().count_padding().count_padding(false).spec().mode() == PoolingMode::average);
}

TEST_CASE("a pooling without its input or its window names the missing call", "[specs]") {
  CHECK_REFUSED(sd::max_pooling<float>().window({2}).spec(), InvalidArgument, "Call .input(...)");
  CHECK_REFUSED(sd::max_pooling<float>().input({1, 1, 4}).spec(), InvalidArgument,
                "Call .window(...)");
}

TEST_CASE("a window needs one to three positive sizes", "[specs]") {
  CHECK_REFUSED(maximum().window({}).spec(), InvalidArgument, "window [] has 0 axes");
  CHECK_REFUSED(maximum().window({1, 1, 2, 2}).spec(), InvalidArgument,
                "window [1,1,2,2] has 4 axes", "the batch and the channels have none");
  CHECK_REFUSED(maximum().window({2, 0}).spec(), InvalidArgument, "window size 0", "from 1 to");
}

TEST_CASE("a 2-D window on an input of higher rank is refused with the fix", "[specs]") {
  CHECK_REFUSED(maximum({1, 1, 3, 4, 8}).spec(), InvalidArgument,
                "a 2-D window needs an input of rank 4 (N,C,H,W), but input is [1,1,3,4,8]. "
                "Drop the leading 1, or give a 3-D window.");
  CHECK_REFUSED(maximum({2, 1, 3, 4, 8}).spec(), InvalidArgument,
                "Merge the leading axes into the batch, or give a 3-D window.");
  CHECK_REFUSED(maximum({1, 2, 1, 3, 4, 8}).spec(), InvalidArgument,
                "Merge the leading axes into the batch.");
}

TEST_CASE("a 2-D window on an input of lower rank is refused with the fix", "[specs]") {
  CHECK_REFUSED(maximum({3, 4, 8}).spec(), InvalidArgument,
                "input is [3,4,8]. Add a leading 1 for the batch, or give a 1-D window.");
  CHECK_REFUSED(maximum({4, 8}).spec(), InvalidArgument, "input is [4,8]. Add leading 1s.");
}

TEST_CASE("only a pooling's batch may be empty", "[specs]") {
  CHECK(maximum({0, 3, 4, 8}).spec().output() == Layout{0, 3, 2, 4});
  CHECK_REFUSED(maximum({1, 0, 4, 8}).spec(), InvalidArgument,
                "input [1,0,4,8] has extent 0 on axis 1", "Only the batch may be empty");
}

TEST_CASE("a window of padding alone is refused unless the padding counts", "[specs]") {
  CHECK_REFUSED(maximum().padding({2, 0}, 0).spec(), InvalidArgument, "height of input [1,3,4,8]",
                "size 2 and dilation 1 with padding (2,0)", "Use less padding");
  CHECK_REFUSED(average().padding(0, {0, 2}).spec(), InvalidArgument, "width", "padding (0,2)");
  CHECK(average().padding(2).count_padding().spec().output() == Layout{1, 3, 4, 6});
}

bool some_window_misses_the_input(const sd::WindowAxis& axis) {
  for (int position = 0; position < axis.output; ++position) {
    int inside = 0;
    for (int tap = 0; tap < axis.size; ++tap) {
      if (axis.source(position, tap) >= 0 && axis.source(position, tap) < axis.input) ++inside;
    }
    if (inside == 0) return true;
  }
  return false;
}

TEST_CASE("a dilated pooling is refused exactly when a window misses the input", "[specs]") {
  const int length = GENERATE(1, 2, 3);
  const int size = GENERATE(1, 2, 3);
  const int stride = GENERATE(1, 2, 3);
  const int dilation = GENERATE(1, 2, 4, 5);
  const auto line = sd::average_pooling<float>().input({1, 1, length}).window({size});
  const int reach = dilation * (size - 1) + 1;
  for (int before = 0; before <= reach; ++before) {
    for (int after = std::max(reach - length - before, 0); after <= reach; ++after) {
      const auto pooling = line.stride(stride).dilation(dilation).padding(before, after);
      const sd::PoolingSpec counting = pooling.count_padding().spec();
      INFO(counting);
      if (some_window_misses_the_input(counting.window()[0])) {
        CHECK_REFUSED(pooling.spec(), InvalidArgument, "wholly in the padding");
      } else {
        CHECK_NOTHROW(pooling.spec());
      }
    }
  }
}

TEST_CASE("a pooling's output is channels last if its input is, unless told", "[specs]") {
  const auto pooling = maximum(Layout::channels_last({1, 3, 4, 8}));
  CHECK(pooling.spec().output() == Layout::channels_last({1, 3, 2, 4}));
  CHECK(pooling.output({1, 3, 2, 4}).spec().output() == Layout{1, 3, 2, 4});
}

TEST_CASE("a pooling's output of another shape or with overlaps is refused", "[specs]") {
  CHECK_REFUSED(maximum().output({1, 3, 4, 8}).spec(), InvalidArgument,
                "output was given as [1,3,4,8]", "makes it [1,3,2,4]");
  CHECK_REFUSED(maximum().output(Layout::strided({1, 3, 2, 4}, {24, 8, 3, 1})).spec(),
                InvalidArgument, "output is written", "share one address");
}

TEST_CASE("a pooling's alignment must suit its type", "[specs]") {
  const auto doubles = sd::max_pooling<double>().input({1, 1, 2}).window({2});
  CHECK(doubles.alignment(8).spec().alignment() == 8);
  CHECK_REFUSED(doubles.alignment(4).spec(), InvalidArgument, "does not suit double", "least 8");
}

TEST_CASE("a pooling's error has its name first and the caller's line last", "[specs]") {
  const auto ending = [](int line) { return EndsWith(message("(spec_test.cpp:", line, ')')); };
  CHECK_THROWS_WITH(maximum().stride(0).spec(), StartsWith("max_pooling: ") && ending(__LINE__));
  CHECK_THROWS_WITH(average().stride(0).spec(), StartsWith("average_pooling: "));
}

TEST_CASE("a pooling's setters change a copy", "[specs]") {
  auto original = average();
  CHECK(message(original.window({3, 3}).stride(2).padding(1).ceil_mode().count_padding().spec()) ==
        "average_pooling<float>: input [1,3,4,8], window [3,3], output [1,3,3,5], stride [2,2], "
        "padding [1,1], padding counted");
  CHECK(message(original.spec()) ==
        "average_pooling<float>: input [1,3,4,8], window [2,2], output [1,3,2,4], stride [2,2]");
}

TEST_CASE("global pooling leaves one pixel, and keeps the rank", "[specs]") {
  const auto global = sd::max_pooling<float>().global();
  CHECK(global.input({2, 3, 7}).spec().output() == Layout{2, 3, 1});
  CHECK(global.input({2, 3, 7, 5}).spec().output() == Layout{2, 3, 1, 1});
  CHECK(global.input({2, 3, 7, 5, 4}).spec().output() == Layout{2, 3, 1, 1, 1});
  CHECK(global.input({0, 3, 7, 5}).spec().output() == Layout{0, 3, 1, 1});
}

TEST_CASE("a pooling is global exactly when its one window is the input", "[specs]") {
  CHECK(sd::average_pooling<float>().input({1, 3, 4, 8}).global().spec().is_global());
  CHECK(maximum({1, 3, 4, 8}, {4, 8}).spec().is_global());
  CHECK_FALSE(maximum().global().global(false).spec().is_global());
  CHECK_FALSE(maximum({1, 3, 4, 8}, {4, 7}).spec().is_global());
  CHECK_FALSE(maximum({1, 1, 4}, {4}).padding(1, 0).spec().is_global());
  CHECK_FALSE(maximum({1, 1, 3}, {2}).dilation(2).spec().is_global());
}

TEST_CASE("global pooling refuses a window's settings", "[specs]") {
  const auto global = sd::max_pooling<float>().input({1, 3, 4, 8}).global();
  for (const auto& wrong : {global.window({4, 8}), global.stride(2), global.dilation(2),
                            global.padding(0, 1), global.padding(sd::Padding::same_upper)}) {
    CHECK_REFUSED(wrong.spec(), InvalidArgument, "global() makes the whole image one window",
                  "Leave out window(), stride(), dilation() and padding()");
  }
}

TEST_CASE("global pooling needs an image with pixels", "[specs]") {
  const auto global = sd::max_pooling<float>().global();
  CHECK_REFUSED(global.input({4, 8}).spec(), InvalidArgument, "input [4,8] has rank 2");
  CHECK_REFUSED(global.input({1, 1, 1, 1, 4, 8}).spec(), InvalidArgument, "has rank 6");
  CHECK_REFUSED(global.input({1, 3, 0, 8}).spec(), InvalidArgument, "extent 0 on axis 2");
}

}  // namespace pooling_spec_test
