#include "safednn/training/gradients.hpp"

#include <cmath>
#include <numeric>
#include <vector>

#include "safednn/detail/graph/passes/prepare.hpp"
#include "support/sweep.hpp"
#include "training/random_network.hpp"

namespace gradients_test {

using Values = sd::HostTensor<double>;
using sd::InvalidArgument;

/// The outputs are then the loss, and the gradient of each input.
void add_outputs(test::RandomNetwork& network) {
  network.g.output(*network.loss);
  for (const sd::Symbol& one : sd::gradients(*network.loss, network.variables))
    network.g.output(one);
}

sd::Symbol sum(sd::Graph& g, const sd::Symbol& x) {
  sd::Integers axes;
  while (axes.size() < x.shape().rank()) axes.push_back(sd::Integer(axes.size()));
  return g.apply(sd::reduction(x.type(), sd::Reducer::sum).axes(axes), x);
}

std::vector<double> on_host(sd::Graph g, const sd::Symbol& y, const std::vector<Values>& inputs) {
  g.output(y);
  return Values(sd::reference::forward(g, inputs).back()).values();
}

TEST_CASE("500 random graphs' gradients match finite differences", "[training]") {
  test::sweep(500, [](test::Random& random) {
    test::Random again = random;
    test::RandomNetwork network(random, sd::DataType::float64, /*learns=*/false, /*smooth=*/false);
    test::RandomNetwork plain(again, sd::DataType::float64, /*learns=*/false, /*smooth=*/false);
    add_outputs(network);
    plain.g.output(*plain.loss);
    const std::vector<Values> results = sd::reference::forward(network.g, network.values);
    CHECK(results[0].values()[0] == sd::reference::forward(plain.g, plain.values)[0].values()[0]);
    for (std::size_t i = 0; i < network.values.size(); ++i) {
      const Values way = random.values(network.values[i].shape(), sd::DataType::float64);
      const auto loss_at = [&](double step) {
        std::vector<Values> moved = network.values;
        for (std::size_t k = 0; k < way.values().size(); ++k)
          moved[i].values()[k] += step * way.values()[k];
        return sd::reference::forward(plain.g, moved)[0].at({});
      };
      const double slope = std::inner_product(way.values().begin(), way.values().end(),
                                              results[1 + i].values().begin(), 0.0);
      CAPTURE(i);
      CHECK_THAT(slope,
                 WithinAbs((loss_at(1e-7) - loss_at(-1e-7)) / 2e-7, 1e-6 * (1 + std::abs(slope))));
    }
  });
}

TEST_CASE("random graphs' gradients can be planned", "[training]") {
  test::sweep(60, [](test::Random& random) {
    test::RandomNetwork network(random, random.pick({sd::DataType::float32, sd::DataType::float64}),
                                /*learns=*/false, /*smooth=*/false);
    add_outputs(network);
    CHECK(network.g.check(sd::GpuProfile::h100()).error.empty());
  });
}

TEST_CASE("random graphs' gradients on the GPU are those of the host", "[gpu][sweep][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(500, [&](test::Random& random) {
    const sd::DataType type =
        random.problem() % 3 == 0 ? sd::DataType::float32 : sd::DataType::float64;
    test::RandomNetwork network(random, type, /*learns=*/false,
                                /*smooth=*/type == sd::DataType::float32);
    add_outputs(network);
    const sd::FusedGraph fused = network.g.build(gpu);
    INFO(fused.explain());
    std::vector<sd::AnyView> inputs;
    for (std::size_t i = 0; i < network.values.size(); ++i)
      inputs.push_back(test::uploaded(gpu, type, network.variables[i].layout(), network.values[i]));
    const std::vector<sd::AnyTensor> actual = fused.outputs_for(inputs);
    const std::vector<Values> expected = sd::reference::forward(network.g, network.values);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      CAPTURE(i);
      test::check_matches(gpu.download_as<double>(actual[i]), expected[i], type, {},
                          16 * std::max(0.1, test::largest(expected[i])));
    }
  });
}

