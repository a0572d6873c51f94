// Writing a graph, and how it is cut. None of it needs a GPU.

#include <limits>

#include "support/operands.hpp"

namespace graph_test {

using Half = sd::half;
using Pieces = std::vector<std::string>;

sd::Symbol zeros(sd::Graph& g, const sd::Shape& shape) {
  return g.constant(sd::HostTensor<Half>(shape));
}

sd::Symbol convolve(sd::Graph& g, const sd::Symbol& x) {
  return g.apply(sd::convolution<Half>().padding(1), x, zeros(g, {16, 16, 3, 3}));
}

sd::Symbol image(sd::Graph& g) { return g.input<Half>(test::nhwc({2, 16, 8, 8})); }

sd::Symbol batch_norm(sd::Graph& g, const sd::Symbol& x) {
  const sd::Symbol ones = g.constant(test::filled<float>({16}, 1));
  return g.apply(
      sd::batch_norm<Half>(), x,
      {sd::scale(ones), sd::bias(ones), sd::running_mean(ones), sd::running_variance(ones)});
}

sd::Report planned(const sd::Graph& g) {
  sd::Report report = g.check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  return report;
}

/// What each piece holds.
Pieces pieces_of(const sd::Graph& g) {
  Pieces pieces;
  for (const sd::PlanReport& plan : planned(g).plans) {
    const std::size_t begin = plan.call.find('(') + 1;
    pieces.push_back(plan.call.substr(begin, plan.call.find(" ->") - begin));
  }
  return pieces;
}

TEST_CASE("a node's shape and layout are inferred") {
  sd::Graph g;
  const sd::Symbol y =
      g.apply(sd::convolution<Half>().stride(2), image(g), zeros(g, {4, 16, 3, 3}));
  CHECK(y.layout() == test::nhwc({2, 4, 3, 3}));
  CHECK((zeros(g, {4, 1, 1}) * y).layout() == y.layout());
  CHECK(g.apply(sd::argmax<Half>().axes({1}), y).type() == sd::DataType::int64);
  CHECK(y.to<float>().type() == sd::DataType::float32);
}

TEST_CASE("a mistake in a graph is refused at its line, in the operation's own words") {
  sd::Graph g;
  const sd::Symbol x = image(g), w = zeros(g, {4, 3, 3, 3}), b = zeros(g, {16});
  const auto here = [](int line) { return "(graph_test.cpp:" + std::to_string(line) + ')'; };
  CHECK_REFUSED(x + b, sd::InvalidArgument, "add: ", "[C,1,1]", here(__LINE__));
  CHECK_REFUSED(x.reshaped({7}), sd::InvalidArgument, "2048 elements", here(__LINE__));
  const auto convolution = sd::convolution<Half>();
  CHECK_REFUSED(g.apply(convolution, x, w), sd::InvalidArgument, "16 channels", here(__LINE__));
  CHECK_REFUSED(g.apply(convolution, x), sd::InvalidArgument, "the input and the filter");
  CHECK_REFUSED(x * x.to<float>(), sd::InvalidArgument, "right holds float", ".to<half>()");
  CHECK_REFUSED(x.slice(1, 0, 17), sd::InvalidArgument, "end <= 16");
}

TEST_CASE("a node's named operands are checked") {
  sd::Graph g;
  const sd::Symbol x = image(g), b = zeros(g, {8});
  const auto norm = sd::layer_norm<Half>().bias(false);
  CHECK_NOTHROW(g.apply(sd::rms_norm<Half>(), x, {sd::scale(b), sd::bias(b)}));
  CHECK_REFUSED(g.apply(norm, x), sd::InvalidArgument, "needs sd::scale");
  CHECK_REFUSED(g.apply(norm, x, {sd::scale(b), sd::scale(b)}), sd::InvalidArgument, "twice");
  CHECK_REFUSED(g.apply(norm, x, {sd::scale(b), sd::mask(b)}), sd::InvalidArgument,
                "sd::mask is no");
  CHECK_REFUSED(g.apply(norm, x, {sd::scale(zeros(g, {9}))}), sd::InvalidArgument, "[9]", "[8]",
                "Give that shape.");
  CHECK_REFUSED(g.apply(norm, x, {sd::scale(zeros(g, {1, 8}))}), sd::InvalidArgument,
                "with reshaped()");

  const sd::Symbol w = zeros(g, {16, 16, 1, 1});
  const auto convolution = sd::convolution<Half>();
  CHECK_REFUSED(g.apply(convolution, x, w, {sd::residual(b)}), sd::InvalidArgument,
                "broadcast_to()");
  CHECK_NOTHROW(g.apply(convolution, x, w, {sd::residual(b.broadcast_to(x.shape()))}));
}

TEST_CASE("a constant is never rounded to infinity") {
  sd::Graph g;
  const double infinity = std::numeric_limits<double>::infinity();
  const auto with = [&](double value) {
    return sd::HostTensor<double>({3}, {-infinity, value, 1});
  };
  CHECK_NOTHROW(g.constant<Half>(with(65519)));
  CHECK_REFUSED(g.constant<Half>(with(65520)), sd::InvalidArgument, "65520", "up to 65504");
  CHECK_REFUSED(g.constant<Half>(with(-1e9), "mask"), sd::InvalidArgument, "mask", "-1e+09");
  CHECK_NOTHROW(g.constant<sd::bfloat16>(with(-1e9)));
  CHECK_REFUSED(g.constant(sd::DataType::float32, with(1e300)), sd::InvalidArgument, "float holds");
}

TEST_CASE("a graph refuses what it would otherwise ignore") {
  sd::Graph g, other;
  const sd::Symbol x = image(g);
  const auto softmax = sd::softmax<Half>();
  CHECK_REFUSED(g.apply(softmax.policy(sd::Policy().tuned()), x), sd::InvalidArgument,
                "graph.policy(");
  CHECK_REFUSED(g.apply(softmax.alignment(2), x), sd::InvalidArgument, "graph.alignment(");
  CHECK_REFUSED(g.alignment(3), sd::InvalidArgument, "any tensor", "power of two");
  CHECK_REFUSED(g.apply(softmax.input({9}), x), sd::InvalidArgument, "was told [9]");
  CHECK_REFUSED(g.constant(sd::DataType::int32, sd::HostTensor<float>({1})), sd::InvalidArgument,
                "values.as<int32_t>()");
  CHECK_REFUSED(g.constant(sd::HostTensor<std::int64_t>({1}, {(1LL << 53) + 1})),
                sd::InvalidArgument, "2^53");
  CHECK_REFUSED(x + image(other), sd::InvalidArgument, "another graph");
  CHECK_REFUSED(other.output(x), sd::InvalidArgument, "another graph");
  CHECK_THAT(g.check(sd::GpuProfile::h100()).error, ContainsSubstring("output(symbol)"));
}

TEST_CASE("a residual block is two fused convolutions") {
  sd::Graph g;
  const sd::Symbol x = image(g);
  const sd::Symbol y = relu(batch_norm(g, convolve(g, x)));
  g.output(relu(x + batch_norm(g, convolve(g, y))));

  CHECK(pieces_of(g) ==
        Pieces{"convolution + batch_norm + relu", "convolution + batch_norm + add + relu"});
  for (const sd::PlanReport& plan : planned(g).plans) CHECK(plan.steps.size() == 1);
}

TEST_CASE("a batch norm is not folded into a filter that it would overflow") {
  sd::Graph g;
  const sd::Symbol w = g.constant(test::filled<Half>({16, 16, 1, 1}, 300));
  const sd::Symbol zero = g.constant(sd::HostTensor<float>({16}));
  g.output(g.apply(sd::batch_norm<Half>().scale(false).bias(false),
                   g.apply(sd::convolution<Half>(), image(g), w),
                   {sd::running_mean(zero), sd::running_variance(zero)}));
  CHECK(pieces_of(g) == Pieces{"convolution", "batch_norm"});
}

TEST_CASE("a batch norm is not folded where half would round away weights that matter") {
  const auto pieces = [](float scale, float variance) {
    sd::Graph g;
    const auto but_for_one = [&](float value) {
      sd::HostTensor<float> values = test::filled<float>({16}, 1);
      values.values()[3] = value;
      return g.constant(values);
    };
    const sd::Symbol w = g.constant(test::filled<Half>({16, 16, 1, 1}, 1e-3));
    g.output(g.apply(sd::batch_norm<Half>().bias(false),
                     g.apply(sd::convolution<Half>(), image(g), w),
                     {sd::scale(but_for_one(scale)), sd::running_mean(but_for_one(0)),
                      sd::running_variance(but_for_one(variance))}));
    return pieces_of(g).size();
  };
  CHECK(pieces(1, 1e8F) == 2);
  CHECK(pieces(1e-8F, 1) == 1);  // A dead channel.
}

TEST_CASE("a number that the arithmetic cannot hold is refused") {
  sd::Graph g;
  CHECK_REFUSED(image(g) * 1e39, sd::InvalidArgument, "the number is 1e+39");
  CHECK_REFUSED(
      g.apply(sd::instance_norm<Half>().scale(false).bias(false).epsilon(1e-50), image(g)),
      sd::InvalidArgument, "epsilon(1e-50) is too small");
}

TEST_CASE(
    "what cuDNN cannot take in is one more kernel, and the library's own kernels take it all") {
  REQUIRE_FULL_CUDNN();
  sd::Graph g;
  g.output(tanh(relu(convolve(g, image(g)) + zeros(g, {16, 1, 1})) * 2 - 1));
  const auto steps_on = [&](const char* route) {
    return planned(g.policy(sd::Policy().only_route(route))).plans.at(0).steps;
  };
  CHECK(steps_on("channels last, fused").at(1).name == "the chain");
  for (const char* route : {"small tiles", "no copy", "register tiles"})
    CHECK(steps_on(route).size() == 1);
}

TEST_CASE("a value that another piece reads, or the caller, ends its piece") {
  sd::Graph g;
  const sd::Symbol y = convolve(g, image(g));
  const sd::Symbol normalised = g.output(batch_norm(g, y));
  g.output(relu(normalised) * y);
  CHECK(pieces_of(g) == Pieces{"convolution", "batch_norm", "relu + multiply"});
}

TEST_CASE("a graph leaves out what no output needs, and copies no view") {
  sd::Graph g;
  const sd::Symbol x = g.input<Half>({4, 6, 32});
  static_cast<void>(g.apply(sd::softmax<Half>(), x));
  const sd::Symbol rows = x.reshaped({24, 32}).slice(1, 16, 32);
  g.output(g.apply(sd::matmul<Half>(), rows, zeros(g, {16, 8})) + zeros(g, {8}));
  CHECK(pieces_of(g) == Pieces{"linear + add"});

  g.output(x.transposed().reshaped({4, 192}) * 2);
  CHECK(pieces_of(g) == Pieces{"linear + add", "conversion", "multiply"});
}

TEST_CASE("a long graph needs the memory of two intermediates") {
  sd::Graph g;
  sd::Symbol x = image(g);
  const sd::Symbol w = zeros(g, {16, 16, 3, 3});
  const auto convolution = sd::convolution<Half>().padding(1);
  for (int i = 0; i < 2000; ++i) x = relu(x + g.apply(convolution, g.apply(convolution, x, w), w));
  for (int i = 0; i < 100; ++i) x += i;
  g.output(x);
  CHECK_THAT(planned(g).problem, ContainsSubstring(", 8192 bytes of intermediates"));

  const sd::Report refused =
      g.policy(sd::Policy().workspace_limit(8191)).check(sd::GpuProfile::h100());
  CHECK_THAT(refused.error,
             ContainsSubstring("need 8192 bytes") && ContainsSubstring("Raise the limit"));
}

TEST_CASE("a graph's operators and views compute what they say") {
  sd::Graph g;
  const sd::Symbol x = g.input<double>({2, 2});
  sd::Symbol y = 10 - power(x, 2) / 2;
  y *= -x.transposed();
  g.output(maximum(y, -20));
  g.output(x.slice(1, 1, 2).broadcast_to({2, 3}).reshaped({6}).to<std::int8_t>());

  auto outputs = sd::reference::forward(g, {{{2, 2}, {1, 2.5, 3, 4}}});
  CHECK(std::move(outputs.at(0)).values() == std::vector<double>{-9.5, -20, -13.75, -8});
  CHECK(std::move(outputs.at(1)).values() == std::vector<double>{2, 2, 2, 4, 4, 4});
  CHECK_REFUSED(sd::reference::forward(g, {}), sd::InvalidArgument, "1 input(s)");
}

TEST_CASE("a reshape keeps the memory exactly where strides can describe it") {
  test::Random random;
  for (int i = 0; i < 500; ++i) {
    const sd::Layout from = random.any_strides({2, random.pick({1, 3}), 4, 6}, true);
    const std::int64_t n = from.element_count();
    const auto to =
        random.pick<sd::Shape>({{n}, {n / 24, 24}, {n / 6, 1, 3, 2}, {2, n / 8, 4}, {n / 12, 12}});
    const auto offsets = [](const sd::Layout& layout) {
      std::vector<std::int64_t> all;
      sd::detail::for_each_offset(layout, [&](std::size_t at) { all.push_back(sd::Integer(at)); });
      return all;
    };
    // The only strides that could do are the steps from the first element to its neighbours.
    sd::Integers strides = sd::Layout(to).strides();
    for (std::size_t axis = 0; axis < to.rank(); ++axis)
      strides[axis] = to[axis] > 1 ? offsets(from)[static_cast<std::size_t>(strides[axis])] : 0;
    const sd::Layout only = sd::Layout::strided(to, strides);
    INFO(from << " as " << to);
    CHECK(sd::detail::reshaped(from, to) ==
          (offsets(only) == offsets(from) ? std::optional(only) : std::nullopt));
  }
}

TEST_CASE("Graphviz shows the pieces, and a name as text") {
  sd::Graph g;
  g.output(relu(g.input<float>({4}, "a\"]; b \\N &lt;\nc") * 2));
  const std::string dot = g.to_graphviz();
  CHECK_THAT(
      dot, ContainsSubstring(R"(n0 [label="a\"]; b \\N &amp;lt;\nc\nfloat [4]", shape=ellipse];)"));
  CHECK_THAT(dot, ContainsSubstring(R"(subgraph cluster_0 { label="piece 0"; n2; n3; })"));
  CHECK_THAT(dot, ContainsSubstring(R"(n1 -> n2 [label="right"];)"));
}

}  // namespace graph_test
