// Problems on which cuDNN's or cuBLASLt's first choice is wrong.

#include <safednn/detail/cudnn/jobs.hpp>

#include "ops/against_reference.hpp"

namespace suppliers_test {

using test::filled;
using Half = sd::half;

sd::Policy usual_or_tuned(bool tuned) {
  return tuned ? sd::Policy().tuning_budget(std::chrono::milliseconds(200)) : sd::Policy();
}

/// Zeros, but for ones in the last `count` elements.
sd::HostTensor<Half> ones_at_the_end(const sd::Shape& shape, std::ptrdiff_t count) {
  sd::HostTensor<Half> tensor(shape);
  std::fill(tensor.values().end() - count, tensor.values().end(), Half(1.0F));
  return tensor;
}

TEST_CASE("a weight gradient keeps its last row, on cuBLASLt too", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Policy policy = GENERATE(sd::Policy(), sd::Policy().only_route("matrix product"));
  for (const std::int64_t rows : {2561, 1025, 2049, 3073, 4097, 8193, 8200}) {
    const sd::Shape x{rows, 64};
    const auto layer =
        sd::linear<Half>().input(x).weight({64, 64}).training().policy(policy).build(gpu);
    INFO(layer.explain());
    sd::Tensor<Half> dw = gpu.uninitialized<Half>({64, 64});
    layer.backward_weight(gpu.upload(filled<Half>(x, 1)), gpu.upload(ones_at_the_end(x, 64)), dw);
    test::check_equal(gpu.download(dw), filled<Half>({64, 64}, 1));
  }
}

TEST_CASE("the tanh of a large sum is 1 on the fused route", "[gpu]") {
  test::require_ampere("fused products in cuDNN");
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto check = [&](const auto& builder, const sd::Layout& x, const sd::Layout& w) {
    const auto layer = builder.input(x).bias().activation(sd::Activation::tanh()).build(gpu);
    INFO(layer.explain());
    const auto y = gpu.download(layer(gpu.upload(filled<Half>(x.shape(), 100), x),
                                      gpu.upload(filled<Half>(w.shape(), 1), w),
                                      {sd::bias(gpu.zeros<Half>({w.shape()[0]}))}));
    CHECK(test::all_equal(y, 1));
  };
  const sd::Policy fused = sd::Policy().only_route("fused");
  check(sd::linear<Half>().weight({8, 8}).policy(fused), {8, 8}, {8, 8});
  const sd::Layout image = test::nhwc({2, 8, 3, 3});
  check(sd::convolution<Half>().filter(test::nhwc({8, 8, 3, 3})).policy(fused), image,
        test::nhwc({8, 8, 3, 3}));
}

TEST_CASE("the fused engine whose tanh overflows is refused") {
  REQUIRE_FULL_CUDNN();
  const auto layer = sd::convolution<float>()
                         .input({2, 1, 1, 1, 1})
                         .filter({1, 1, 3, 3, 3})
                         .padding(1)
                         .bias()
                         .policy(sd::Policy().only_route("fused"));
  CHECK_THAT(layer.activation(sd::Activation::tanh()).check(sd::GpuProfile::h100()).to_string(),
             ContainsSubstring("NaN for the tanh"));
  CHECK(layer.activation(sd::Activation::sigmoid()).check(sd::GpuProfile::h100()).ok());
}

TEST_CASE("a tuned product keeps its last term", "[gpu][tunes]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Layout left = sd::Layout({2561, 64}).transposed();
  const auto matmul =
      sd::matmul<Half>().left(left).right({2561, 64}).policy(usual_or_tuned(true)).build(gpu);
  INFO(matmul.explain());
  test::check_equal(gpu.download(matmul(gpu.upload(filled<Half>(left.shape(), 1), left),
                                        gpu.upload(ones_at_the_end({2561, 64}, 64)))),
                    filled<Half>({64, 64}, 1));
}

TEST_CASE("a pointwise filter gradient keeps its last pixel, also in the descriptor call",
          "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Layout image = test::nhwc({1, 64, 13, 197});
  const auto builder = sd::convolution<Half>().input(image).filter(test::nhwc({64, 64, 1, 1}));
  sd::HostTensor<Half> last(image.shape());
  for (std::size_t channel = 1; channel <= 64; ++channel)
    last.values()[channel * 13 * 197 - 1] = Half(1.0F);
  const sd::Tensor<Half> x = gpu.upload(filled<Half>(image.shape(), 1), image);
  const sd::Tensor<Half> dy = gpu.upload(last, image);
  sd::Tensor<Half> built = gpu.zeros<Half>({64, 64, 1, 1}),
                   called = gpu.zeros<Half>({64, 64, 1, 1});
  builder.training().build(gpu).backward_filter(x, dy, built);
  test::check_equal(gpu.download(built), filled<Half>({64, 64, 1, 1}, 1));

  REQUIRE_FULL_CUDNN();
  const auto cd = builder.descriptor();
  const auto algorithm = sd::backward_filter_algorithm(gpu.handle(), cd);
  sd::DeviceBuffer<std::byte> scratch(gpu, algorithm.workspace_bytes);
  sd::convolution_backward_filter(gpu.handle(), cd, algorithm, {cd.input(), x}, {cd.output(), dy},
                                  {cd.filter(), called}, sd::workspace(scratch));
  test::check_equal(gpu.download(called), filled<Half>({64, 64, 1, 1}, 1));
}

/// For inputs that are not negative: each output is the sum of its own step's input.
auto summing_network(const sd::Shape& x, std::int64_t hidden) {
  const auto builder = sd::rnn<Half>(sd::Cell::relu).input(x).hidden_size(hidden).bias(false);
  sd::HostRecurrentWeights<Half> weights(builder.spec());
  weights.set("weight_ih_l0", filled<Half>({hidden, x[2]}, 1))
      .set("weight_hh_l0", filled<Half>({hidden, hidden}, 0));
  return builder.weights(weights);
}

TEST_CASE("a recurrent network's weight gradient keeps its last row", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const sd::Shape shape =
      GENERATE(sd::Shape{2561, 1, 64}, sd::Shape{13, 197, 64}, sd::Shape{17, 241, 64},
               sd::Shape{2561, 2, 64}, sd::Shape{8, 513, 64}, sd::Shape{82, 100, 64});
  CAPTURE(shape);
  const auto network = summing_network(shape, 64).training().build(gpu);
  const sd::Tensor<Half> x = gpu.upload(filled<Half>(shape, 1));
  sd::Tensor<Half> y = gpu.uninitialized<Half>(shape), dx = gpu.uninitialized<Half>(shape);
  sd::Tensor<Half> dw = gpu.uninitialized<Half>(network.spec().weights());
  sd::Saved saved(network);
  network.forward(x, y, saved);
  network.backward(x, y, saved, gpu.upload(ones_at_the_end(shape, 64)), dx, dw);
  const sd::HostRecurrentWeights<Half> gradient(network.spec(), gpu.download(dw));
  test::check_equal(gradient.get("weight_ih_l0"), filled<Half>({64, 64}, 1));
  test::check_equal(gradient.get("weight_hh_l0"), filled<Half>({64, 64}, shape[1] > 1 ? 64 : 0));
}

/// Zeros, but for a one at the end of each row.
sd::HostTensor<Half> ones_in_the_last_column(const sd::Shape& shape) {
  sd::HostTensor<Half> tensor(shape);
  const std::int64_t width = shape[shape.rank() - 1];
  for (std::int64_t end = width; end <= shape.element_count(); end += width)
    tensor.values()[static_cast<std::size_t>(end - 1)] = Half(1.0F);
  return tensor;
}

TEST_CASE("a recurrent network keeps the last feature of a wide input", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const sd::Shape x{GENERATE(1, 8, 32), 2, GENERATE(2561, 8200, 16136)};
  CAPTURE(x);
  const auto network = summing_network(x, 64).build(gpu);
  test::check_equal(gpu.download(network(gpu.upload(ones_in_the_last_column(x)))),
                    filled<Half>(x.with(2, 64), 1));
}

/// With weights of ones, but for the keys' of zeros: each output is 64 times the mean of all
/// inputs' sums.
auto averaging_layer(const sd::Context& gpu, const sd::Shape& x, std::int64_t keys) {
  const sd::Tensor<Half> in = gpu.upload(filled<Half>({64, x[2]}, 1));
  const sd::Tensor<Half> out = gpu.upload(filled<Half>({x[2], 64}, 1));
  return sd::multi_head_attention<Half>()
      .heads(1)
      .head_size(64)
      .query(x)
      .key(x.with(1, keys))
      .weights(sd::AttentionWeights<Half>::separate(in, gpu.zeros<Half>(in.layout()), in, out))
      .policy(sd::Policy().only_route(sd::cudnn_multi_head_route))
      .build(gpu);
}

TEST_CASE("cuDNN's multi-head API keeps the last feature and the last key", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const std::int64_t queries = GENERATE(8, 64);
  for (const std::int64_t width : {2561, 2568, 8192}) {
    const sd::Tensor<Half> x = gpu.upload(ones_in_the_last_column({1, queries, width}));
    test::check_equal(gpu.download(averaging_layer(gpu, x.shape(), queries)(x, x, x)),
                      filled<Half>(x.shape(), 64));
  }
  for (const std::int64_t keys : {2561, 5122, 16136}) {
    CAPTURE(queries, keys);
    const sd::Tensor<Half> query = gpu.zeros<Half>({1, queries, 64});
    const sd::Tensor<Half> last = gpu.upload(ones_at_the_end({1, keys, 64}, 64));
    test::check_matches(gpu.download(averaging_layer(gpu, query.shape(), keys)(query, last, last)),
                        filled<double>(query.shape(), 64.0 * 64 / static_cast<double>(keys)));
  }
  if (sd::detail::Platform::of_device(gpu.device()).architecture >= 90)
    CHECK_REFUSED(averaging_layer(gpu, {1, queries, 16136}, queries), sd::Unsupported,
                  "last terms");
}

template <class T>
std::ptrdiff_t count_nans(const sd::HostTensor<T>& tensor) {
  return std::count_if(tensor.values().begin(), tensor.values().end(),
                       [](T value) { return std::isnan(static_cast<float>(value)); });
}

TEST_CASE("a NaN stays in its group", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Layout image = test::nhwc({2, 64, 16, 16}), filter = test::nhwc({64, 8, 3, 3});
  const auto builder = sd::convolution<Half>().input(image).filter(filter).groups(8).padding(1);
  sd::HostTensor<Half> values = filled<Half>(image.shape(), 1);
  values.values()[5 * 16 + 5] = Half(NAN);
  const sd::Tensor<Half> x = gpu.upload(values, image), bias = gpu.zeros<Half>({64});
  const sd::Tensor<Half> w = gpu.upload(filled<Half>(filter.shape(), 1), filter);
  const auto conv = builder.bias().training().build(gpu);
  INFO(conv.explain());
  CHECK(count_nans(gpu.download(conv(x, w, {sd::bias(bias)}))) == 8L * 9);
  sd::Tensor<Half> result = gpu.zeros<Half>(image);
  conv.backward_data(x, w, result);
  CHECK(count_nans(gpu.download(result)) == 8L * 9);

  REQUIRE_FULL_CUDNN();
  const auto cd = builder.descriptor();
  const auto algorithm = sd::forward_algorithm(gpu.handle(), cd);
  sd::DeviceBuffer<std::byte> scratch(gpu, algorithm.workspace_bytes);
  sd::convolution_forward(gpu.handle(), cd, algorithm, {cd.input(), x}, {cd.filter(), w},
                          {cd.output(), result}, sd::workspace(scratch));
  CHECK(count_nans(gpu.download(result)) == 8L * 9);
}

auto five_by_five() {
  return sd::convolution<float>().input({1, 128, 14, 14}).filter({128, 128, 5, 5}).padding(2);
}

/// Ones, with `value` in the first pixel of the first channel.
sd::HostTensor<float> spoiled_corner(float value) {
  sd::HostTensor<float> x = filled<float>({1, 128, 14, 14}, 1);
  x.values()[0] = value;
  return x;
}

/// For `five_by_five()` with a filter of ones: the outputs that differ from those for all ones.
int changed_outputs(const sd::HostTensor<float>& y) {
  const auto taps = [](std::size_t at) { return std::min<std::size_t>({5, at + 3, 16 - at}); };
  int changed = 0;
  for (std::size_t i = 0; i < y.values().size(); ++i)
    changed += y.values()[i] == static_cast<float>(128 * taps(i / 14 % 14) * taps(i % 14)) ? 0 : 1;
  return changed;
}

TEST_CASE("one NaN or huge pixel changes only its windows", "[gpu][tunes]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto conv = five_by_five().policy(usual_or_tuned(GENERATE(false, true))).build(gpu);
  INFO(conv.explain());
  const sd::Tensor<float> w = gpu.upload(filled<float>(conv.spec().filter().shape(), 1));
  for (const float value : {NAN, 1e12F})
    CHECK(changed_outputs(gpu.download(conv(gpu.upload(spoiled_corner(value)), w))) == 128 * 9);
}

TEST_CASE("the descriptor calls take an FFT only if the descriptor's policy allows it", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const sd::Tensor<float> x = gpu.upload(spoiled_corner(NAN));
  const sd::Tensor<float> w = gpu.upload(filled<float>({128, 128, 5, 5}, 1));
  sd::Tensor<float> y = gpu.uninitialized<float>({1, 128, 14, 14});
  sd::DeviceBuffer<std::byte> scratch(gpu, 1 << 28);
  const auto convolve = [&](const auto& cd, const sd::ForwardAlgorithm& algorithm) {
    sd::convolution_forward(gpu.handle(), cd, algorithm, {cd.input(), x}, {cd.filter(), w},
                            {cd.output(), y}, sd::workspace(scratch));
    return changed_outputs(gpu.download(y));
  };
  const auto cd = five_by_five().descriptor();
  CHECK(convolve(cd, sd::forward_algorithm(gpu.handle(), cd)) == 128 * 9);
  const sd::ForwardAlgorithm fft{CUDNN_CONVOLUTION_FWD_ALGO_FFT, 0, true};
  CHECK_REFUSED(convolve(cd, fft), sd::Unsupported, "allow_fft()");
  CHECK(convolve(five_by_five().policy(sd::Policy().allow_fft()).descriptor(), fft) > 128 * 9);
}

TEST_CASE("a 5x5 filter gradient in float is exact on small integers", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto conv = sd::convolution<float>()
                        .input({8, 64, 28, 28})
                        .filter({128, 64, 5, 5})
                        .padding(2)
                        .training()
                        .build(gpu);
  INFO(conv.explain());
  sd::Tensor<float> dw = gpu.uninitialized<float>({128, 64, 5, 5});
  conv.backward_filter(gpu.upload(filled<float>({8, 64, 28, 28}, 3)),
                       gpu.upload(filled<float>({8, 128, 28, 28}, 7)), dw);
  sd::HostTensor<double> right({128, 64, 5, 5});
  for (int i = 0; i < 128 * 64 * 25; ++i) {
    right.values()[static_cast<std::size_t>(i)] =
        21 * 8 * (28 - std::abs(i / 5 % 5 - 2)) * (28 - std::abs(i % 5 - 2));
  }
  test::check_equal(gpu.download(dw), right);
}

TEST_CASE("the tuner tries no filter gradient that faults on misaligned tensors", "[gpu][tunes]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const auto builder = sd::convolution<float>()
                           .input(test::nhwc({3, 32, 3, 8}))
                           .filter(test::nhwc({8, 32, 3, 3}))
                           .padding({1, 0})
                           .alignment(4)
                           .training();
  test::check_against_reference(gpu, builder.policy(sd::Policy().tuned()).build(gpu), random);
}

TEST_CASE("a stem's sums that overflow half are infinite", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const bool last = GENERATE(false, true);
  const auto lying = [&](const sd::Shape& shape) { return last ? test::nhwc(shape) : shape; };
  const sd::Layout x = lying({2, 3, 224, 224}), w = lying({64, 3, 7, 7});
  const auto builder = sd::convolution<Half>().input(x).filter(w).stride(2).padding(3);
  const auto conv = builder.build(gpu);
  INFO(conv.explain());
  const sd::Tensor<Half> low = gpu.upload(filled<Half>(x.shape(), -60000), x);
  const sd::Tensor<Half> ones = gpu.upload(filled<Half>(w.shape(), 1), w);
  const auto right = filled<double>(conv.spec().output().shape(), -HUGE_VAL);
  test::check_equal(gpu.download(conv(low, ones)), right);
  const sd::Tensor<Half> bias = gpu.zeros<Half>({64});
  test::check_equal(gpu.download(builder.bias().build(gpu)(low, ones, {sd::bias(bias)})), right);

  REQUIRE_FULL_CUDNN();
  const auto cd = builder.descriptor();
  const sd::ForwardAlgorithm algorithm = sd::forward_algorithm(gpu.handle(), cd);
  INFO("the descriptor call, with algorithm " << algorithm.id);
  sd::DeviceBuffer<std::byte> scratch(gpu, algorithm.workspace_bytes);
  sd::Tensor<Half> y = gpu.uninitialized<Half>(conv.spec().output());
  sd::convolution_forward(gpu.handle(), cd, algorithm, {cd.input(), low}, {cd.filter(), ones},
                          {cd.output(), y}, sd::workspace(scratch));
  test::check_equal(gpu.download(y), right);
}

TEST_CASE("a large 3-D convolution takes no more workspace than copies of its tensors", "[gpu]") {
  REQUIRE_GPU();
  const sd::Report report = sd::convolution<sd::bfloat16>()
                                .input({1, 16, 124, 1282, 722})
                                .filter({16, 16, 1, 3, 3})
                                .padding({0, GENERATE(0, 1), 1})
                                .training()
                                .check(sd::Context());
  INFO(report);
  REQUIRE(report.ok());
  for (const sd::PlanReport& plan : report.plans) CHECK(plan.workspace_bytes < 7'500'000'000);
}

TEST_CASE("NaN past a sequence's length reaches no gradient of a recurrent network", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const sd::Shape shape{4, 3, 8};
  const std::vector<std::int32_t> lengths{1, 1, 3, 0};
  const auto lstm = sd::lstm<float>()
                        .input(shape)
                        .hidden_size(8)
                        .lengths()
                        .weights(sd::init::xavier(1))
                        .training()
                        .build(gpu);
  const auto gradient_with = [&](float padding) {
    sd::HostTensor<float> values = filled<float>(shape, 0.5);
    for (std::size_t i = 0; i < values.values().size(); ++i) {
      if (static_cast<int>(i / 8 % 3) >= lengths[i / 24]) values.values()[i] = padding;
    }
    const sd::Tensor<float> x = gpu.upload(values);
    sd::Tensor<float> y = gpu.uninitialized<float>(shape), dx = gpu.uninitialized<float>(shape);
    sd::Tensor<float> dw = gpu.uninitialized<float>(lstm.spec().weights());
    sd::Saved saved(lstm);
    lstm.forward(x, y, saved, {sd::lengths(lengths)});
    lstm.backward(x, y, saved, x, dx, dw, {sd::lengths(lengths)});
    const sd::HostTensor<double> trained = gpu.download_as<double>(y);
    test::check_matches(gpu.download(lstm(x, {sd::lengths(lengths)})), trained);
    return gpu.download(dw);
  };
  test::check_matches(gradient_with(NAN), gradient_with(0).as<double>());
}

}  // namespace suppliers_test
