#include "ops/random_problems.hpp"

namespace sweep_test {

using test::Guarded;

template <class T>
void check_against_reference(const sd::Context& gpu, const sd::Convolution<T>& convolution,
                             test::Random& random) {
  const sd::ConvolutionSpec& spec = convolution.spec();
  const sd::Policy policy = convolution.explain().policy;
  const Guarded x(gpu, spec.type(), spec.input(), spec.alignment(), random);
  const Guarded w(gpu, spec.type(), spec.filter(), spec.alignment(), random);
  const Guarded y(gpu, spec.type(), spec.output(), spec.alignment());
  convolution.forward(x.view(), w.view(), y.view());
  test::check_matches(y, sd::reference::forward(spec, x.initial(), w.initial()), policy);
}

template <class T>
void check_against_reference(const sd::Context& gpu, const sd::Pooling<T>& pooling,
                             test::Random& random) {
  const sd::PoolingSpec& spec = pooling.spec();
  const Guarded x(gpu, spec.type(), spec.input(), spec.alignment(), random);
  const Guarded y(gpu, spec.type(), spec.output(), spec.alignment());
  pooling.forward(x.view(), y.view());
  test::check_matches(y, sd::reference::forward(spec, x.initial()));
}

/// Runs the problem on the route that the planner takes, and on one that it might have.
template <class Builder>
void run(const sd::Context& gpu, const Builder& builder, const sd::Policy& policy,
         test::Random& random) {
  INFO(builder.spec());
  using Built = decltype(builder.build(gpu));
  const auto route = static_cast<std::size_t>(random.between(1, 5));
  for (const Built& built :
       {builder.build(gpu), test::on_route<Built>(gpu, builder.spec(), policy, route)}) {
    INFO(built.explain());
    CHECK(built.workspace_bytes() <= policy.max_workspace());
    check_against_reference(gpu, built, random);
  }
}

template <class Builder>
void plan(const Builder& builder, const sd::Policy& policy) {
  const sd::Report report = builder.check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  for (const sd::PlanReport& call : report.plans)
    CHECK(call.workspace_bytes <= policy.max_workspace());
}

constexpr int convolutions = 800;
constexpr int poolings = 400;

TEST_CASE("random convolutions match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(convolutions, [&](test::Random& random) {
    test::with_random_convolution(random, [&](const auto& builder, const sd::Policy& policy) {
      run(gpu, builder, policy, random);
    });
  });
}

TEST_CASE("random poolings match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(poolings, [&](test::Random& random) {
    test::with_random_pooling(random, [&](const auto& builder, const sd::Policy& policy) {
      run(gpu, builder, policy, random);
    });
  });
}

TEST_CASE("random convolutions have a route on an H100", "[sweep]") {
  test::sweep(convolutions, [](test::Random& random) {
    test::with_random_convolution(
        random, [](const auto& builder, const sd::Policy& policy) { plan(builder, policy); });
  });
}

TEST_CASE("random poolings have a route on an H100", "[sweep]") {
  test::sweep(poolings, [](test::Random& random) {
    test::with_random_pooling(
        random, [](const auto& builder, const sd::Policy& policy) { plan(builder, policy); });
  });
}

}  // namespace sweep_test
