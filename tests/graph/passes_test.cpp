// What a graph makes of its nodes: trees in one kernel, constants folded, and layouts of its own.

#include <functional>
#include <safednn/detail/graph/passes/choose_layouts.hpp>

#include "support/operands.hpp"
#include "support/sweep.hpp"

namespace passes_test {

using Half = sd::half;

struct Network {
  sd::Graph g;
  test::Random random;
  std::vector<sd::Layout> layouts;

  sd::Symbol input(const sd::Layout& layout) {
    layouts.push_back(layout);
    return g.input<Half>(layout);
  }
  sd::Symbol constant(const sd::Shape& shape) { return g.constant(random.tensor<Half>(shape)); }
  sd::Symbol convolve(const sd::Symbol& x, std::int64_t groups = 1) {
    return g.apply(sd::convolution<Half>().padding(1).groups(groups), x,
                   constant({16, x.shape()[1] / groups, 3, 3}) * 0.25);
  }
};

struct Case {
  const char* name;
  std::function<sd::Symbol(Network&)> write;
  std::size_t kernels;
};

Case each_case() {
  const sd::Layout image = test::nhwc({2, 16, 6, 8});
  return GENERATE_COPY(values<Case>(
      {{"a tree", [=](Network& n) { return n.input(image) * 2 + n.input(image) * 3; }, 1},
       {"a value with two readers",
        [=](Network& n) {
          const sd::Symbol y = n.input(image) + 1;
          return y * sigmoid(y) - y * y;
        },
        1},
       {"a constant expression",
        [=](Network& n) {
          const sd::Symbol sums =
              n.g.apply(sd::reduction<Half>(sd::Reducer::sum).axes({0}), n.constant({4, 16}));
          return n.input(image) + (sums * 2).reshaped({16, 1, 1});
        },
        1},
       {"a gate on a convolution",
        [=](Network& n) {
          const sd::Symbol x = n.input(image), y = n.convolve(x) + n.constant({16, 1, 1});
          return y * sigmoid(y) * n.input({2, 16, 1, 1}) + x * 0.5;
        },
        1},
       {"a chain on a depthwise layer",
        [](Network& n) {
          return tanh(relu(n.convolve(n.input({2, 16, 6, 8}), 16)) * n.constant({6, 1})) +
                 n.constant({8});
        },
        1},
       {"a scale and a residual on a linear layer",
        [](Network& n) {
          const sd::Symbol x = n.input({3, 40, 32});
          return x + n.g.apply(sd::matmul<Half>(), x, n.constant({32, 32})) * n.constant({32});
        },
        1},
       {"a chain on a group norm",
        [=](Network& n) {
          const sd::Symbol x = n.input(image);
          const sd::Symbol y =
              n.g.apply(sd::group_norm<Half>().groups(4).scale(false).bias(false), x);
          return activate(sd::Activation::swish(), y * n.input({2, 16, 1, 1})) + x;
        },
        1},
       {"a chain on a mean",
        [=](Network& n) {
          return sigmoid(
              n.g.apply(sd::reduction<Half>(sd::Reducer::mean).axes({2, 3}), n.input(image)) +
              n.constant({16}));
        },
        1},
       {"one channel in, and views of the layouts that follow",
        [](Network& n) {
          const sd::Symbol first = relu(n.convolve(n.input({2, 1, 6, 8})));
          const sd::Symbol second = first + n.convolve(first);
          const sd::Symbol tokens =
              second.reshaped({2, 16, 48}).permuted({0, 2, 1}).slice(1, 8, 48);
          return n.g.apply(sd::linear<Half>(), tokens, n.constant({8, 16}));
        },
        3},
       {"one pixel in, and a filter that is laid out anew",
        [](Network& n) {
          return n.g.apply(sd::transposed_convolution<Half>(), n.input({2, 16, 1, 1}),
                           n.constant({16, 3, 4, 4}));
        },
        1},
       {"a flattened image",
        [](Network& n) {
          return n.convolve(n.input({2, 1, 6, 8})).reshaped({2, 768}) * 2;
        },
        2}}));
}

TEST_CASE("a graph needs no more kernels than its heavy operations") {
  const Case one = each_case();
  Network n;
  n.g.output(one.write(n));
  const sd::Report report = n.g.check(sd::GpuProfile::h100());
  INFO(one.name << '\n' << report);
  REQUIRE(report.ok());
  std::size_t kernels = 0;
  for (const sd::PlanReport& plan : report.plans) kernels += plan.steps.size();
  CHECK(kernels == one.kernels);
}

TEST_CASE("those kernels compute what the graph says", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const Case one = each_case();
  Network n;
  n.g.output(one.write(n));
  const std::string route =
      GENERATE("", "large tiles", "small tiles", "register tiles", "split sums");
  const sd::Graph g = n.g.policy(sd::Policy().only_route(route));
  if (!route.empty() && !g.check(gpu).ok()) return;
  const sd::FusedGraph built = g.build(gpu);
  INFO(one.name << '\n' << built.explain());
  std::vector<sd::HostTensor<double>> values;
  std::vector<sd::AnyView> inputs;
  for (const sd::Layout& layout : n.layouts) {
    values.push_back(n.random.values(layout.shape(), sd::DataType::float16));
    inputs.push_back(gpu.upload_as(sd::DataType::float16, values.back(), layout).view());
  }
  const std::vector<sd::AnyView> outputs{
      gpu.uninitialized(built.output_type(), built.output_layout()).view()};
  built.forward(inputs, outputs);
  const sd::HostTensor<double> expected = sd::reference::forward(g, values)[0];
  test::check_matches(gpu.download_as<double>(outputs[0]), expected, sd::DataType::float16, {},
                      2 * test::largest(expected));
}

TEST_CASE("a graph with its channels first converts only at its edges") {
  Network n;
  sd::Symbol x = n.input({8, 16, 32, 32});
  x = n.g.apply(sd::max_pooling<Half>().window({2, 2}), relu(n.convolve(x)));
  x = n.convolve(x + n.convolve(n.convolve(x, 16)));
  CHECK(n.g.output(x).layout().is_packed());
  const sd::Report report = n.g.check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.plans.size() == 5);
  for (std::size_t i = 0; i < 5; ++i) {
    CHECK((report.plans[i].call.find("channels last") != std::string::npos) == (i < 4));
    if (i > 0 && i < 4) CHECK(report.plans[i].steps.size() == 1);
  }
}

