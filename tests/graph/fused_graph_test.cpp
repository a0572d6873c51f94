// Calling a built graph.

#include <set>

#include "support/operands.hpp"

namespace fused_graph_test {

using Half = sd::half;
using Values = sd::HostTensor<double>;

/// A layer, and more after it than its own fusion has room for.
struct Chained {
  explicit Chained(bool convolves)
      : layout(convolves ? test::nhwc({2, 16, 8, 8}) : sd::Layout{4, 16, 32}) {
    const sd::Shape channels = convolves ? sd::Shape{16, 1, 1} : sd::Shape{32};
    const auto constant = [&](const sd::Shape& shape) {
      return g.constant(random.tensor<Half>(shape));
    };
    const sd::Symbol x = g.input<Half>(layout, "x");
    const sd::Symbol sums = convolves
                                ? g.apply(sd::convolution<Half>(), x, constant({16, 16, 1, 1}))
                                : g.apply(sd::linear<Half>(), x, constant({32, 32}));
    g.output(x + tanh(relu(sums + constant(channels)) * constant(channels) - 0.25));
    input = random.values(layout.shape(), sd::DataType::float16);
    expected = sd::reference::forward(g, {input})[0];
  }

  [[nodiscard]] sd::AnyTensor upload(const sd::Context& gpu) const {
    return gpu.upload_as(sd::DataType::float16, input, layout);
  }

  void check(const sd::Context& gpu, const sd::AnyView& y) const {
    test::check_matches(gpu.download_as<double>(y), expected, sd::DataType::float16, {}, 4);
  }

