#include <safednn/detail/planner/request.hpp>

#include "ops/layer_checks.hpp"
#include "ops/layer_problems.hpp"
#include "ops/trials.hpp"
#include "support/kernels.hpp"

namespace layer_sweep_test {

constexpr int layers = 850;

/// On the route that the planner takes, and for some problems on each later one. A route that
/// refuses the problem passes it on to the next.
template <class Builder>
void check(const sd::Context& gpu, test::Drafter& drafter, const Builder& builder,
           const sd::Policy& policy, test::Random& random) {
  using Built = decltype(builder.build(gpu));
  const auto spec = builder.spec();
  INFO(spec);
  const auto check_one = [&](const Built& built) {
    test::Sweep::count("candidates");
    CHECK(built.workspace_bytes() <= policy.max_workspace());
    check_against_reference(gpu, built, random);
  };
  // This loads the kernels that other processes have compiled.
  for (const auto& call : sd::detail::calls_of(spec))
    static_cast<void>(drafter.drafts(call, policy, {}));
  check_one(builder.build(gpu));
  if (random.problem() >= test::RandomLayer::families && !random.one_in(8)) return;
  if constexpr (std::is_constructible_v<Built, const sd::Context&, decltype(spec),
                                        sd::detail::BuildRequest>) {
    const auto count = static_cast<std::ptrdiff_t>(sd::detail::calls_of(spec)[0].routes().size());
    for (std::ptrdiff_t first = 1; first < count; ++first) {
      check_one(test::on_route<Built>(gpu, spec, policy, [&](const auto& routes) {
        return routes.begin() + first % (routes.end() - routes.begin());
      }));
    }
  }
}

TEST_CASE("random layers match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Drafter drafter(gpu);
  test::sweep_families(900, [&](test::Random& random) {
    test::RandomLayer(random).with_builder([&](const auto& builder, const sd::Policy& policy) {
      check(gpu, drafter, builder, policy, random);
    });
  });
}

TEST_CASE("random layers have a route on an H100", "[sweep]") {
  const sd::GpuProfile profile = sd::GpuProfile::h100();
  test::sweep(layers, [&](test::Random& random) {
    test::RandomLayer(random).with_builder([&](const auto& builder, const sd::Policy& policy) {
      const sd::Report report = builder.check(profile);
      INFO(report);
      REQUIRE(report.ok());
      for (const sd::PlanReport& call : report.plans)
        CHECK(call.workspace_bytes <= policy.max_workspace());
    });
  });
}

TEST_CASE("the kernels of random layers compile", "[sweep]") {
  std::set<std::string> compiled;
  test::sweep(38, [&](test::Random& random) {
    test::RandomLayer(random).with_builder([&](const auto& builder, const sd::Policy& /*policy*/) {
      INFO(builder.spec());
      test::compile_kernels(sd::detail::calls_of(builder.spec()), compiled);
    });
  });
}

}  // namespace layer_sweep_test
