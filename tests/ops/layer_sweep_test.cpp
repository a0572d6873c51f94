#include "ops/layer_checks.hpp"
#include "ops/layer_problems.hpp"
#include "support/kernels.hpp"

namespace layer_sweep_test {

constexpr int layers = 850;

TEST_CASE("random layers match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(layers, [&](test::Random& random) {
    test::RandomLayer(random).with_builder([&](const auto& builder, const sd::Policy& policy) {
      INFO(builder.spec());
      using Built = decltype(builder.build(gpu));
      // A route that refuses the problem passes it on to the next.
      for (const std::ptrdiff_t first : {0, 1, 2, 3, 4}) {
        const auto calls = Built::calls_of(builder.spec());
        if (first >= sd::Integer(calls[0].routes().size())) break;
        const auto built =
            test::on_route<Built>(gpu, builder.spec(), policy, [&](const auto& routes) {
              return routes.begin() + first % (routes.end() - routes.begin());
            });
        CHECK(built.workspace_bytes() <= policy.max_workspace());
        check_against_reference(gpu, built, random);
      }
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
  test::sweep(34, [&](test::Random& random) {
    test::RandomLayer(random).with_builder([&](const auto& builder, const sd::Policy& /*policy*/) {
      INFO(builder.spec());
      test::compile_kernels(
          decltype(builder.build(std::declval<const sd::Context&>()))::calls_of(builder.spec()),
          compiled);
    });
  });
}

}  // namespace layer_sweep_test
