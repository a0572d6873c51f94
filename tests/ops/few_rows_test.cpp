// The kernel for a float product of a few rows.

#include "ops/convolution/tile_cases.hpp"
#include "ops/layer_checks.hpp"

namespace few_rows_test {

sd::Policy few_rows() { return sd::Policy().only_route("few rows"); }

TEST_CASE("the kernel for few rows takes up to eight, of floats in whole words") {
  const auto offered = [](const auto& builder) {
    return builder.policy(few_rows()).check(sd::GpuProfile::h100()).ok();
  };
  const auto layer = sd::linear<float>().input({8, 4096}).weight({11008, 4096}).bias();
  CHECK(layer.check(sd::GpuProfile::h100()).plans.at(0).route == "few rows");
  CHECK(offered(layer.input({2, 3, 4096})));
  CHECK_FALSE(offered(layer.input({9, 4096})));
  CHECK_FALSE(offered(layer.alignment(4)));
  CHECK_FALSE(offered(layer.input({8, 4095}).weight({11008, 4095})));
  CHECK_FALSE(offered(sd::linear<double>().input({8, 4096}).weight({11008, 4096})));
}

TEST_CASE("random linear layers of few rows match the reference", "[gpu][sweep][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(24, [&](test::Random& random) {
    const std::int64_t inputs = 4 * random.between(1, random.pick({8, 300, 5000}));
    const auto builder = sd::linear<float>()
                             .input({random.between(1, 8), inputs})
                             .weight({random.between(1, 70), inputs});
    CHECK(test::check_tiled_routes(gpu, with_random_epilogue(random, builder), {}, "few rows",
                                   random) == 1);
  });
}

}  // namespace few_rows_test
