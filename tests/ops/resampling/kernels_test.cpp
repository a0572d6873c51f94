#include "support/kernels.hpp"
#include "ops/against_reference.hpp"
#include "ops/resampling/problems.hpp"

namespace resampling_kernels_test {

using sd::DataType, sd::Interpolation, sd::PadMode;
using test::nhwc;

/// Between them, they have each kind of tap and of lane, long sums and 64-bit coordinates.
template <class Visit>
void for_each_variant(const Visit& visit) {
  const auto resize = [](DataType type, Interpolation interpolation, const sd::Layout& x) {
    return sd::resize(type).interpolation(interpolation).input(x).training();
  };
  visit(resize(DataType::float16, Interpolation::nearest, {2, 5, 7, 9}).scale({0.6F, 2}));
  visit(resize(DataType::float16, Interpolation::linear, nhwc({2, 16, 5, 7})).size({11, 13}));
  visit(resize(DataType::float32, Interpolation::cubic, {3, 2}).size({3001}));
  visit(resize(DataType::bfloat16, Interpolation::cubic, nhwc({2, 3, 17, 9}))
            .size({5, 11})
            .antialias()
            .exclude_outside());
  const auto pad = [](DataType type, PadMode mode, const sd::Layout& x) {
    return sd::pad(type).mode(mode).input(x).before({9, -1}).after({2, 3}).training();
  };
  visit(pad(DataType::float16, PadMode::reflect, {3, 3, 4, 5}));
  visit(pad(DataType::float64, PadMode::edge, nhwc({2, 4, 3, 5})));
  visit(sd::slice(DataType::float32).input({3, 9, 8}).range(1, -2, 0, -3).training());
  visit(sd::depth_to_space(DataType::float16).input(nhwc({2, 32, 3, 5})).block(2).training());
}

/// A feature pyramid's step: upsample, add the lateral map and a bias, and activate.
sd::Graph pyramid_step() {
  sd::Graph g;
  const sd::Symbol top = g.input<float>(nhwc({2, 8, 3, 5}));
  const sd::Symbol lateral = g.input<float>(nhwc({2, 8, 6, 10})), bias = g.input<float>({8, 1, 1});
  const sd::Symbol sum = g.apply(sd::resize<float>().scale({2, 2}), top) + lateral + bias;
  g.output(g.apply(sd::activation<float>(sd::Activation::relu()), sum));
  return g;
}

template <class Builder>
std::string forward_source(const Builder& builder, const sd::detail::Sequel& sequel = {}) {
  const sd::detail::CallDefinition call = sd::detail::calls_of(builder.spec()).at(0);
  sd::detail::Route route{sd::Policy()};
  call.routes().at(0).write(route);
  if (!sequel.empty()) route.add_sequel(sequel, call.tensor_named("y"));
  REQUIRE(route.steps().size() == 1);
  return dynamic_cast<const sd::detail::KernelStep&>(*route.steps()[0]).call().source();
}

TEST_CASE("the resampling kernels compile") {
  std::set<std::string> compiled;
  const auto compile = [&](const auto& builder) {
    test::compile_kernels(sd::detail::calls_of(builder.spec()), compiled);
  };
  for_each_variant(compile);
  compile(sd::pad<std::int8_t>().input({4, 32}).before({1, 0}).value(-3));
  compile(sd::pad<sd::half>().input({0, 3}).before({1, 0}).value(2));
  compile(sd::pad<float>().input({1LL << 32}).after({2}).mode(PadMode::wrap).training());
  compile(sd::resize<std::int64_t>().input({2, 3}).size({5}));
}

TEST_CASE("a resampling moves 16 bytes of channels, with one kernel for any batch and size") {
  const auto resize = sd::resize<sd::half>().interpolation(Interpolation::linear).scale({2, 2});
  const std::string source = forward_source(resize.input(nhwc({1, 64, 5, 7})));
  CHECK_THAT(source, ContainsSubstring("LANES = 8;") && ContainsSubstring("x_PACKED = 1;") &&
                         ContainsSubstring("y_PACKED = 1;"));
  CHECK(source == forward_source(resize.input(nhwc({7, 24, 9, 4})).scale({3, 1.5})));
  CHECK(forward_source(resize.input({1, 3, 5, 7})) == forward_source(resize.input({8, 3, 5, 7})));
}

TEST_CASE("the pointwise work after a resampling joins its kernel") {
  const sd::Report report = pyramid_step().check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.plans.size() == 1);
  CHECK(report.plans[0].steps.size() == 1);

  const auto blocks = sd::depth_to_space<sd::half>().input(nhwc({2, 32, 3, 5})).block(2);
  const sd::detail::Sequel bias{"x0 + x1", {{3, DataType::float32, {8, 1, 1}, 16}}};
  CHECK_THAT(sd::detail::Compiler().compile(forward_source(blocks, bias), 90),
             StartsWith("\177ELF"));
}

template <class Builder>
void check_on_gpu(const sd::Context& gpu, const Builder& builder, test::Random& random) {
  const auto operation = builder.build(gpu);
  INFO(operation.explain());
  const auto& spec = operation.spec();
  const test::Operands make(gpu, operation, random);
  const test::Guarded x = make.input(spec.input()), y = make.output(spec.output());
  const test::Guarded dy = make.input(spec.output_gradient());
  operation.forward(x.view(), y.view());
  make.check(y, sd::reference::forward(spec, x.initial()), /*scale=*/1);
  make.check_gradient(
      "dx", spec.input_gradient(), sd::reference::backward(spec, dy.initial()),
      [&](const auto& dx) { operation.backward(dy.view(), dx); }, /*scale=*/1);
}

TEST_CASE("each variant of the resampling kernel matches the reference", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  for_each_variant([&](const auto& builder) { check_on_gpu(gpu, builder, random); });
}

TEST_CASE("random resamplings match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep_families(9, [&](test::Random& random) {
    test::ResamplingProblem(random).draw(
        [&](const auto& builder) { check_on_gpu(gpu, builder, random); });
  });
}

TEST_CASE("a resampling that copies keeps integers exact", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto check = [&](const auto& builder, const auto& x) {
    const auto operation = builder.input(x.shape()).build(gpu);
    CHECK(gpu.download(operation(gpu.upload(x))).values() ==
          sd::reference::forward(operation.spec(), x).values());
  };
  test::Random random;
  check(sd::resize<std::int64_t>().size({7, 66}).rounding(sd::Rounding::round_prefer_floor),
        random.integers<std::int64_t>({14, 33}, 1LL << 60, (1LL << 60) + 999));
  check(sd::pad<std::int8_t>().before({1, 0}).value(-3),
        random.integers<std::int8_t>({4, 32}, -128, 127));
}

TEST_CASE("a feature pyramid's step matches the reference", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const auto top = random.tensor<float>({2, 8, 3, 5}),
             lateral = random.tensor<float>({2, 8, 6, 10});
  const auto bias = random.tensor<float>({8, 1, 1});
  const sd::Graph g = pyramid_step();
  const sd::AnyTensor y =
      g.build(gpu)(gpu.upload(top, nhwc(top.shape())), gpu.upload(lateral, nhwc(lateral.shape())),
                   gpu.upload(bias));
  test::check_matches(
      gpu.download<float>(y),
      sd::reference::forward(g, {top.as<double>(), lateral.as<double>(), bias.as<double>()}).at(0));
}

}  // namespace resampling_kernels_test
