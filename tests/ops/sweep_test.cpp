#include "ops/against_reference.hpp"
#include "ops/random_problems.hpp"

namespace sweep_test {

/// Runs the problem on the route that the planner takes, and on one that it might have.
template <class Builder>
void run(const sd::Context& gpu, const Builder& builder, const sd::Policy& policy,
         test::Random& random) {
  INFO(builder.spec());
  using Built = decltype(builder.build(gpu));
  // From the end too, since the last resorts come after the routes that reshape.
  const auto route = [place = random.pick({1, 2, 3, -1, -2})](const auto& routes) {
    const auto size = routes.end() - routes.begin();
    return routes.begin() + (place + 2 * size) % size;
  };
  for (const Built& built :
       {builder.build(gpu), test::on_route<Built>(gpu, builder.spec(), policy, route)}) {
    CHECK(built.workspace_bytes() <= policy.max_workspace());
    test::check_against_reference(gpu, built, random);
  }
}

/// `builder` with one mistake that any window operation can have, and a word of its refusal.
template <class Builder>
std::pair<Builder, const char*> with_mistake(const Builder& builder, test::Random& random) {
  const auto spec = builder.spec();
  const sd::Shape& x = spec.input().shape();
  const sd::Shape& y = spec.output().shape();
  switch (random.between(0, 8)) {
    case 0: return {builder.stride(0), "stride"};
    case 1: return {builder.dilation(sd::Integers::filled(x.rank() - 1, 1)), "dilation"};
    case 2: return {builder.padding(0, -1), "padding"};
    case 3: return {builder.alignment(24), "alignment"};
    case 4: return {builder.output(y.with(2, y[2] + 1)), "output"};
    case 5: return {builder.training(false).input_gradient(x), "training"};
    case 6: return {builder.training().output_gradient(y.with(1, y[1] + 1)), "gradient"};
    case 7: return {builder.input(spec.input().unsqueezed(0).unsqueezed(0).unsqueezed(0)), "input"};
    default: return {builder.input(x.with(x.rank() - 1, 0)), "input"};
  }
}

template <class T, bool transposed>
auto made_invalid(const sd::ConvolutionBuilder<T, transposed>& builder, test::Random& random) {
  const sd::ConvolutionSpec spec = builder.spec();
  const sd::Shape& w = spec.filter().shape();
  switch (random.between(0, 7)) {
    case 0: return std::pair{builder.groups(97), "groups"};
    case 1: return std::pair{builder.filter(spec.filter().unsqueezed(0)), "filter"};
    case 2: return std::pair{builder.filter(w.with(transposed ? 0 : 1, 1009)), "filter"};
    case 3: return std::pair{builder.residual(spec.output().shape().with(1, 1009)), "residual"};
    default: return with_mistake(builder, random);
  }
}

template <class T, bool average>
auto made_invalid(const sd::PoolingBuilder<T, average>& builder, test::Random& random) {
  const std::size_t rank = builder.spec().window().size();
  switch (random.between(0, 5)) {
    case 0: return std::pair{builder.window(sd::Integers::filled(rank % 3 + 1, 1)), "window"};
    case 1: return std::pair{builder.window(sd::Integers::filled(rank, 0)), "window"};
    default: return with_mistake(builder, random);
  }
}

constexpr int convolutions = 900;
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

template <class Builder>
void plan(const Builder& builder, const sd::Policy& policy, test::Random& random) {
  const sd::Report report = builder.check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  for (const sd::PlanReport& call : report.plans)
    CHECK(call.workspace_bytes <= policy.max_workspace());
  const auto invalid = made_invalid(builder, random);
  CHECK_REFUSED(invalid.first.spec(), sd::InvalidArgument, invalid.second);
}

TEST_CASE("random convolutions have a route on an H100, and are refused with one mistake",
          "[sweep]") {
  test::sweep(convolutions, [](test::Random& random) {
    test::with_random_convolution(random, [&](const auto& builder, const sd::Policy& policy) {
      plan(builder, policy, random);
    });
  });
}

TEST_CASE("random poolings have a route on an H100, and are refused with one mistake", "[sweep]") {
  test::sweep(poolings, [](test::Random& random) {
    test::with_random_pooling(random, [&](const auto& builder, const sd::Policy& policy) {
      plan(builder, policy, random);
    });
  });
}

}  // namespace sweep_test
