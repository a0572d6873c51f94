// Values and lengths at which plain float arithmetic goes wrong.

#include <cmath>
#include <limits>
#include <safednn/detail/planner/call_definition.hpp>

#include "support/kernels.hpp"
#include "support/operands.hpp"

namespace extremes_test {

using test::filled;
using Doubles = sd::HostTensor<double>;

/// Each element within `error` of the largest one that is expected.
void check_close(const Doubles& actual, const Doubles& expected, double error) {
  test::check_judgement(test::judge(actual, expected, {error * test::largest(expected)}));
}

Doubles times(Doubles tensor, double factor) {
  for (double& value : tensor.values()) value *= factor;
  return tensor;
}

/// `shape` of one value, which takes no memory.
template <class T>
sd::AnyView repeated(const sd::Context& gpu, const sd::Shape& shape, double value) {
  return gpu.upload(filled<T>({1}, value)).view().broadcast_to(shape);
}

TEST_CASE("the kernels for large values and long sums compile") {
  std::set<std::string> compiled;
  const auto compile = [&](const auto& calls) { test::compile_kernels({calls[0]}, compiled); };
  using sd::detail::calls_of;
  compile(calls_of(sd::rms_norm<sd::bfloat16>().input({2, 1 << 26}).spec()));
  compile(calls_of(sd::layer_norm<double>().input({9, 40}).epsilon(0).spec()));
  compile(sd::detail::calls_of(sd::reduction<float>(sd::Reducer::norm2).input({7}).spec()));
  compile(sd::detail::calls_of(sd::reduction<float>(sd::Reducer::mean).input({3'000'000}).spec()));
  compile(
      sd::detail::calls_of(sd::average_pooling<float>().input({1, 1, 900}).window({300}).spec()));
  test::compile_kernels(
      sd::detail::calls_of(
          sd::local_response_norm<float>().input({1, 4, 2}).size(3).training().spec()),
      compiled);
  const auto conv = sd::convolution<sd::half>().input({1, 2, 1 << 20}).filter({2, 2, 3}).groups(1);
  test::compile_kernels({sd::detail::calls_of(conv.training().spec())[3]}, compiled);
  CHECK(compiled.size() > 10);
}

TEST_CASE("the errata keep sums that can overflow from cuDNN") {
  REQUIRE_FULL_CUDNN();
  const auto on_cudnn = [](const auto& builder) {
    return builder.policy(sd::Policy().only_route("cuDNN")).check(sd::GpuProfile::h100()).error;
  };
  const auto overflows = ContainsSubstring("overflow");
  CHECK_THAT(on_cudnn(sd::batch_norm<float>().input({8, 8, 4}).training()), overflows);
  CHECK_THAT(on_cudnn(sd::reduction<float>(sd::Reducer::norm2).input({8, 8})), overflows);
  CHECK_THAT(on_cudnn(sd::reduction<float>(sd::Reducer::mean).input({8, 8})), overflows);
  CHECK_THAT(on_cudnn(sd::average_pooling<float>().input({1, 8, 4, 4}).window({2, 2})), overflows);
  CHECK(on_cudnn(sd::average_pooling<sd::half>().input({1, 8, 4, 4}).window({2, 2})).empty());
  CHECK(on_cudnn(sd::batch_norm<sd::half>().input({8, 8, 4}).training()).empty());
  CHECK(on_cudnn(sd::batch_norm<float>().input({8, 8, 4})).empty());
}

TEST_CASE("an RMS norm of 2e19 is 1, and a layer norm of equal huge values is 0", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  for (const int width : {2, 768}) {
    const auto x = gpu.upload(filled<float>({1, width}, 2e19));
    const auto ones = gpu.upload(filled<float>({width}, 1)), zeros = gpu.zeros<float>({width});
    const auto rms = sd::rms_norm<float>().input(x.layout()).build(gpu);
    check_close(gpu.download_as<double>(rms(x, sd::scale(ones))), filled<double>(x.shape(), 1),
                1e-6);
    const auto layer = sd::layer_norm<float>().input(x.layout()).build(gpu);
    CHECK(test::all_equal(gpu.download(layer(x, {sd::scale(ones), sd::bias(zeros)})), 0));
  }
}

/// A norm with no epsilon to speak of does not see a factor on its input. So the reference works
/// on ordinary values, and the GPU on 2 to each of the `powers` times them.
template <class T, class Builder>
void check_scaled(const sd::Context& gpu, const Builder& builder,
                  std::initializer_list<int> powers) {
  const auto norm = builder.scale(false).bias(false).training().build(gpu);
  const sd::NormSpec exact = builder.scale(false).bias(false).training().epsilon(0).spec();
  INFO(norm.explain());
  const sd::Layout& layout = exact.input();
  test::Random random;
  const Doubles x = random.values(layout.shape(), exact.type()),
                dy = random.values(layout.shape(), exact.type());
  const Doubles expected_y = sd::reference::forward(exact, x, {});
  const Doubles expected_dx = sd::reference::backward(exact, x, dy, {}).input;
  const double error = sizeof(T) == 2 ? 0x1p-7 : sizeof(T) == 4 ? 1e-5 : 1e-12;
  auto y = gpu.uninitialized<T>(layout), dx = gpu.uninitialized<T>(layout);
  sd::Saved saved(norm);
  for (const int power : powers) {
    INFO("times 2 to the " << power);
    const auto input = gpu.upload(times(x, std::ldexp(1, power)).template as<T>(), layout);
    norm.forward(input, y, saved);
    check_close(gpu.download_as<double>(y), expected_y, error);
    norm.backward(input, saved,
                  gpu.upload(times(dy, std::ldexp(1, power / 2)).template as<T>(), layout), dx);
    check_close(times(gpu.download_as<double>(dx), std::ldexp(1, power - power / 2)), expected_dx,
                error);
  }
}

TEST_CASE("the norms and their gradients are right at every magnitude", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto large = {20, 43, 44, 45, 64, 100, 127};
  check_scaled<float>(gpu, sd::layer_norm<float>().input({5, 300}), large);
  check_scaled<float>(gpu, sd::instance_norm<float>().input({1, 2, 40'000}), large);
  check_scaled<sd::bfloat16>(
      gpu,
      sd::batch_norm<sd::bfloat16>().input(test::nhwc({4, 16, 5, 5})).running_statistics(false),
      large);
  check_scaled<float>(gpu, sd::group_norm<float>().input({2, 4, 50}).groups(2).epsilon(0),
                      {-100, -60, -39, -38, 0, 100});
  check_scaled<float>(gpu, sd::rms_norm<float>().input({2, 40'000}).epsilon(0),
                      {-100, -45, 0, 37, 100});
  check_scaled<float>(gpu, sd::layer_norm<float>().input({300, 12}), {20, 43, 100});
  check_scaled<double>(gpu, sd::rms_norm<double>().input({3, 100}).epsilon(0),
                       {-900, -400, 0, 480, 1000});
}

TEST_CASE("one huge value among ordinary ones reaches the running statistics", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  sd::HostTensor<float> x = test::Random().tensor<float>({64, 2, 16});
  x.values()[3] = 5e20F;  // The variance is 2.4e38, and the sum of squares far past a float.
  auto mean = gpu.zeros<float>({2}), variance = gpu.zeros<float>({2});
  const auto norm =
      sd::batch_norm<float>().input(x.shape()).scale(false).bias(false).training().build(gpu);
  const auto y = norm(gpu.upload(x), {sd::running_mean(mean), sd::running_variance(variance)});
  const sd::reference::NormParameters before{{}, {}, Doubles({2}), Doubles({2})};
  check_close(gpu.download_as<double>(y),
              sd::reference::forward(norm.spec(), x.as<double>(), before), 1e-6);
  const auto after = sd::reference::updated(norm.spec(), x.as<double>(), before);
  CHECK(sd::compare(gpu.download(variance), *after.running_variance, {0, 1e-5}).ok());
  CHECK(sd::compare(gpu.download(mean), *after.running_mean, {1e-7, 1e-5}).ok());
}

TEST_CASE("a 2-norm neither overflows nor underflows", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto norm = sd::reduction<float>(sd::Reducer::norm2).input({4, 2}).axes({1}).build(gpu);
  const Doubles x({4, 2}, {3e30, 4e30, 3e-30, 4e-30, 3, 4, 0, 0});
  const sd::Comparison comparison = sd::compare(gpu.download(norm(gpu.upload(x.as<float>()))),
                                                Doubles({4}, {5e30, 5e-30, 5, 0}), {0, 1e-6});
  INFO(comparison);
  CHECK(comparison.ok());
  const sd::AnyView many = repeated<float>(gpu, {1 << 20}, 1e25);
  const auto of_many = sd::reduction<float>(sd::Reducer::norm2).input(many.layout()).build(gpu);
  CHECK_THAT(gpu.download(of_many(many)).at({}), WithinRel(1.024e28, 2e-6));
}

TEST_CASE("a mean is right although the sum overflows", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Shape shape{1, 2, GENERATE(4, 1000, 3'000'000)};
  const auto x = gpu.upload(filled<float>(shape, -2e38));
  const auto mean = sd::reduction<float>(sd::Reducer::mean).input(shape).axes({2}).build(gpu);
  check_close(gpu.download_as<double>(mean(x)), filled<double>({1, 2}, -2e38), 1e-5);
  const auto pool = sd::average_pooling<float>().input(shape).global().build(gpu);
  check_close(gpu.download_as<double>(pool(x)), filled<double>({1, 2, 1}, -2e38), 1e-5);
}

TEMPLATE_TEST_CASE("a window's average is right although its sum overflows", "[gpu]", float, double,
                   sd::bfloat16) {
  REQUIRE_GPU();
  const sd::Context gpu;
  const int exponent = sizeof(TestType) == 8 ? 1023 : 127;
  const sd::Shape shape{1, 8, 4, 4};
  const sd::Layout layout = GENERATE(true, false) ? test::nhwc(shape) : sd::Layout(shape);
  // Each channel has one value, and tiny ones are neighbours of huge ones.
  const auto by_channel = [&](const sd::Shape& of) {
    Doubles tensor = filled<double>(of, 0);
    for (std::size_t i = 0; i < tensor.values().size(); ++i) {
      const std::size_t channel = i * 8 / tensor.values().size();
      tensor.values()[i] =
          channel % 2 == 0 ? -std::ldexp(1.5, exponent) : std::ldexp(1, 4 - exponent);
    }
    return tensor;
  };
  const auto x = gpu.upload(by_channel(shape).template as<TestType>(), layout);
  const Doubles expected = by_channel({1, 8, 2, 2});
  const auto builder = sd::average_pooling<TestType>().input(layout).window({2, 2});
  for (const sd::Policy& policy :
       {sd::Policy(), sd::Policy().tuned(), sd::Policy().only_route("without NVRTC")}) {
    const auto pooling = builder.policy(policy).build(gpu);
    INFO(pooling.explain());
    CHECK(sd::compare(gpu.download_as<double>(pooling(x)), expected, 0).ok());
  }
  REQUIRE_FULL_CUDNN();
  const sd::PoolingDescriptor pooling = builder.descriptor();
  auto y = gpu.uninitialized<TestType>(pooling.spec().output());
  sd::pooling_forward(gpu.handle(), pooling, {pooling.input(), x}, {pooling.output(), y});
  CHECK(sd::compare(gpu.download_as<double>(y), expected, 0).ok());
}

TEST_CASE("a local response of 1e30 and its gradient are right", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto lrn =
      sd::local_response_norm<float>().input({2, 8, 3}).size(5).beta(0.5).training().build(gpu);
  test::Random random;
  const auto x = times(random.values({2, 8, 3}, sd::DataType::float32), 0x1p100).as<float>();
  const auto dy = random.tensor<float>({2, 8, 3});
  auto dx = gpu.uninitialized<float>(x.shape());
  check_close(gpu.download_as<double>(lrn(gpu.upload(x))),
              sd::reference::forward(lrn.spec(), x.as<double>()), 1e-5);
  lrn.backward(gpu.upload(x), gpu.upload(dy), dx);
  check_close(gpu.download_as<double>(dx),
              sd::reference::backward(lrn.spec(), x.as<double>(), dy.as<double>()), 1e-5);
}

TEST_CASE("the gradient of gelu's approximation is right where a square overflows", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto gelu =
      sd::activation<float>(sd::Activation::gelu_tanh()).input({2}).training().build(gpu);
  auto dx = gpu.uninitialized<float>({2});
  gelu.backward(gpu.upload(sd::HostTensor<float>({2}, {1e30F, -1e30F})),
                gpu.upload(filled<float>({2}, 3)), dx);
  CHECK(gpu.download(dx).values() == std::vector<float>{3, 0});
}

TEMPLATE_TEST_CASE("a layer norm of a narrow spread around 1000 is right", "[gpu]", float,
                   sd::half) {
  REQUIRE_GPU();
  const sd::Context gpu;
  constexpr bool in_float = sizeof(TestType) == 4;
  const sd::Shape shape{1, GENERATE(768, 100'000)};
  Doubles values = test::Random().values(shape, sd::DataType::float64);
  for (double& value : values.values()) value = 1000 + value * (in_float ? 0.01 : 2);
  const sd::HostTensor<TestType> x = values.as<TestType>();
  const auto norm = sd::layer_norm<TestType>().input(shape).build(gpu);
  INFO(norm.explain());
  const Doubles ones = filled<double>({shape[1]}, 1), zeros({shape[1]});
  const auto scale = gpu.upload(ones.as<TestType>()), bias = gpu.upload(zeros.as<TestType>());
  test::check_judgement(
      test::judge(gpu.download_as<double>(norm(gpu.upload(x), {sd::scale(scale), sd::bias(bias)})),
                  sd::reference::forward(norm.spec(), x.template as<double>(), {ones, zeros}),
                  {in_float ? 0.011 : 0.002}));  // In float, that is one spacing of the mean.
}

TEST_CASE("a half batch norm around 1000 is right on each route", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const sd::Shape shape = GENERATE(sd::Shape{4, 8, 4, 4}, sd::Shape{16, 8, 64, 64});
  Doubles x = test::Random().values(shape, sd::DataType::float64);
  for (double& value : x.values()) value = 1000 + std::round(value * 4) / 2;
  const Doubles ones = filled<double>({8}, 1), zeros({8});
  const auto scale = gpu.upload(ones.as<float>()), bias = gpu.upload(zeros.as<float>());
  const auto builder = sd::batch_norm<sd::half>().running_statistics(false);
  const Doubles expected = sd::reference::forward(builder.input(shape).spec(), x, {ones, zeros});
  for (const sd::Layout& layout : {sd::Layout(shape), test::nhwc(shape)}) {
    for (const char* const route : {"reduction", "cuDNN"}) {
      const auto norm = builder.input(layout).policy(sd::Policy().only_route(route)).build(gpu);
      INFO(norm.explain());
      const auto y = norm(gpu.upload(x.as<sd::half>(), layout), {sd::scale(scale), sd::bias(bias)});
      test::check_judgement(test::judge(gpu.download_as<double>(y), expected, {0.002}));
    }
  }
}

TEST_CASE("long sums keep float's precision, with a workspace and without", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  constexpr std::int64_t length = 1 << 25;
  constexpr double tenth = 0.1F;
  const sd::Policy policy = GENERATE(sd::Policy(), sd::Policy().workspace_limit(0));
  const auto x = gpu.upload(filled<float>({1, 1, length}, tenth));
  const auto dy = gpu.upload(filled<float>({1, 1, length}, 1));
  const auto conv = sd::convolution<float>()
                        .input(x.layout())
                        .filter({1, 1, 3})
                        .padding(1)
                        .training()
                        .policy(policy)
                        .build(gpu);
  INFO(conv.explain());
  auto dw = gpu.uninitialized<float>({1, 1, 3}), db = gpu.uninitialized<float>({1});
  conv.backward_filter(dy, dy, dw);
  check_close(gpu.download_as<double>(dw), Doubles({1, 1, 3}, {length - 1, length, length - 1}),
              1e-7);
  conv.backward_bias(x, db);
  CHECK_THAT(gpu.download(db).at({0}), WithinRel(tenth * length, 4e-6));
  const auto dot = sd::matmul<float>()
                       .left({length})
                       .right({length})
                       .policy(policy.only_route("direct"))
                       .build(gpu);
  CHECK_THAT(gpu.download(dot(x.view().as({length}), dy.view().as({length}))).at({}),
             WithinRel(tenth * length, 4e-6));
}

TEST_CASE("every kind of total is right over a row of several levels", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Policy none = sd::Policy().workspace_limit(0);
  const sd::Shape shape{3'000'000};
  const auto x = gpu.upload(filled<float>(shape, -1));
  const auto reduced = [&](sd::Reducer kind) {
    return gpu.download(sd::reduction<float>(kind).input(shape).policy(none).build(gpu)(x)).at({});
  };
  CHECK(reduced(sd::Reducer::maximum) == -1);
  CHECK(reduced(sd::Reducer::product) == 1);
  const auto low = gpu.upload(filled<float>(shape, -1000));
  check_close(
      gpu.download_as<double>(sd::softmax<float>().input(shape).policy(none).build(gpu)(low)),
      filled<double>(shape, 1 / 3e6), 1e-6);
  check_scaled<float>(gpu, sd::layer_norm<float>().input({1, 70'000}).policy(none), {20, 100});
}

TEST_CASE("the direct kernels keep float's precision over long sums", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  constexpr std::int64_t length = 1 << 18;
  constexpr double tenth = 0.1F;
  const sd::AnyView x = repeated<float>(gpu, {1, 1, length + 1}, tenth);
  const auto pool =
      sd::average_pooling<float>().input(x.layout()).window({length}).stride(1).build(gpu);
  check_close(gpu.download_as<double>(pool(x)), filled<double>({1, 1, 2}, tenth), 3e-7);

  const sd::Policy direct = sd::Policy().only_route("direct");
  const sd::AnyView w = repeated<float>(gpu, {1, 1, length}, 1);
  const auto conv =
      sd::convolution<float>().input(x.layout()).filter(w.layout()).policy(direct).build(gpu);
  check_close(gpu.download_as<double>(conv(x, w)), filled<double>({1, 1, 2}, tenth * length), 3e-7);
}
TEST_CASE("a NaN or a huge value stays in the windows of a local response norm", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto lrn =
      sd::local_response_norm<sd::half>().input({4, 16, 2}).size(4).alpha(0.8).beta(0.5).build(gpu);
  test::Random random;
  sd::HostTensor<double> x = random.values({4, 16, 2}, sd::DataType::float16);
  x.values()[32 + 2 * 5] = GENERATE(std::nan(""), 60000.0);
  const auto expected = sd::reference::forward(lrn.spec(), x);
  auto allowance = test::Allowance::rounding(expected, sd::DataType::float16, {}, 1);
  allowance.takes_nan = true;
  test::check_judgement(
      test::judge(gpu.download_as<double>(lrn(gpu.upload(x.as<sd::half>()))), expected, allowance));
}

}  // namespace extremes_test