TEST_CASE("a gradient may start from any dy, and end at a result", "[training]") {
  sd::Graph g;
  const sd::Symbol x = g.input<float>({2}), dy = g.input<float>({2}), middle = x * 3;
  const std::vector<sd::Symbol> d = sd::gradients(middle * middle, dy, {x, middle});
  const std::vector<Values> inputs{{{2}, {1, 2}}, {{2}, {10, 100}}};
  CHECK(on_host(g, d[0], inputs) == std::vector<double>{180, 3600});
  CHECK(on_host(g, d[1], inputs) == std::vector<double>{60, 1200});
}

TEST_CASE("no gradient passes through detached(), or through a view of that", "[training]") {
  sd::Graph g;
  const sd::Symbol x = g.input<float>({1, 2});
  const sd::Symbol y = sum(g, x * x.detached() + x.detached().reshaped({2}));
  CHECK(on_host(g, sd::gradients(y, {x})[0], {{{1, 2}, {3, 5}}}) == std::vector<double>{3, 5});
}

TEST_CASE("two losses may have their gradients through one norm", "[training]") {
  sd::Graph g;
  const sd::Symbol x = g.input<double>({1, 3}), labels = g.input<std::int32_t>({1});
  const sd::Symbol loss =
      g.apply(sd::cross_entropy<double>(),
              g.apply(sd::layer_norm<double>().scale(false).bias(false), x), labels);
  const sd::Symbol once = sd::gradients(loss, {x})[0], twice = sd::gradients(loss * 2, {x})[0];
  const std::vector<Values> inputs{{{1, 3}, {1, 2, 4}}, {{1}, {1}}};
  const std::vector<double> first = on_host(g, once, inputs), second = on_host(g, twice, inputs);
  CHECK(std::abs(first[1]) > 0.1);
  CHECK_THAT(second[1], WithinRel(2 * first[1], 1e-12));
}

TEST_CASE("a parameter's gradient is float, and is not rounded on the way", "[training]") {
  sd::Graph g;
  const sd::Symbol x = g.input<sd::bfloat16>({257, 1}),
                   w = g.parameter(sd::HostTensor<float>({1, 1}), "w");
  const sd::Symbol y = g.apply(sd::linear<sd::bfloat16>(), x, w);
  const sd::Symbol dw = sd::gradients(y, x, {w})[0];
  CHECK(dw.type() == sd::DataType::float32);
  g.output(dw);
  const sd::Report report = g.check(sd::GpuProfile::h100());
  REQUIRE(report.plans.size() == 1);
  CHECK_THAT(report.plans[0].call, ContainsSubstring("(linear backward_weight ->"));
  CHECK(sd::reference::forward(g, {test::filled<double>({257, 1}, 1)})[0].at({0, 0}) == 257);
}

TEST_CASE("the gradients of a tensor's thirds are written into it, and no chain passes it by",
          "[training]") {
  sd::Graph g;
  const sd::Symbol x = g.input<sd::half>({1, 2, 64, 192}), all = x * 2;
  const sd::Symbol y = g.apply(sd::attention<sd::half>(), all.slice(3, 0, 64),
                               all.slice(3, 64, 128), all.slice(3, 128, 192));
  g.output(sd::gradients(y, g.input<sd::half>(y.layout()), {x})[0]);
  const sd::Report report = g.check(sd::GpuProfile::h100());
  REQUIRE(report.plans.size() == 5);
  CHECK_THAT(report.plans[3].call, ContainsSubstring("(the gradients of views ->"));
  CHECK(report.plans[3].steps.empty());
}