TEST_CASE("laid_out() keeps a layout that the graph would have changed") {
  const bool asks = GENERATE(false, true);
  Network n;
  const sd::Symbol x = n.convolve(n.input({8, 16, 32, 32}));
  n.g.output(n.convolve(asks ? x.laid_out(x.layout()) : x));
  const std::string first = n.g.check(sd::GpuProfile::h100()).plans.at(0).call;
  CHECK((first.find("channels last") == std::string::npos) == asks);
}

TEST_CASE("a constant that its type cannot hold stays in the kernel that reads it") {
  sd::Graph g;
  const sd::Symbol large = g.constant(test::filled<Half>({8}, 1000)) * GENERATE(1000.0, 1e-12);
  g.output(large * g.input<Half>({8}));
  CHECK_THAT(g.check(sd::GpuProfile::h100()).plans.at(0).call,
             ContainsSubstring("multiply + multiply"));
}

TEST_CASE("folding rounds no value that a kernel would have kept in float", "[gpu]") {
  REQUIRE_GPU();
  const bool broadcasts = GENERATE(true, false);
  sd::Graph g;
  const sd::Symbol root =
      power(g.constant(sd::HostTensor<float>({2}, {0, 1}).as<Half>()) + 1e-8, 0.5);
  const sd::Shape shape = broadcasts ? sd::Shape{3, 2} : sd::Shape{2};
  g.output(g.input<Half>(shape) / root);
  const sd::Report report = g.check(sd::GpuProfile::h100());
  REQUIRE(report.plans.size() == 1);
  CHECK_THAT(report.plans[0].call,
             ContainsSubstring(broadcasts ? "(divide" : "(add + power + divide"));
  const sd::Context gpu;
  const auto y = gpu.download_as<double>(g.build(gpu)(gpu.upload(test::filled<Half>(shape, 1))));
  CHECK(std::abs(y.values()[0] - 1e4) < 20);
}

TEST_CASE("a chain that ends in an output with its channels first stays one piece") {
  REQUIRE_FULL_CUDNN();
  Network n;
  n.g.output(relu(n.convolve(n.input({8, 16, 28, 28})) + n.constant({16, 1, 1})));
  for (const sd::Policy& policy :
       {sd::Policy(), sd::Policy().workspace_limit(0), sd::Policy().only_route("cuDNN")}) {
    const sd::Report report = n.g.policy(policy).check(sd::GpuProfile::h100());
    INFO(report);
    CHECK(report.plans.size() == 1);
  }
}

TEST_CASE("a view that follows its tensor to another layout sees the same elements") {
  test::sweep(2000, [](test::Random& random) {
    const sd::Shape shape{random.between(1, 3), random.between(1, 6), random.between(1, 4),
                          random.between(1, 4)};
    const sd::Layout from(shape), to = test::nhwc(shape);
    if (from == to) return;
    const sd::Shape seen = random.pick({shape, sd::Shape{shape[0], shape[1], shape[2] * shape[3]},
                                        sd::Shape{shape[0] * shape[1], shape[2], shape[3]}});
    const std::int64_t first = random.between(0, seen[1] - 1);
    const sd::detail::Slice view =
        sd::detail::slice_of(seen, 1, first, random.between(first + 1, seen[1]));
    const auto moved = sd::detail::moved_view(view, from, to);
    if (seen == shape) REQUIRE(moved);
    if (!moved) return;
    std::vector<std::size_t> places, expected, found;
    sd::detail::for_each_offset(to, [&](std::size_t at) { places.push_back(at); });
    sd::detail::for_each_offset(view.layout, [&](std::size_t at) {
      expected.push_back(places.at(at + std::size_t(view.offset)));
    });
    sd::detail::for_each_offset(
        moved->layout, [&](std::size_t at) { found.push_back(at + std::size_t(moved->offset)); });
    CHECK(found == expected);
  });
}

}  // namespace passes_test
