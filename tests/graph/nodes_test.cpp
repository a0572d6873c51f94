// Nodes with many operands, several results, weights of their own, or state.

#include "support/operands.hpp"

namespace nodes_test {

using Values = sd::HostTensor<double>;
using Floats = sd::HostTensor<float>;

std::vector<std::string> pieces_of(const sd::Graph& g) {
  const sd::Report report = g.check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  std::vector<std::string> names;
  for (const sd::PlanReport& plan : report.plans)
    names.push_back(plan.call.substr(plan.call.find('(')));
  return names;
}

/// Splits `x` in three, leaves one part unread, and joins the others after some work on each.
sd::Graph branches() {
  sd::Graph g;
  const auto parts = g.apply_all(sd::split<float>().axis(1).parts(3), g.input<float>({1, 6}));
  g.output(g.apply(sd::concat<float>().axis(0), {relu(parts[2]), parts[0] * 2, parts[0]}) + 1);
  return g;
}
const Values branches_x({1, 6}, {1, 2, 3, 4, -5, 6}), branches_y({3, 2}, {1, 7, 3, 5, 2, 3});

TEST_CASE("a graph has nodes with several results, and with several operands") {
  CHECK(pieces_of(branches()) == std::vector<std::string>{"(split -> [1,2], [1,2], [1,2])",
                                                          "(relu -> [1,2])", "(multiply -> [1,2])",
                                                          "(concat + add -> [3,2])"});
  test::check_equal(sd::reference::forward(branches(), {branches_x}).at(0), branches_y);
  CHECK_THAT(branches().to_graphviz(), ContainsSubstring("\"piece 0\"; n1; n2; n3; }"));
  CHECK_THAT(branches().to_graphviz(), ContainsSubstring("n0 -> {n1 n2 n3}"));
}

TEST_CASE("each pointwise operation joins a chain") {
  sd::Graph g;
  g.output(relu(g.input<std::uint8_t>({4}).to<float>() / 4));
  CHECK(pieces_of(g) == std::vector<std::string>{"(conversion + divide + relu -> [4])"});
}

TEST_CASE("a graph that splits and joins runs", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::check_equal(gpu.download<float>(branches().build(gpu)(gpu.upload(branches_x.as<float>()))),
                    branches_y);
}

TEST_CASE("a node's mistakes are refused at its line") {
  sd::Graph g;
  const sd::Symbol x = g.input<float>({2, 3, 4});
  CHECK_REFUSED(g.apply(sd::split<float>().axis(0).parts(2), x), sd::InvalidArgument, "2 results",
                "apply_all", "nodes_test.cpp");
  CHECK_REFUSED(g.apply(sd::gru<float>().hidden_size(2), x), sd::InvalidArgument,
                "without weights");
  CHECK_REFUSED(g.apply(sd::multi_head_attention<float>().heads(2), x), sd::InvalidArgument,
                "without weights");
  CHECK_REFUSED(g.apply_all(sd::sgd<float>().learning_rate(1), {x, x}), sd::InvalidArgument,
                "the parameter is updated in place", "state()");

  const auto gru = sd::gru<float>().hidden_size(2).weights(sd::init::xavier(1));
  const sd::Symbol fixed = g.constant(sd::HostTensor<std::int32_t>({2}, {1, 2}));
  CHECK_REFUSED(g.apply(gru, x, {sd::lengths(fixed)}), sd::InvalidArgument, "on the host",
                "input()");

  g.output(g.apply(sd::dropout<float>().probability(0.5).seed(1), x));
  CHECK_REFUSED(sd::reference::forward(g, {Values(x.shape())}), sd::InvalidArgument, "random");
}

TEST_CASE("a graph takes hundreds of inputs and outputs", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  constexpr int count = 200;
  const auto from = gpu.upload(test::Random().tensor<float>({count, 4}));
  auto to = gpu.uninitialized<float>({count, 4});
  sd::Graph g;
  std::vector<sd::AnyView> inputs, outputs;
  for (int i = 0; i < count; ++i) {
    g.output(g.input<float>({1, 4}) * 1);
    inputs.push_back(from.view().slice(0, i, i + 1));
    outputs.push_back(to.view().slice(0, i, i + 1));
  }
  const sd::FusedGraph built = g.build(gpu);
  built.forward(inputs, outputs);
  test::check_equal(gpu.download(to), gpu.download(from));
  outputs[150] = outputs[7];
  CHECK_REFUSED(built.forward(inputs, outputs), sd::InvalidArgument,
                "output 7 overlaps output 150");
}

TEST_CASE("an operation sees the state as those before it left it", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  auto weights = gpu.upload(Floats({2}, {10, 20}));
  sd::Graph g;
  const sd::Symbol w = g.state(weights), gradient = g.input<float>({2});
  const sd::Symbol before = w * 2;
  g.apply_all(sd::sgd<float>().learning_rate(1), {w, gradient});
  g.output(before + w);
  const sd::FusedGraph step = g.build(gpu);

  const auto dw = gpu.upload(Floats({2}, {1, 2}));
  CHECK(gpu.download<float>(step(dw)).values() == std::vector<float>{29, 58});
  CHECK(gpu.download<float>(step(dw)).values() == std::vector<float>{26, 52});
  CHECK(gpu.download(weights).values() == std::vector<float>{8, 16});

  CHECK_REFUSED(step(weights), sd::InvalidArgument, "overlaps the state");
  CHECK_REFUSED(g.state(std::as_const(weights)), sd::InvalidArgument, "read-only");
  CHECK_REFUSED(g.apply_all(sd::sgd<float>().learning_rate(1), {w, w}), sd::InvalidArgument,
                "overlaps");
  g.output(g.constant(weights) + 1);
  CHECK_REFUSED(g.build(gpu), sd::InvalidArgument, "overlaps another tensor");
  CHECK_THAT(g.check(gpu).error, ContainsSubstring("overlaps another tensor"));
}

TEST_CASE("a graph checks a layer's weights, and takes a network's lengths from the host",
          "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto gru = sd::gru<float>().input({2, 3, 4}).hidden_size(5).lengths();
  const auto graph_of = [](const auto& network) {
    sd::Graph g;
    const sd::Symbol x = g.input<float>({2, 3, 4});
    g.output(g.apply(network, x, {sd::lengths(g.input<std::int32_t>({2}, "lengths"))}));
    return g;
  };
  CHECK_REFUSED(graph_of(gru.weights(gpu.zeros<float>(gru.spec().weights()))).build(gpu),
                sd::InvalidArgument, "all zero");

  auto later = gpu.uninitialized<float>(gru.spec().weights());
  const sd::FusedGraph early = graph_of(gru.weights(later).load_weights_later()).build(gpu);

  const auto weighted = gru.weights(sd::init::xavier(1));
  const sd::FusedGraph built = graph_of(weighted).build(gpu);
  const auto x = gpu.upload(test::Random().tensor<float>({2, 3, 4}));
  std::vector<std::int32_t> lengths{3, 1};
  const auto on_host = sd::view(lengths.data(), {2});
  test::check_equal(gpu.download<float>(built(x, on_host)),
                    gpu.download(weighted.build(gpu)(x, sd::lengths(lengths))));
  CHECK_REFUSED(early(x, on_host), sd::InvalidArgument, "weights", "nothing has written");
  gpu.upload_into(test::Random().tensor<float>(later.shape()), later);
  CHECK_NOTHROW(early(x, on_host));

  lengths[1] = 4;
  CHECK_REFUSED(built(x, on_host), sd::InvalidArgument, "[1] is 4", "from 0 to 3");
}

TEST_CASE("a dropout in a graph draws what the eager one does, and anew in each call", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto x = gpu.upload(test::filled<float>({256}, 1));
  const auto dropout = sd::dropout<float>().input(x.layout()).probability(0.5);
  sd::Graph g;
  g.output(g.apply(dropout.generator(sd::Generator(gpu, 7)), g.input<float>(x.layout())));
  const sd::FusedGraph built = g.build(gpu);
  const auto eager = dropout.generator(sd::Generator(gpu, 7)).build(gpu);
  for (int call = 0; call < 2; ++call)
    test::check_equal(gpu.download<float>(built(x)), gpu.download(eager(x)));
}

}  // namespace nodes_test
