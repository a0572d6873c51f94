#include <safednn/detail/planner/operation_state.hpp>

#include "ops/indexing/trials.hpp"
#include "support/operands.hpp"

namespace indexing_gpu_test {

using indexing_trials::Trial;
using indexing_trials::Values;

/// Runs each route, and compares the whole of each buffer.
void check_trial(const sd::Context& gpu, const Trial& trial) {
  const auto& parameters = trial.call.parameters();
  for (const sd::detail::RouteOption& route : trial.call.routes()) {
    INFO(trial.problem << "\n" << trial.call.name() << ", " << route.name);
    sd::detail::CallDefinition only = trial.call;
    only.routes() = {route};
    std::vector<sd::AnyView> buffers, views;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const sd::detail::Parameter& one = parameters[i];
      buffers.push_back(test::uploaded(gpu, one.type, trial.before[i].shape(), trial.before[i]));
      views.push_back(buffers[i].as(one.layout, indexing_trials::margin_of(one)));
    }
    sd::detail::OperationState state(
        gpu.state(), {"trial", "", {only}, {}},
        [&](const sd::detail::Request& request) { return plan_on(*gpu.state(), request); });
    const sd::AnyView result = views.back();
    views.pop_back();
    const auto marked = sd::accumulate(result);
    if (only.accumulates()) {
      state.run(only.variant().call, {views, sd::Gradient<void>(marked)}, {});
    } else {
      state.run(only.variant().call, {views, result}, {});
    }

    test::Allowance exactly;
    exactly.takes_nan = true;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      INFO(parameters[i].name);
      const Values actual = sd::detail::with_element_type(buffers[i].type(), [&](auto zero) {
        return gpu.download<decltype(zero)>(buffers[i]).template as<double>();
      });
      test::check_judgement(test::judge(actual, trial.after[i], exactly), route.name);
    }
  }
}

TEST_CASE("every indexing kernel matches the reference", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  for (const Trial& trial : indexing_trials::chosen_trials()) check_trial(gpu, trial);
}

TEST_CASE("random indexings match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep_families(9, [&](test::Random& random) {
    for (const Trial& trial : indexing_trials::random_trials(random)) check_trial(gpu, trial);
  });
}

TEST_CASE("an index out of range is reported, and touches nothing", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  sd::HostTensor<std::int64_t> wrong({20});
  wrong.values()[1] = std::int64_t{1} << 40;
  wrong.values()[19] = -4;
  const auto indices = gpu.upload(wrong);
  const auto x = gpu.upload(sd::HostTensor<float>({3}, {4, 5, 6}));
  const auto ones = gpu.upload(test::filled<float>({20}, 1));
  const auto reported = [&](const sd::Tensor<float>& y, const char* operand) {
    CHECK_REFUSED(gpu.download(y), sd::InvalidArgument, operand, "from -3 to 2");
    return gpu.download(y).values();
  };

  const auto gather =
      sd::gather<float>().input({3}).indices<std::int64_t>({20}).axis(0).training().build(gpu);
  const std::vector<float> y = reported(gather(x, indices), "a gather's indices");
  CHECK((y[0] == 4 && std::isnan(y[1]) && std::isnan(y[19])));
  auto dx = gpu.uninitialized<float>({3});
  gather.backward(indices, ones, dx);
  CHECK(reported(dx, "a gather's indices") == std::vector<float>{18, 0, 0});

  const auto scatter = sd::scatter_elements<float>().input({3}).indices<std::int64_t>({20}).axis(0);
  CHECK(reported(scatter.build(gpu)(x, indices, ones), "a scatter's indices") ==
        std::vector<float>{1, 5, 6});
}

TEST_CASE("a cumulative sum of a million keeps its precision", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto x = test::filled<float>({1 << 20}, 0.1);
  const auto policy = GENERATE(sd::Policy(), sd::Policy().workspace_limit(0));
  const auto sum = sd::cumulative_sum<float>().input(x.shape()).axis(0).policy(policy).build(gpu);
  test::Allowance few_roundings;
  few_roundings.relative = 1e-6;
  test::check_judgement(test::judge(gpu.download(sum(gpu.upload(x))).as<double>(),
                                    sd::reference::forward(sum.spec(), x.as<double>()),
                                    few_roundings));
}

TEST_CASE("a gather with a chain, and a top k, give in a graph what the host does", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const auto table = random.integers<float>({9, 40}, -50, 50);
  const auto scales = random.integers<float>({5, 1}, 1, 9),
             shifts = random.integers<float>({40}, 0, 9);
  const auto ids = random.integers<std::int32_t>({5}, -9, 8);
  sd::Graph g;
  const sd::Symbol rows =
      g.apply(sd::gather<float>().axis(0), g.constant(table), g.input<std::int32_t>({5}));
  const sd::Symbol scores = g.output(rows * g.constant(scales) + g.constant(shifts));
  for (const sd::Symbol& result : g.apply_all(sd::top_k<float>().k(3), scores)) g.output(result);
  const std::vector<Values> expected = sd::reference::forward(g, {ids.as<double>()});

  auto y = gpu.uninitialized<float>({5, 40}), values = gpu.uninitialized<float>({5, 3});
  auto indices = gpu.uninitialized<std::int64_t>({5, 3});
  g.build(gpu).forward({gpu.upload(ids)}, {y, values, indices});
  test::check_equal(gpu.download(y), expected[0]);
  test::check_equal(gpu.download(values), expected[1]);
  test::check_equal(gpu.download(indices), expected[2]);

  const auto eager = sd::top_k<float>().input(y.layout()).k(3).build(gpu)(y);
  test::check_equal(gpu.download(eager.values), expected[1]);
  test::check_equal(gpu.download(eager.indices), expected[2]);
}

}  // namespace indexing_gpu_test
