// The library's own kernel for depthwise layers, small groups and few channels.

#include <safednn/detail/kernels/register_tiles.hpp>

#include "ops/convolution/tile_cases.hpp"

namespace register_tiles_test {

using test::nhwc;

auto depthwise(sd::DataType type, const sd::Layout& x, const sd::Integers& window) {
  return sd::convolution(type)
      .input(x)
      .filter(sd::detail::image_shape(x.shape()[1], 1, window))
      .groups(x.shape()[1])
      .padding(sd::Padding::same_upper);
}

TEST_CASE("every pass of a depthwise layer runs in register tiles by default, with its epilogue") {
  const sd::DataType type =
      GENERATE(sd::DataType::float16, sd::DataType::bfloat16, sd::DataType::float32);
  const auto [shape, window] =
      GENERATE(table<sd::Shape, sd::Integers>({{{32, 144, 56, 56}, {3, 3}},
                                               {{32, 192, 28, 28}, {7, 7}},
                                               {{8, 128, 56, 56}, {31, 31}},
                                               {{16, 512, 500}, {31}},
                                               {{2, 64, 8192}, {1000}},
                                               {{2, 96, 16, 56, 56}, {3, 3, 3}}}));
  const auto builder =
      depthwise(type, GENERATE(true, false) ? nhwc(shape) : shape, window).stride(GENERATE(1, 2));
  const sd::Report report =
      builder.bias().activation(sd::Activation::relu()).training().check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  CHECK(report.plans[0].steps.size() == 1);
  for (std::size_t call = 0; call < 5; ++call) CHECK(report.plans[call].route == "register tiles");
}

TEST_CASE("register tiles compile for the oldest GPU, and with 64-bit indices") {
  const auto spec =
      depthwise(sd::DataType::bfloat16, nhwc({2, 24, 9, 9}), {3, 3}).stride(2).training().spec();
  const auto calls = sd::detail::calls_of(spec);
  sd::detail::Route route{sd::Policy()};
  const auto& routes = calls.at(GENERATE(0U, 1U, 3U)).routes();
  routes[routes.size() - 2].write(route);
  sd::detail::KernelCall call =
      dynamic_cast<const sd::detail::KernelStep&>(*route.steps()[0]).call();
  CHECK_THAT(call.name(), StartsWith("register"));
  call.widen_index_for(std::int64_t{1} << 40);
  CHECK_THAT(sd::detail::Compiler().compile(call.source(), 75), StartsWith("\177ELF"));
}

TEST_CASE("register tiles match the reference on long windows and many channels",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::DataType half = sd::DataType::float16;
  const auto dense = sd::convolution<void>(sd::DataType::float32)
                         .input({2, 300, 5, 8})
                         .filter({12, 300, 3, 3})
                         .padding(1);
  const auto builder = GENERATE_COPY(
      depthwise(half, nhwc({2, 24, 9, 11}), {3, 3}).stride(2), depthwise(half, {2, 3, 200}, {77}),
      depthwise(half, nhwc({1, 4, 15, 40}), {13, 35}), dense,
      dense.input(nhwc({2, 16, 90})).filter(nhwc({16, 8, 45})).groups(2));
  test::Random random;
  CHECK(test::check_tiled_routes(gpu, builder.bias().residual().training(), {}, "register tiles",
                                 random) == 3);
}

TEST_CASE("random convolutions in register tiles match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(96, [&](test::Random& random) {
    test::with_random_convolution(random, [&](const auto& builder, const sd::Policy& policy) {
      test::check_tiled_routes(gpu, builder, policy, "register tiles", random);
    });
  });
}

TEST_CASE("random depthwise convolutions match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(96, [&](test::Random& random) {
    test::RandomProblem p(random);
    p.draw_window(random, /*spill=*/true);
    std::int64_t& width = p.extents[p.rank - 1];
    if (random.one_in(2)) width = sd::detail::round_up<std::int64_t>(width, random.pick({4, 7, 8}));
    if (p.rank == 1 && random.one_in(2)) {
      p.size[0] = random.between(8, 80);
      width += 80 * p.dilation[0];
    }
    const std::int64_t channels = random.pick({2, 3, 4, 8, 10, 24, 72});
    const sd::Layout x =
        p.layout(random, sd::detail::image_shape(random.between(1, 5), channels, p.extents), true);
    const sd::Layout w = p.layout(random, sd::detail::image_shape(channels, 1, p.size), true);
    const auto builder = p.with_window(sd::convolution(p.type).input(x).filter(w).groups(channels))
                             .flip_filter(random.one_in(4));
    CHECK(test::check_tiled_routes(gpu, with_random_fusion(random, p, builder), p.policy,
                                   "register tiles", random) > 0);
  });
}

}  // namespace register_tiles_test