TEST_CASE("a part of a gradient that is constant is still written", "[training]") {
  sd::Graph g;
  const sd::Symbol x = g.input<float>({2}), t = x.slice(0, 0, 1) + 1;
  g.output(sd::gradients(t + t + tanh(x.slice(0, 1, 2)), {x})[0]);
  const sd::detail::GraphNodes graph = sd::detail::prepared(sd::detail::GraphAccess::nodes(g), {});
  std::size_t parts = 0;
  for (const sd::detail::Value& value : graph.values) {
    if (!value.lies_in) continue;
    CHECK(value.as<sd::detail::Result>() != nullptr);
    ++parts;
  }
  CHECK(parts == 2);
}

TEST_CASE("on the host, a smooth function of floats stays in double", "[training]") {
  sd::Graph g;
  g.output(exp(g.input<float>({1})));
  CHECK(sd::reference::forward(g, {sd::HostTensor<double>({1}, {0.3})})[0].at({0}) ==
        std::exp(0.3));
}

TEST_CASE("gradients that cannot be had are refused, and the graph stays as it was", "[training]") {
  sd::Graph g;
  const sd::Symbol x = g.input<float>({2, 3}, "x"), other = g.input<float>({2, 3}, "other");
  const sd::Symbol indices = g.input<std::int32_t>({2, 3});
  const sd::Symbol loss = sum(g, g.apply(sd::layer_norm<float>().scale(false).bias(false), x));
  g.output(loss);
  const std::string before = g.to_graphviz();
  CHECK_REFUSED(sd::gradients(x, {x}), InvalidArgument, "[2,3]", "one floating-point number");
  CHECK_REFUSED(sd::gradients(x, x.transposed(), {x}), InvalidArgument, "Give dy that");
  CHECK_REFUSED(sd::gradients(loss, {x, other}), InvalidArgument, "does not depend on \"other\"");
  CHECK_REFUSED(sd::gradients(loss, {x.transposed()}), InvalidArgument, "is a view");
  CHECK_REFUSED(sd::gradients(loss, {indices}), InvalidArgument, "int32_t");
  CHECK_REFUSED(sd::gradients(loss, {sd::Graph().input<float>({1})}), InvalidArgument,
                "another graph");
  CHECK(g.to_graphviz() == before);

  const sd::Symbol scattered = g.apply(sd::scatter_elements<float>().axis(1), x, indices, other);
  const std::string line = "gradients_test.cpp:" + std::to_string(__LINE__ - 1);
  CHECK_REFUSED(sd::gradients(sum(g, scattered), {x}), InvalidArgument, "scatter_elements",
                "no gradient", line);
  const sd::Symbol dx = sd::gradients(loss, {x})[0];
  CHECK_REFUSED(sd::gradients(sum(g, dx), {x}), InvalidArgument, "it is a gradient");
}

TEST_CASE("a gradient is not lost in state, nor taken from state that has changed", "[training]") {
  sd::Graph g;
  const sd::Symbol x = g.input<float>({1, 1, 1, 4});
  const sd::Symbol cache = g.state(sd::HostTensor<float>({1, 1, 8, 4}), "cache");
  const sd::Symbol early = sum(g, cache * x);
  g.apply_all(sd::cache_append<float>(), {x, cache}, {sd::positions(g.input<std::int32_t>({1}))});
  CHECK_REFUSED(sd::gradients(sum(g, tanh(cache) * x), {x}), InvalidArgument, "cache_append",
                "has written");
  CHECK_REFUSED(sd::gradients(early, {x}), InvalidArgument, "cache_append", "updated in place");
}

TEST_CASE("a batch norm on constant statistics has the gradient of inference", "[training]") {
  sd::Graph g;
  const auto one = [&](double value) { return g.constant(Values({1}, {value})); };
  const sd::Symbol x = g.input<double>({2, 1});
  const sd::Symbol y = g.apply(sd::batch_norm<double>().epsilon(1), x,
                               {sd::scale(one(6)), sd::bias(one(1)), sd::running_mean(one(5)),
                                sd::running_variance(one(3))});
  CHECK(on_host(g, sd::gradients(sum(g, y), {x})[0], {{{2, 1}, {1, 9}}}) ==
        std::vector<double>{3, 3});
}

}  // namespace gradients_test
