// Tuning on a GPU.

#include <limits>
#include <safednn/detail/planner/recipe.hpp>
#include <safednn/ops/common/product_routes.hpp>

#include "ops/attention/checks.hpp"
#include "support/kernels.hpp"

namespace testbed_test {

using namespace sd::detail;  // NOLINT(google-build-using-namespace)
using test::nhwc;

template <class T>
sd::ConvolutionBuilder<T> layer(const sd::Layout& x, const sd::Layout& w) {
  return sd::convolution<T>().input(x).filter(w).padding(1).policy(
      sd::Policy().tuned().allow_tf32());
}

/// The winners are timed again here, in turns, with none of the tuner's code.
template <class T>
void check_five_tunings(const sd::ConvolutionBuilder<T>& builder) {
  const sd::Context gpu;
  const sd::ConvolutionSpec spec = builder.spec();
  test::Random random;
  const auto x = gpu.upload(random.tensor<T>(spec.input().shape()), spec.input());
  const auto w = gpu.upload(random.tensor<T>(spec.filter().shape()), spec.filter());
  auto y = gpu.uninitialized<T>(spec.output());
  std::vector<sd::Convolution<T>> winners;
  while (winners.size() < 5) winners.push_back(builder.build(gpu));

  // Only now, so that all of them record the same workspace.
  std::vector<sd::CudaGraph> graphs;
  std::string choices;
  for (const sd::Convolution<T>& conv : winners) {
    choices += recipe_text(conv.explain()) + '\n';
    graphs.emplace_back(gpu, [&] {
      for (int i = 0; i < 20; ++i) conv.forward(x, w, y);
    });
  }
  std::vector<double> times(graphs.size(), std::numeric_limits<double>::max());
  for (std::size_t turn = 0; turn < 20 * graphs.size(); ++turn) {
    const std::size_t i = turn % graphs.size();
    graphs[i].replay();
    const sd::Event start(gpu.stream());
    graphs[i].replay();
    times[i] = std::min(times[i], sd::Event(gpu.stream()).since(start).count());
  }
  CAPTURE(spec, choices, times);
  const auto [least, most] = std::minmax_element(times.begin(), times.end());
  CHECK(*most <= 1.03 * *least);
}

TEST_CASE("five tunings of a problem pick kernels within 3% of each other", "[gpu][timing]") {
  REQUIRE_GPU();
  check_five_tunings(layer<sd::half>(nhwc({16, 256, 14, 14}), nhwc({256, 256, 3, 3})));
  check_five_tunings(layer<float>({2, 128, 28, 28}, {128, 128, 3, 3}));
}

TEST_CASE("a route that is fast because it leaves something out loses", "[gpu][timing]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::ConvolutionSpec spec = layer<float>({2, 8, 9, 9}, {8, 8, 3, 3}).spec();
  const bool clears = GENERATE(false, true);
  std::vector<CallDefinition> calls = sd::detail::calls_of(spec);
  calls[0].route("cheating", [&](Route& route) {
    const TensorRef y{3, spec.type(), spec.output(), 16};
    route.add(kernel_step("clear", zero_kernel(clears ? y : y.narrowed(0, 0, 1))));
  });
  const sd::Convolution<float> conv(
      gpu, spec, {"rigged", spec, test::given_calls(calls), sd::Policy().tuned()});
  CHECK_THAT(conv.explain().to_string(), ContainsSubstring("\"cheating\": gives wrong values"));
  test::Random random;
  test::check_against_reference(gpu, conv, random);
}

template <class T>
void check_a_lost_term_loses(std::int64_t terms, const sd::Activation& activation) {
  const sd::Context gpu;
  const sd::LinearSpec spec =
      sd::linear<T>().input({64, terms}).weight({64, terms}).activation(activation).spec();
  INFO(spec);
  std::vector<CallDefinition> calls = sd::detail::calls_of(spec);
  const auto product_of = [&](std::int64_t used) {
    const TensorRef x{1, spec.type(), spec.input(), 16}, w{2, spec.type(), spec.weight(), 16};
    MatrixProduct product{x.narrowed(1, 0, used),
                          transposed(w.narrowed(1, 0, used)),
                          {3, spec.type(), spec.output(), 16}};
    product.epilogue.activation = activation;
    return product;
  };
  calls[0].routes().clear();
  calls[0].route("short", [&](Route& route) { write_product(route, "", product_of(terms - 1)); });
  calls[0].last_resort(
      "direct", [&](Route& route) { write_row_reduction(route, product_rows(product_of(terms))); });
  const sd::Linear<T> rigged(gpu, spec,
                             {"rigged", spec, test::given_calls(calls), sd::Policy().tuned()});
  INFO(rigged.explain());
  CHECK(rigged.explain().plans[0].route == "direct");

  const sd::Report honest =
      sd::Linear<T>(
          gpu, spec,
          {"honest", spec, test::given_calls(sd::detail::calls_of(spec)), sd::Policy().tuned()})
          .explain();
  CHECK_THAT(honest.to_string(), ContainsSubstring("check: agrees") && !ContainsSubstring("gives"));
}

TEST_CASE("a product that drops its last term loses, and one that does not is believed", "[gpu]") {
  REQUIRE_GPU();
  check_a_lost_term_loses<sd::half>(2561, sd::Activation::identity());
  check_a_lost_term_loses<sd::half>(2561, sd::Activation::gelu());
  check_a_lost_term_loses<sd::bfloat16>(65537, sd::Activation::identity());
}

TEST_CASE("tuning makes do with the memory that there is, and gives it back", "[gpu]") {
  REQUIRE_GPU();
  const auto resource = std::make_shared<test::CountingResource>();
  sd::Context gpu = sd::Context::on_device(0, resource);
  const sd::PlanCache cache;
  gpu.use_cache(cache);
  const auto builder = layer<float>({8, 32, 16, 16}, {32, 32, 3, 3});

  resource->budget = 1000;
  CHECK_THAT(builder.build(gpu).explain().to_string(), ContainsSubstring("for want of memory"));

  resource->budget = 900'000;  // The operands, a copy of the result, and a little.
  const sd::Report report = builder.build(gpu).explain();
  CHECK(report.plans[0].trials.size() > 1);
  CHECK_THAT(report.to_string(),
             ContainsSubstring("could not allocate") && ContainsSubstring("cut short"));
  CHECK(resource->live_bytes == gpu.workspace_bytes());

  resource->budget = std::numeric_limits<std::size_t>::max();
  CHECK(builder.build(gpu).explain().origin == sd::Origin::tuning);  // Neither choice was kept.
  CHECK(builder.build(gpu).explain().origin == sd::Origin::cache);
}

TEST_CASE("operations that draw random numbers, or have no choice, can be tuned too", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Policy policy = sd::Policy().tuned().deterministic();
  const sd::Shape heads{2, 2, 64, 32};
  const auto attention = sd::attention<sd::half>().query(heads).key(heads).value(heads);
  for (const sd::Report& report :
       {test::check_built(gpu, attention.dropout(0.25).seed(1).training().policy(policy)),
        sd::dropout<float>().input(heads).probability(0.5).seed(1).policy(policy).check(gpu),
        sd::conversion<float, sd::half>().input(heads).policy(policy).check(gpu)}) {
    CHECK(report.plans.at(0).microseconds > 0);
    CHECK_THAT(report.to_string(), !ContainsSubstring("gives"));
  }
}

TEST_CASE("what the progress callback throws ends the build, and the context goes on", "[gpu]") {
  REQUIRE_GPU();
  sd::Context gpu;
  const auto builder = layer<float>({2, 8, 9, 9}, {8, 8, 3, 3});
  gpu.on_tuning([](const sd::TuningProgress& progress) {
    if (progress.candidates == 2) throw sd::Error(message("enough of ", progress.problem));
  });
  CHECK_REFUSED(builder.build(gpu), sd::Error, "enough of convolution<float>");
  gpu.on_tuning(nullptr);
  test::check_built(gpu, builder);
}

}  // namespace testbed_test
