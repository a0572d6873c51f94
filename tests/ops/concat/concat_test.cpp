#include <safednn/detail/planner/call_definition.hpp>

#include "support/kernels.hpp"
#include "support/operands.hpp"

namespace concat_test {

using Floats = sd::HostTensor<float>;

TEST_CASE("the reference joins and cuts as NumPy does") {
  const Floats a({2, 1, 2}, {0, 1, 2, 3}), b({2, 2, 2}, {4, 5, 6, 7, 8, 9, 10, 11});
  const sd::ConcatSpec spec = sd::concat<float>().inputs({a.shape(), b.shape()}).axis(-2).spec();
  const Floats y = sd::reference::forward(spec, {a, b});
  test::check_equal(y, Floats({2, 3, 2}, {0, 1, 4, 5, 6, 7, 2, 3, 8, 9, 10, 11}));
  test::check_equal(sd::reference::backward(spec, y).at(1), b);

  const sd::SplitSpec split = sd::split<float>().input(y.shape()).axis(1).sizes({1, 2}).spec();
  test::check_equal(sd::reference::forward(split, y).at(0), a);
  test::check_equal(sd::reference::backward(split, {a, b}), y);
}

TEST_CASE("a concatenation keeps its inputs' channels last") {
  const auto builder = sd::concat<sd::half>().axis(1);
  CHECK(builder.inputs({test::nhwc({2, 1, 4, 4}), test::nhwc({2, 7, 4, 4})}).spec().output() ==
        test::nhwc({2, 8, 4, 4}));
  const sd::Layout frame = test::nhwc({2, 8, 1, 4, 4});
  CHECK(builder.inputs({frame, frame}).axis(2).spec().output() == test::nhwc({2, 8, 2, 4, 4}));
}

TEST_CASE("the mistakes of a concatenation or a split are refused") {
  const auto concat = sd::concat<float>().inputs({{2, 3}, {4, 3}});
  CHECK_REFUSED(concat.spec(), sd::InvalidArgument, "no axis");
  CHECK_REFUSED(concat.axis(1).spec(), sd::InvalidArgument, "input 1 is [4,3]", "only on axis 1");
  CHECK_REFUSED(concat.axis(2).spec(), sd::InvalidArgument, "no axis 2");
  CHECK_REFUSED(concat.inputs({}).axis(0).spec(), sd::InvalidArgument, "no inputs");
  CHECK_REFUSED(sd::concat<int>().inputs({sd::Shape{2}}).axis(0).training().spec(),
                sd::InvalidArgument, "int32_t", "Leave out training()");
  sd::Graph g;
  const sd::Symbol x = g.input<float>({2, 3});
  CHECK_REFUSED(g.apply(concat.axis(0), {x, x}), sd::InvalidArgument, "was told [4,3]");
  CHECK_REFUSED(g.apply(concat.axis(0), {x, x, x}), sd::InvalidArgument, "takes 2");

  const auto split = sd::split<float>().input({2, 7}).axis(1);
  CHECK_REFUSED(split.spec(), sd::InvalidArgument, ".parts(count)");
  CHECK_REFUSED(split.parts(2).spec(), sd::InvalidArgument, "does not divide", "sizes()");
  CHECK_REFUSED(split.sizes({3, 3}).spec(), sd::InvalidArgument, "[3,3]", "has 7");
  CHECK_REFUSED(split.sizes({8, -1}).spec(), sd::InvalidArgument, "from 0 up");
  CHECK_REFUSED(split.sizes({3, 4}).parts(7).spec(), sd::InvalidArgument, "both");
  CHECK_REFUSED(split.parts(7).outputs({{2, 7}}).spec(), sd::InvalidArgument, "1 layout(s)");
}

TEST_CASE("many parts take few launches, which compile") {
  std::vector<sd::Layout> parts(20, test::nhwc({2, 8, 64, 64}));
  parts.insert(parts.end(), 3, sd::Layout{2, 8, 64, 64});
  const auto builder = sd::concat<float>().inputs(parts).axis(1).training();
  CHECK(builder.check(sd::GpuProfile::h100()).plans.at(0).steps.size() == 3 + 3);
  std::set<std::string> compiled;
  test::compile_kernels(sd::detail::calls_of(builder.spec()), compiled);
}

TEST_CASE("a hundred parts of integers, some of them empty, are cut and joined again", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  std::vector<std::int64_t> sizes;
  for (std::int64_t i = 0; i < 100; ++i) sizes.push_back(i % 2 * 2);
  const auto x = test::Random().integers<std::int64_t>({3, 100}, 1LL << 60, (1LL << 60) + 999);
  const auto split = sd::split<std::int64_t>().input(x.shape()).axis(1).sizes(sizes).build(gpu);
  const std::vector<sd::Tensor<std::int64_t>> parts = split(gpu.upload(x));
  CHECK(gpu.download(parts[3]).at({1, 0}) == x.at({1, 2}));
  const auto concat = sd::concat<std::int64_t>().inputs(split.spec().outputs()).axis(1).build(gpu);
  CHECK(gpu.download(concat(parts)).values() == sd::HostTensor(x).values());
}

TEST_CASE("a concatenation's gradients accumulate together, and its calls are checked", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto concat =
      sd::concat<float>().inputs({sd::Shape{1}, sd::Shape{2}}).axis(0).training().build(gpu);
  auto a = gpu.zeros<float>({1}), b = gpu.zeros<float>({2});
  auto dy = gpu.upload(Floats({3}, {1, 2, 3}));
  concat.backward(dy, {a, b});
  concat.backward(dy, {sd::accumulate(a), sd::accumulate(b)});
  CHECK(gpu.download(concat({a, b})).values() == std::vector<float>{2, 4, 6});

  CHECK_REFUSED(concat.backward(dy, {sd::accumulate(a), b}), sd::InvalidArgument, "Mark all");
  CHECK_REFUSED(concat({a}), sd::InvalidArgument, "built for 2 input(s)");
  CHECK_REFUSED(concat({b, a}), sd::InvalidArgument, "input 0");
  CHECK_REFUSED(concat.forward({a, dy.view().slice(0, 0, 2)}, dy), sd::InvalidArgument,
                "y overlaps input 1");
}

}  // namespace concat_test
