// The library's own kernel for convolutions of few pixels.

#include <safednn/detail/core/text.hpp>
#include <safednn/detail/jit/compiler.hpp>
#include <safednn/detail/kernels/small_convolution.hpp>

#include "ops/against_reference.hpp"
#include "ops/convolution/tile_cases.hpp"

namespace small_convolution_test {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
using sd::detail::message;
using test::nhwc;

sd::Policy small_tiles() { return sd::Policy().only_route("small tiles"); }

using Case = test::TileCase<1>;

/// No extent is a multiple of the tile's.
Case each_tiling() {
  return GENERATE(Case{57, 8, 168, 1, {32, 32, 1}}, Case{57, 40, 72, 1, {32, 32, 2}},
                  Case{57, 16, 40, 3, {32, 32, 4}}, Case{27, 24, 104, 3, {32, 32, 8}},
                  Case{70, 8, 56, 1, {32, 16, 1}}, Case{50, 40, 56, 1, {32, 16, 2}},
                  Case{35, 72, 56, 1, {32, 16, 4}}, Case{13, 24, 200, 3, {32, 16, 8}},
                  Case{7, 8, 24, 1, {16, 16, 1}}, Case{7, 40, 24, 1, {16, 16, 2}},
                  Case{7, 8, 24, 3, {16, 16, 4}}, Case{7, 168, 24, 3, {16, 16, 8}});
}

sd::detail::SmallTiling best_tiling(const Case& c) {
  return sd::detail::SmallTiling::all(c.pass(), test::h100()).front();
}

TEST_CASE("small tiles shrink as the result does, and compile from Ampere on") {
  const Case c = each_tiling();
  const sd::detail::SmallTiling tiling = best_tiling(c);
  CHECK(sd::Integers{tiling.pixels, tiling.filters, tiling.parts} == c.tiling);

  sd::detail::KernelCall call = sd::detail::small_convolution_kernel(c.pass(), tiling);
  if (c.channels == 168) call.widen_index_for(std::int64_t{1} << 40);
  CHECK_THAT(sd::detail::Compiler().compile(call.source(), 80), StartsWith("\177ELF"));
}

TEST_CASE("small tiles share out a long sum even when there are tiles enough") {
  CHECK(best_tiling({1, 1024, 32000, 1, {}}).parts == 1);
  CHECK(best_tiling({1, 8192, 32000, 1, {}}).parts == 8);
  CHECK(best_tiling({131, 432, 8, 3, {}}).parts == 4);
}

TEST_CASE("another size can keep the small tiling of its neighbour") {
  const Case fewer{35, 72, 56, 1, {}}, more{57, 72, 56, 1, {}};
  const std::string kept = best_tiling(fewer).id();
  REQUIRE(best_tiling(more).id() != kept);
  const auto all = sd::detail::SmallTiling::all(more.pass(), test::h100());
  const auto same =
      std::find_if(all.begin(), all.end(), [&](const auto& one) { return one.id() == kept; });
  REQUIRE(same != all.end());
  CHECK(sd::detail::small_convolution_kernel(more.pass(), *same).source() ==
        sd::detail::small_convolution_kernel(fewer.pass(), best_tiling(fewer)).source());
}

TEST_CASE("small tiles are offered only for what they take") {
  const auto offered = [](const auto& builder) {
    return builder.policy(small_tiles()).check(sd::GpuProfile::h100()).ok();
  };
  const auto usual = Case{14, 256, 256, 3, {}}.builder();
  CHECK(offered(usual.bias().residual()));
  CHECK_FALSE(offered(usual.input(nhwc({32, 256, 14, 14}))));
  CHECK_FALSE(offered(usual.input({1, 256, 14, 14})));
  CHECK_FALSE(offered(usual.residual(sd::Layout{1, 256, 14, 14})));
  CHECK_FALSE(offered(usual.filter(nhwc({252, 256, 3, 3}))));
  CHECK_FALSE(offered(usual.filter(nhwc({256, 128, 3, 3})).groups(2)));
  CHECK_FALSE(offered(usual.flip_filter()));
  CHECK_FALSE(offered(usual.alignment(2)));
  CHECK_FALSE(offered(Case{17, 8, 8, 17, {}}.builder()));
  CHECK_FALSE(offered(Case{3, 912, 8, 3, {}}.builder()));
  CHECK_THAT(message(usual.flip_filter().policy(small_tiles()).check(sd::GpuProfile::h100())),
             ContainsSubstring("only_route() names none of this call's routes") &&
                 ContainsSubstring("\n  register tiles\n"));
}

TEST_CASE("small tiles match the reference in each tiling", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto builder = each_tiling().builder().bias().residual().activation(sd::Activation::relu());
  CHECK(test::check_built(gpu, builder.policy(small_tiles())).plans[0].steps.size() == 1);
}

TEST_CASE("small tiles give a transposed convolution's data gradient, and accumulate", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto builder = sd::transposed_convolution<sd::half>()
                           .input(nhwc({2, 16, 5, 7}))
                           .filter(nhwc({16, 24, 3, 3}))
                           .stride(2)
                           .training();
  const auto is_ours = [](const auto& route) { return route.name == "small tiles"; };
  const auto conv = test::on_route<decltype(builder.build(gpu))>(
      gpu, builder.spec(), {},
      [&](const auto& routes) { return std::find_if(routes.begin(), routes.end(), is_ours); });
  for (const sd::PlanReport& plan : conv.explain().plans)
    CHECK((plan.route == "small tiles") == sd::detail::starts_with(plan.call, "backward_data"));
  test::Random random;
  test::check_against_reference(gpu, conv, random);
}

TEST_CASE("random convolutions match the reference in small tiles", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(96, [&](test::Random& random) {
    test::RandomProblem p(random);
    p.draw_window(random, /*spill=*/true);
    p.alignment = 16;
    p.policy = small_tiles();
    const auto shape = [&](std::int64_t outer, std::int64_t channels, const sd::Integers& extents) {
      return nhwc(sd::detail::image_shape(outer, channels, extents));
    };
    // Many outputs of few terms, or the reverse.
    const bool is_deep = random.one_in(2);
    const std::int64_t c = 8 * random.between(1, is_deep ? 12 : 2);
    const std::int64_t k = 8 * random.between(1, is_deep ? 8 : 40);
    auto builder = p.with_window(
        sd::convolution(random.one_in(2) || test::is_turing() ? sd::DataType::float16
                                                              : sd::DataType::bfloat16)
            .input(shape(random.between(1, is_deep ? 3 : 24), c, p.extents))
            .filter(shape(k, c, p.size)));
    // Extents of 1 can leave the format of the input and the filter open.
    builder = builder.output(nhwc(builder.spec().output().shape()));
    test::check_against_reference(gpu, with_random_epilogue(random, builder).build(gpu), random);
  });
}

}  // namespace small_convolution_test