  sd::Layout layout;
  test::Random random;
  sd::Graph g;
  Values input{sd::Shape()}, expected{sd::Shape()};
};

TEST_CASE("cuDNN can fuse a whole chain, and the tuner times that against a second kernel",
          "[gpu]") {
  test::require_ampere("fused products in cuDNN");
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const Chained problem(GENERATE(true, false));
  const sd::Policy tuned = sd::Policy().tuning_budget(std::chrono::seconds(0));

  const sd::FusedGraph whole = problem.g.policy(tuned.only_route("whole chain")).build(gpu);
  INFO(whole.explain());
  CHECK(whole.explain().plans.at(0).steps.size() == 1);
  problem.check(gpu, whole(problem.upload(gpu)));

  const sd::FusedGraph fastest = problem.g.policy(sd::Policy().tuned()).build(gpu);
  const sd::Report report = fastest.explain();
  INFO(report);
  std::set<std::string> timed;
  for (const sd::Trial& trial : report.plans.at(0).trials) timed.insert(trial.route);
  CHECK(timed.count("cuDNN, with the whole chain") == 1);
  CHECK(timed.size() > 1);
  problem.check(gpu, fastest(problem.upload(gpu)));

  const sd::FusedGraph usual = problem.g.build(gpu);
  CHECK_THAT(usual.explain().plans.at(0).steps.back().name, ContainsSubstring("the chain"));
  problem.check(gpu, usual(problem.upload(gpu)));
}

TEST_CASE("an H100 has an engine for a whole chain, with or without a bias and a residual") {
  REQUIRE_FULL_CUDNN();
  const bool convolves = GENERATE(true, false), has_bias = GENERATE(true, false);
  const bool has_residual = GENERATE(true, false);
  CAPTURE(convolves, has_bias, has_residual);
  test::Random random;
  sd::Graph g;
  const auto constant = [&](const sd::Shape& shape) {
    return g.constant(random.tensor<Half>(shape));
  };
  const sd::Layout layout = convolves ? test::nhwc({2, 16, 8, 8}) : sd::Layout{4, 8, 16};
  const sd::Symbol x = g.input<Half>(layout);
  sd::Graph::Named named;
  if (has_bias) named.push_back(sd::bias(constant({16})));
  if (has_residual) named.push_back(sd::residual(g.input<Half>(layout)));
  const sd::Symbol sums = convolves
                              ? g.apply(sd::convolution<Half>(), x, constant({16, 16, 1, 1}), named)
                              : g.apply(sd::linear<Half>(), x, constant({16, 16}), named);
  g.output(tanh(relu(sums) * 0.5));

  const sd::Report report =
      g.policy(sd::Policy().tuned().only_route("whole chain")).check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  CHECK(report.plans.at(0).steps.size() == 1);
}

TEST_CASE("a tuned piece is right when it writes over its residual", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  test::Random random;
  const sd::Layout layout = test::nhwc({2, 32, 8, 8});
  sd::Graph g;
  const sd::Symbol x = g.input<Half>(layout);
  const sd::Symbol w = g.constant(random.tensor<Half>({32, 32, 1, 1}));
  const auto block = [&](const sd::Symbol& input, const sd::Symbol& residual) {
    return relu(g.apply(sd::convolution<Half>(), input, w) + residual) / 4;
  };
  g.output(block(block(x, block(x, x)), x));

  const char* const route = GENERATE("", "whole chain");
  const sd::Policy policy = sd::Policy().tuning_budget(std::chrono::milliseconds(200));
  const sd::FusedGraph built = g.policy(policy.only_route(route)).build(gpu);
  INFO(built.explain());
  CHECK_THAT(built.explain().problem, ContainsSubstring("3 piece(s), 8192 bytes"));
  const Values input = random.values(layout.shape(), sd::DataType::float16);
  test::check_matches(gpu.download<Half>(built(gpu.upload(input.as<Half>(), layout))),
                      sd::reference::forward(g, {input})[0], sd::DataType::float16, {}, 4);
}

TEST_CASE("a graph's second build comes from the cache, and compiles nothing", "[gpu]") {
  REQUIRE_GPU();
  const test::TemporaryFolder folder;
  const Chained problem(true);
  for (const sd::Origin origin : {sd::Origin::tuning, sd::Origin::cache}) {
    sd::Context gpu;
    gpu.use_cache(sd::PlanCache(folder / "plans"));
    const sd::FusedGraph built =
        problem.g.policy(sd::Policy().tuning_budget(std::chrono::milliseconds(300))).build(gpu);
    const sd::Report report = built.explain();
    INFO(report);
    CHECK(report.origin == origin);
    for (const sd::StepReport& step : report.plans.at(0).steps)
      CHECK((origin == sd::Origin::tuning || !step.compiled));
    problem.check(gpu, built(problem.upload(gpu)));
  }
}

TEST_CASE("a graph tells its outputs' layouts, and times its pieces without touching its state",
          "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  sd::Tensor<float> w = gpu.upload(test::filled<float>({64}, 1));
  sd::Graph g;
  const sd::Symbol x = g.input<float>(test::nhwc({2, 64, 3, 3})), weights = g.state(w);
  g.apply_all(sd::sgd<float>().learning_rate(1), {weights, g.input<float>({64})});
  g.output(x.to<Half>());
  g.output(weights * 2);
  const sd::FusedGraph built = g.build(gpu);
  CHECK(built.output_count() == 2);
  CHECK(built.output_layout() == x.layout());
  CHECK(built.output_type() == sd::DataType::float16);
  CHECK(built.output_layout(1) == sd::Layout{64});
  CHECK_REFUSED(built.output_layout(2), sd::InvalidArgument, "no output 2");

  const sd::Report timed = built.time_pieces();
  REQUIRE(timed.plans.size() == 3);
  for (const sd::PlanReport& piece : timed.plans) CHECK(piece.microseconds.value_or(0) > 0);
  CHECK(test::all_equal(gpu.download(w), 1));
}

TEST_CASE("a graph's call allocates nothing, and its replay outlives it", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const auto counter = std::make_shared<test::CountingResource>();
  const sd::Context gpu = sd::Context::on_device(0, counter);
  Chained problem(false);
  const sd::AnyTensor x = problem.upload(gpu);
  auto y = gpu.uninitialized<Half>(problem.expected.shape());

  std::optional<sd::CudaGraph> recorded;
  {
    const sd::FusedGraph built = problem.g.build(gpu);
    const int before = counter->allocations;
    recorded.emplace(gpu, [&] { built.forward(x, y); });
    CHECK(counter->allocations == before);
  }
  recorded->replay();
  problem.check(gpu, y);
}

TEST_CASE("builds share uploaded constants, and can run in the caller's workspace",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const auto counter = std::make_shared<test::CountingResource>();
  const sd::Context gpu = sd::Context::on_device(0, counter);
  sd::Graph g;
  const sd::Symbol x = g.input<float>({2, 3});
  const sd::Symbol shifted = x + g.constant(sd::HostTensor<float>({3}, {1, 2, 3}));
  g.output(shifted / g.apply(sd::reduction<float>(sd::Reducer::sum), shifted));
  g.upload(gpu);

  const int before = counter->allocations;
  const sd::FusedGraph built = g.policy(sd::Policy().caller_workspace()).build(gpu);
  CHECK(counter->allocations == before);

  const auto zeros = gpu.zeros<float>({2, 3});
  auto y = gpu.uninitialized<float>({2, 3});
  CHECK_REFUSED(built.forward(zeros, y), sd::InvalidArgument, "sd::workspace");
  sd::DeviceBuffer<std::uint8_t> memory(gpu, built.workspace_bytes());
  built.forward({zeros}, {y}, {sd::workspace(memory)});
  CHECK(gpu.download(y).at({1, 2}) == 0.25F);
}

TEST_CASE("a graph checks its operands by name, and reads a device constant at each call",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  auto factor = gpu.zeros<float>({4});
  sd::Graph g;
  g.output(g.input<float>({4}, "signal") * g.constant(factor));
  const sd::FusedGraph built = g.build(gpu);

  auto x = gpu.upload(test::filled<float>({4}, 2));
  CHECK_REFUSED(built(gpu.zeros<float>({5})), sd::InvalidArgument, "input \"signal\" is [5]");
  CHECK_REFUSED(built(x, x), sd::InvalidArgument, "1 input(s)");
  CHECK_REFUSED(built.forward(x, x), sd::InvalidArgument, "output 0 overlaps input \"signal\"");
  CHECK_REFUSED(built.forward(x, factor), sd::InvalidArgument, "overlaps the constant [4]");

  auto y = gpu.uninitialized<float>({4});
  CHECK_REFUSED(built.forward(x, y, {sd::workspace(factor)}), sd::InvalidArgument,
                "the workspace overlaps the constant");

  gpu.upload_into(test::filled<float>({4}, 3), factor);
  CHECK(test::all_equal(gpu.download<float>(built(x)), 6));

  g.output(g.constant(gpu.uninitialized<float>({4})));
  CHECK_REFUSED(g.build(gpu), sd::InvalidArgument, "nothing has written it");
}

TEST_CASE("a graph takes an empty batch, and converts on the way", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Shape shape{GENERATE(0, 2), 3, 4, 4};
  sd::Graph g;
  const sd::Symbol x =
      (g.input<std::uint8_t>(shape).to<float>() / 4).to<Half>().laid_out(test::nhwc(shape));
  g.output(g.apply(sd::max_pooling<Half>().window({2, 2}), x) + 1);
  const sd::FusedGraph built = g.build(gpu);
  CHECK(built.explain().plans.size() == 2);

  const auto y = gpu.download<Half>(built(gpu.upload(test::filled<std::uint8_t>(shape, 10))));
  CHECK(y.shape() == sd::Shape{shape[0], 3, 2, 2});
  CHECK(test::all_equal(y, 3.5));
}

}  // namespace fused_graph_test
