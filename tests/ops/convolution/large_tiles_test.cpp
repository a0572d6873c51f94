// The library's own kernels for convolutions and linear layers from Ampere on.

#include <future>
#include <safednn/detail/jit/compiler.hpp>
#include <safednn/detail/platform/output_file.hpp>
#include <safednn/ops/common/tile_routes.hpp>

#include "ops/convolution/tile_cases.hpp"
#include "ops/layer_checks.hpp"

namespace large_tiles_test {

using test::nhwc;
using test::require_large_tiles;

sd::Policy large_tiles() { return sd::Policy().only_route("large tiles"); }
sd::Policy no_copy() { return sd::Policy().only_route("large tiles, no copy"); }

using Case = test::TileCase<2>;

TEST_CASE("large tiles grow as the result does") {
  const auto best = [](const Case& c) {
    return sd::detail::Sm90Tiling::all(c.pass(), 1, test::h100())[0];
  };
  CHECK(best({5, 72, 56, 3, {}}).id() == "64x64");
  const sd::detail::LargeTiling large = best({200, 256, 256, 3, {}});
  CHECK(large.rows >= 128);
  CHECK(large.columns >= 128);
}

TEST_CASE("each large tiling compiles, for one of the passes") {
  using namespace sd::detail;  // NOLINT(google-build-using-namespace)
  ConvolutionPass pass = Case{47, 64, 72, 3, {}}.pass();
  const std::vector<LargeTiling> tilings = Sm90Tiling::all(pass, 1, test::h100());
  for (std::size_t i = 0; i < tilings.size(); ++i) {
    pass.pass = static_cast<Pass>(i % 3);
    KernelCall call = sm90_convolution_kernel(pass, tilings[i]);
    CHECK(call.block_shape().shared_bytes > 114 << 10);
    CHECK(call.block_shape().shared_bytes <= 227 << 10);
    if (i % 2 == 0) call.widen_index_for(std::int64_t{1} << 40);
    CHECK_THAT(Compiler().compile(call.source(), 90), StartsWith("\177ELF"));
  }
}

TEST_CASE("large tiles compile for groups, and for a float result of 16-bit factors") {
  using namespace sd::detail;  // NOLINT(google-build-using-namespace)
  ConvolutionPass pass = Case{47, 64, 64, 3, {}}.pass();
  pass.pass = Pass::backward_data;
  if (GENERATE(true, false)) {
    pass.geometry.groups = 4;
    pass.w.layout = nhwc({64, 16, 3, 3});
  } else {
    pass.x.type = sd::DataType::float32;
  }
  REQUIRE(suits_large_tiles(pass));
  const std::string source = sm90_convolution_kernel(pass, {128, 64}).source();
  CHECK_THAT(source, ContainsSubstring("using T = half;"));
  CHECK_THAT(Compiler().compile(source, 90), StartsWith("\177ELF"));
}

TEST_CASE("large tiles compile for a filter gradient in TF32") {
  using namespace sd::detail;  // NOLINT(google-build-using-namespace)
  ConvolutionPass pass = Case{47, 64, 72, 3, {}}.pass();
  pass.pass = Pass::backward_filter;
  pass.x.type = pass.w.type = pass.y.type = sd::DataType::float32;
  pass.y.layout = LargeProduct(pass).layout_for(pass, pass.y, sector_bytes);
  CHECK(pass.y.layout.strides() == sd::Integers{47 * 47, 4424, 47, 1});
  REQUIRE(suits_large_tiles(pass));
  CHECK_THAT(Compiler().compile(sm90_convolution_kernel(pass, {192, 128}).source(), 90),
             StartsWith("\177ELF"));
}

TEST_CASE("a row of the window is one tap only where that reads no padding") {
  const auto steps = [](int channels, int before, int after, int dilation) {
    sd::detail::ConvolutionPass pass = Case{9, channels, 8, 3, {}}.pass();
    pass.geometry.window[1] = {9, 9 + before + after - 2 * dilation, 3, 1, dilation, before, after};
    return sd::detail::LargeProduct(pass).steps();
  };
  CHECK(steps(16, 0, 0, 1) == 3);
  CHECK(steps(24, 0, 0, 1) == 6);
  CHECK(steps(16, 1, 0, 1) == 9);
  CHECK(steps(16, 0, 1, 1) == 9);
  CHECK(steps(16, 0, 0, 2) == 9);
}

TEST_CASE("a window that is too wide for the TMA but as one tap is never repacked") {
  const auto builder =
      sd::convolution<sd::half>().input(nhwc({8, 40, 16000})).filter(nhwc({80, 40, 251}));
  const sd::Report report =
      builder.stride(GENERATE(1, 4)).policy(large_tiles()).check(sd::GpuProfile::h100());
  REQUIRE(report.ok());
  CHECK(report.plans[0].steps[0].name == "forward");
}

template <class Builder>
bool offered(const Builder& builder) {
  return builder.policy(no_copy()).check(sd::GpuProfile::h100()).ok();
}

TEST_CASE("large tiles are offered only for the convolutions that they take") {
  const auto usual = Case{300, 64, 64, 3, {}}.builder();
  CHECK(offered(usual.bias().residual()));
  CHECK(offered(usual.stride(8).padding({128, 0}, {0, 0})));
  CHECK(offered(usual.dilation(64).padding(0)));
  CHECK_FALSE(offered(usual.stride(9)));
  CHECK_FALSE(offered(usual.padding({129, 0}, {0, 0})));
  CHECK_FALSE(offered(usual.padding({0, 0}, {0, 130})));
  CHECK_FALSE(offered(usual.dilation(65).padding(0)));
  CHECK_FALSE(offered(usual.dilation(128).padding(128)));
  CHECK_FALSE(offered(usual.input({2, 64, 300, 300})));
  CHECK_FALSE(offered(usual.residual(sd::Layout{2, 64, 300, 300})));
  CHECK_FALSE(offered(usual.filter(nhwc({60, 64, 3, 3}))));
  CHECK(offered(usual.filter(nhwc({64, 32, 3, 3})).groups(2)));
  CHECK_FALSE(offered(usual.filter(nhwc({32, 32, 3, 3})).groups(2)));
  CHECK_FALSE(offered(usual.filter(nhwc({64, 4, 3, 3})).groups(16)));
  CHECK(offered(usual.flip_filter()));
  CHECK_FALSE(offered(usual.alignment(2)));
  const auto volume = sd::convolution<sd::half>().input(nhwc({2, 64, 5, 5, 5}));
  CHECK(offered(volume.filter(nhwc({64, 64, 1, 1, 1}))));
  CHECK_FALSE(offered(volume.filter(nhwc({64, 64, 3, 3, 3}))));

  const auto padded = Case{9, 250, 64, 3, {}}.builder().policy(large_tiles());
  CHECK(padded.check(sd::GpuProfile::h100()).ok());

  const auto floats = sd::convolution<float>().input({2, 64, 9, 9}).filter({64, 64, 3, 3});
  CHECK(floats.policy(large_tiles().allow_tf32()).check(sd::GpuProfile::h100()).ok());
  CHECK_THAT(floats.policy(large_tiles()).check(sd::GpuProfile::h100()).error,
             ContainsSubstring("allow_tf32()"));
}

TEST_CASE("large tiles still take a filter gradient that is too long for cuDNN's sums") {
  const auto report =
      test::TileCase<65>{256, 64, 64, 3, {}}.builder().training().check(sd::GpuProfile::h100());
  CHECK_THAT(sd::detail::message(report),
             ContainsSubstring(R"(backward_filter: route "large tiles, split sums")"));
}

TEST_CASE("large tiles are offered only for products of two matrices") {
  const auto usual = sd::linear<sd::half>().input({4, 9, 64}).weight({24, 64});
  CHECK(offered(usual.bias().residual()));
  CHECK(offered(usual.input({64})));
  CHECK(offered(usual.input({1 << 17}).weight({24, 1 << 17})));
  CHECK_FALSE(offered(usual.input({(1 << 17) + 8}).weight({24, (1 << 17) + 8})));
  CHECK_FALSE(offered(usual.input(sd::Layout::strided({4, 9, 64}, {1152, 128, 1}))));
  CHECK(offered(usual.weight(sd::Layout{64, 24}.transposed())));
  CHECK_FALSE(offered(usual.weight({20, 64})));
  CHECK_FALSE(offered(usual.residual(sd::Layout{4, 24, 9}.transposed())));

  const auto product = sd::matmul<sd::half>().left({4, 9, 64});
  CHECK(offered(product.right(sd::Layout{24, 64}.transposed())));
  CHECK_FALSE(offered(product.right(sd::Layout{4, 24, 64}.transposed())));
  CHECK(offered(product.right({64, 24}).training()));
}

TEST_CASE("each of Ampere's tilings fits each GPU, and compiles for one of the passes") {
  using namespace sd::detail;  // NOLINT(google-build-using-namespace)
  ConvolutionPass pass = Case{47, 64, 64, 3, {}}.pass();
  const int architecture = GENERATE(80, 89);
  if (architecture == 89) pass.x.type = pass.w.type = pass.y.type = sd::DataType::float32;
  const auto tilings = Sm80Tiling::all(pass, 1, test::h100(), architecture, architecture);
  for (std::size_t i = 0; i < tilings.size(); ++i) {
    pass.pass = static_cast<Pass>(i % 3);
    KernelCall call = sm80_convolution_kernel(pass, tilings[i]);
    CHECK(call.block_shape().shared_bytes <= shared_bytes_of(architecture));
    if (i % 2 == 1) call.widen_index_for(std::int64_t{1} << 40);
    CHECK_THAT(Compiler().compile(call.source(), architecture), StartsWith("\177ELF"));
  }
}

TEST_CASE("Ampere's tiles compile for groups, and with each byproduct") {
  using namespace sd::detail;  // NOLINT(google-build-using-namespace)
  ConvolutionPass pass = Case{47, 64, 64, 3, {}}.pass();
  pass.geometry.groups = 4;
  pass.w.layout = nhwc({64, 16, 3, 3});
  pass.epilogue.bias = pass.y.as({1, 64, 1, 1});
  const LargeTiling tiling = Sm80Tiling::all(pass, 1, test::h100(), 80, 80)[0];
  const TensorRef parts{0, sd::DataType::float32, {3, 5, 64}, 16};
  for (const LargeByproducts& also : {LargeByproducts{parts}, {std::nullopt, pass.y}})
    CHECK_THAT(Compiler().compile(sm80_convolution_kernel(pass, tiling, also).source(), 80),
               StartsWith("\177ELF"));
}

TEST_CASE("large tiles say that they need Ampere") {
  const auto builder = Case{14, 64, 64, 3, {}}.builder().policy(large_tiles());
  CHECK_THAT(builder.check(sd::GpuProfile::load(test::data_path("profiles/t4.json"))).error,
             ContainsSubstring("Ampere or a later GPU"));
}

TEST_CASE("large tiles match the reference in every pass", "[gpu][memcheck]") {
  require_large_tiles();
  const sd::Context gpu;
  // No extent is a multiple of a tile's. In the last, a block takes several tiles.
  const Case c = GENERATE(Case{5, 72, 56, 3, {}}, Case{23, 8, 72, 3, {}}, Case{135, 8, 72, 1, {}});
  const std::string route = GENERATE("no copy", "split sums");
  test::Random random;
  const auto builder = c.builder().bias().residual().activation(sd::Activation::relu()).training();
  CHECK(test::check_tiled_routes(gpu, builder, {}, "large tiles, " + route, random) > 0);
}

TEST_CASE("large tiles match the reference where a row of the window is one tap",
          "[gpu][memcheck]") {
  require_large_tiles();
  const auto builder = Case{11, GENERATE(8, 16, 136), 24, 3, {}}.builder().padding(0).training();
  test::Random random;
  CHECK(test::check_tiled_routes(sd::Context(), builder, {}, "large tiles, no copy", random) == 3);
}

TEST_CASE("large tiles match the reference in TF32, and on the phases of a stride",
          "[gpu][memcheck]") {
  require_large_tiles();
  const auto [size, stride, route, calls] =
      GENERATE(table<int, int, std::string, int>({{3, 1, "repacked", 3},
                                                  {3, 1, "split sums", 3},
                                                  {3, 2, "a phase", 1},
                                                  {1, 2, "a phase", 1}}));
  const auto builder = sd::convolution<float>()
                           .input({3, 40, 13, 10})
                           .filter({72, 40, size, size})
                           .stride(stride)
                           .padding(size / 2);
  test::Random random;
  CHECK(test::check_tiled_routes(sd::Context(), builder.training(), sd::Policy().allow_tf32(),
                                 "large tiles, " + route, random) == calls);
}

TEST_CASE("large tiles take groups, and a pointwise volume", "[gpu][memcheck]") {
  require_large_tiles();
  const sd::Context gpu;
  const auto [width, groups] = GENERATE(table<int, int>({{8, 11}, {16, 5}, {32, 3}, {64, 2}}));
  const auto layer = sd::convolution<sd::half>().bias().residual().training();
  test::Random random;
  const auto grouped = layer.input(nhwc({2, width * groups, 9, 11}))
                           .filter(nhwc({width * groups, width, 3, 3}))
                           .groups(groups)
                           .padding(1);
  CHECK(test::check_tiled_routes(gpu, grouped, {}, "large tiles", random) == 2);
  const auto volume = layer.input(nhwc({2, width, 3, 4, 5})).filter(nhwc({groups, width, 1, 1, 1}));
  CHECK(test::check_tiled_routes(gpu, volume, {}, "large tiles", random) == 3);
}

TEST_CASE("large tiles match the reference at the limits of a window", "[gpu]") {
  require_large_tiles();
  const sd::Context gpu;
  const auto builder = sd::convolution<sd::half>()
                           .input(nhwc({2, 8, 3, 140}))
                           .filter(nhwc({8, 8, 2, 2}))
                           .policy(no_copy());
  test::check_built(gpu, builder.stride(8).padding({128, 0}, {0, 128}));
  test::check_built(gpu, builder.padding({0, 0}, {128, 1}));
  test::check_built(gpu, builder.dilation({1, 128}));
  test::check_built(gpu, builder.dilation({1, 255}).padding({0, 128}, {0, 127}));
}

TEST_CASE("large tiles are right to the last of more than 2^31 elements", "[gpu][large]") {
  require_large_tiles();
  const sd::Context gpu;
  constexpr std::int64_t rows = (1 << 22) + 100, last = 200;
  test::Random random;
  const auto values = random.values({last, 8}, sd::DataType::float16);
  const auto weight = random.values({512, 8}, sd::DataType::float16);
  const auto builder = sd::linear<sd::half>().weight(weight.shape()).policy(no_copy());

  auto x = gpu.zeros<sd::half>({rows, 8});
  gpu.upload_into(values.as<sd::half>(), x.view().slice(0, rows - last, rows));
  const auto y = builder.input(x.layout()).build(gpu)(x, gpu.upload(weight.as<sd::half>()));
  test::check_matches(gpu.download(y.view().slice(0, rows - last, rows)),
                      sd::reference::forward(builder.input(values.shape()).spec(), values, weight));
}

TEST_CASE("large tiles run on a thread that has not used CUDA", "[gpu]") {
  require_large_tiles();
  const sd::Context gpu;
  const auto ones = gpu.upload(test::filled<sd::half>({8, 8}, 1));
  auto y = gpu.zeros<sd::half>({8, 8});
  const auto layer =
      sd::linear<sd::half>().input({8, 8}).weight({8, 8}).policy(no_copy()).build(gpu);
  std::async(std::launch::async, [&] { layer.forward(ones, ones, y); }).get();
  CHECK(test::all_equal(gpu.download(y), 8));
}

TEST_CASE("a large-tile kernel that starts early waits for what it reads and overwrites", "[gpu]") {
  require_large_tiles();
  const sd::Context gpu;
  // Each call adds 1. It has too few tiles to fill the GPU, so the next finds free SMs.
  constexpr int rows = 1000, width = 256, calls = 200;
  sd::HostTensor<float> identity({width, width});
  for (std::size_t i = 0; i < width; ++i) identity.values()[i * (width + 1)] = 1;
  const auto w = gpu.upload(identity.as<sd::half>());
  const auto one = gpu.upload(test::filled<sd::half>({width}, 1));
  auto x = gpu.zeros<sd::half>({rows, width}), y = gpu.zeros<sd::half>({rows, width});
  const auto layer = sd::linear<sd::half>()
                         .input(x.layout())
                         .weight(w.layout())
                         .bias()
                         .policy(large_tiles())
                         .build(gpu);
  const auto enqueue = [&] {
    for (int i = 0; i < calls; i += 2) {
      layer.forward(x, w, y, {sd::bias(one)});
      layer.forward(y, w, x, {sd::bias(one)});
    }
  };
  enqueue();
  sd::CudaGraph(gpu, enqueue).replay();
  const sd::HostTensor<double> result = gpu.download_as<double>(x);
  CHECK(std::count(result.values().begin(), result.values().end(), 2 * calls) ==
        std::int64_t{rows} * width);
}

TEST_CASE("random convolutions in large tiles match the reference", "[gpu][sweep]") {
  require_large_tiles();
  const sd::Context gpu;
  test::sweep(160, [&](test::Random& random) {
    test::RandomProblem p(random);
    p.rank = std::min<std::size_t>(p.rank, 2);
    p.draw_window(random, /*spill=*/true);
    p.policy = sd::Policy().allow_tf32();
    const bool repacks = random.one_in(4);
    if (!repacks) p.alignment = 16;
    const auto lay = [&](const sd::Shape& shape, bool is_input) {
      return repacks ? p.layout(random, shape, is_input) : nhwc(shape);
    };
    const auto shape = [&](std::int64_t outer, std::int64_t channels, const sd::Integers& extents) {
      return lay(sd::detail::image_shape(outer, channels, extents), true);
    };
    // Many outputs of few terms, or the reverse. Odd channels are padded or gathered.
    const bool is_deep = random.one_in(2);
    std::int64_t c =
        (random.one_in(4) ? random.pick({1, 3}) : 8) * random.between(1, is_deep ? 20 : 3);
    std::int64_t k = (random.one_in(8) ? 3 : 8) * random.between(1, is_deep ? 10 : 40);
    const sd::DataType type =
        random.pick({sd::DataType::float16, sd::DataType::bfloat16, sd::DataType::float32});
    p.alignment = std::max(p.alignment, sd::size_of(type));
    const std::int64_t groups =
        type != sd::DataType::float32 && random.one_in(3) ? random.between(2, 9) : 1;
    if (groups > 1) k = c = groups * random.pick({8, 16, 32, 64});
    auto builder = p.with_window(
        sd::convolution(type)
            .flip_filter(random.one_in(4))
            .groups(groups)
            .input(shape(random.between(1, is_deep || groups > 1 ? 3 : 40), c, p.extents))
            .filter(shape(k, c / groups, p.size)));
    builder = builder.output(lay(builder.spec().output().shape(), false));
    CHECK(test::check_tiled_routes(gpu, with_random_fusion(random, p, builder), p.policy,
                                   "large tiles", random) > 0);
  });
}

TEST_CASE("random products in large tiles match the reference", "[gpu][sweep]") {
  require_large_tiles();
  const sd::Context gpu;
  test::sweep(160, [&](test::Random& random) {
    test::with_random_product(random, [&](const auto& builder, const sd::Policy& policy) {
      test::check_tiled_routes(gpu, builder, policy.allow_tf32(), "large tiles", random);
    });
  });
}

TEST_CASE("random linear layers match the reference in large and in small tiles", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(64, [&](test::Random& random) {
    const std::int64_t inputs = 8 * random.between(1, 40), rows = random.between(1, 200);
    const auto builder =
        sd::linear(test::is_turing() || random.one_in(2) ? sd::DataType::float16
                                                         : sd::DataType::bfloat16)
            .input(random.pick({sd::Shape{inputs}, sd::Shape{rows, inputs}, {3, rows, inputs}}))
            .weight({8 * random.between(1, 40), inputs})
            .policy(sd::Policy().only_route(random.one_in(3) || test::is_turing() ? "small tiles"
                                                                                  : "large tiles"));
    test::check_against_reference(gpu, with_random_epilogue(random, builder).build(gpu), random);
  });
}

}  // namespace large_tiles_test
