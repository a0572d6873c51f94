// The kernel for a product of a few rows.

#include "ops/convolution/tile_cases.hpp"
#include "ops/layer_checks.hpp"

namespace few_rows_test {

sd::Policy few_rows() { return sd::Policy().only_route("few rows"); }

TEST_CASE("the kernel for few rows takes up to eight, in whole words") {
  const auto offered = [](const auto& builder) {
    return builder.policy(few_rows()).check(sd::GpuProfile::h100()).ok();
  };
  const auto layer = sd::linear<float>().input({8, 4096}).weight({11008, 4096}).bias();
  CHECK(layer.check(sd::GpuProfile::h100()).plans.at(0).route == "few rows");
  CHECK(offered(layer.input({2, 3, 4096})));
  CHECK(offered(sd::linear<sd::half>().input({1, 4096}).weight({11007, 4096})));
  CHECK_FALSE(offered(layer.input({9, 4096})));
  CHECK_FALSE(offered(layer.alignment(4)));
  CHECK_FALSE(offered(layer.input({8, 4095}).weight({11008, 4095})));
  CHECK_FALSE(offered(sd::linear<double>().input({8, 4096}).weight({11008, 4096})));
}

TEST_CASE("the kernel for few rows fits and compiles from Turing on") {
  const sd::detail::Platform on{GENERATE(75, 86), 40};
  const auto routes =
      sd::detail::calls_of(sd::linear<sd::half>().input({8, 4096}).weight({64, 4096}).spec())
          .at(0)
          .routes();
  sd::detail::Route route(sd::Policy(), on);
  std::find_if(routes.begin(), routes.end(), [](const auto& one) {
    return one.name == "few rows";
  })->write(route);
  const auto call = dynamic_cast<const sd::detail::KernelStep&>(*route.steps().at(0)).call();
  CHECK(call.block_shape().shared_bytes + (9 << 10) <= on.shared_bytes());
  CHECK_THAT(sd::detail::Compiler().compile(call.source(), on.architecture), StartsWith("\177ELF"));
}

TEST_CASE("random linear layers of few rows match the reference", "[gpu][sweep][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(48, [&](test::Random& random) {
    const auto check = [&](auto zero) {
      const std::int64_t inputs =
          sd::Integer(16 / sizeof zero) * random.between(1, random.pick({8, 300, 3000}));
      const auto builder =
          sd::linear<decltype(zero)>()
              .input({random.between(1, 8), inputs})
              .weight({random.between(1, inputs < 3000 ? random.pick({70, 5000}) : 70), inputs});
      CHECK(test::check_tiled_routes(gpu, with_random_epilogue(random, builder), {}, "few rows",
                                     random) == 1);
    };
    const std::int64_t type = random.between(0, 2);
    type == 0 ? check(0.0F) : type == 1 ? check(sd::half()) : check(sd::bfloat16());
  });
}

}  // namespace few_rows_test
