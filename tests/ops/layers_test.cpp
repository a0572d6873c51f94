// What the random layers do not reach: extreme values and sizes, and mistakes at a call.

#include "ops/layer_checks.hpp"
#include "ops/random_problems.hpp"
#include "support/kernels.hpp"

namespace layers_test {

using test::filled;
using Floats = sd::HostTensor<float>;
constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float nan = std::numeric_limits<float>::quiet_NaN();

/// On the first route, and on the second.
template <class Builder>
void check_routes(const sd::Context& gpu, const Builder& builder) {
  test::Random random;
  using Built = decltype(builder.build(gpu));
  check_against_reference(gpu, builder.build(gpu), random);
  check_against_reference(
      gpu,
      test::on_route<Built>(gpu, builder.spec(), {},
                            [](const auto& routes) { return routes.end() - 1; }),
      random);
}

TEST_CASE("batch norm works on 65,536 images, and infers from one value per channel",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto builder = sd::batch_norm(sd::DataType::float32);
  check_routes(gpu, builder.input({65536, 1, 1, 1}));
  check_routes(gpu, builder.input({65536, 1, 1, 1}).training());
  check_routes(gpu, builder.input({1, 4, 1, 1}));
}

TEST_CASE("a reduction over an axis of extent 1, or of 0, works", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  for (const sd::Reducer kind : {sd::Reducer::sum, sd::Reducer::product, sd::Reducer::norm_max}) {
    for (const int extent : {0, 1})
      check_routes(
          gpu,
          sd::reduction(sd::DataType::float32, kind).input({3, extent, 4}).axes({1}).training());
  }
}

TEST_CASE("CTC takes 256 labels in 600 frames", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  check_routes(gpu, sd::ctc_loss(sd::DataType::float32)
                        .input({4, 600, 29})
                        .labels({4, 256})
                        .total(sd::LossTotal::each)
                        .training());
}

TEST_CASE("layer and RMS norm take tensors that are aligned to only 16 bytes", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  check_routes(gpu, sd::layer_norm<__half>().input({24, 768}));
  check_routes(gpu, sd::rms_norm<float>().input({288, 64}));
}

TEST_CASE("the kernels of rows that are cut into parts compile") {
  std::set<std::string> compiled;
  const auto compile = [&](const auto& builder) {
    const auto training = builder.training();
    CHECK_THAT(training.check(sd::GpuProfile::h100()).to_string(), ContainsSubstring("in parts"));
    test::compile_kernels(sd::detail::calls_of(training.spec()), compiled);
  };
  compile(sd::log_softmax<float>().input({3, 50257}).axis(1));
  compile(sd::instance_norm<sd::half>().input({1, 3, 65536}));
  compile(sd::cross_entropy<sd::half>().input({3, 50257}).labels({3}));
}

TEST_CASE("a batch norm of many channels and few pixels is one kernel, and right",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::DataType type = GENERATE(sd::DataType::float16, sd::DataType::float32);
  const auto builder = sd::batch_norm(type).input(test::nhwc({9, 520, 7, 7})).training();
  for (const sd::PlanReport& plan : test::check_built(sd::Context(), builder).plans)
    CHECK(plan.steps.size() == 1);
}

TEST_CASE("rows that start or end within a word match the reference", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::DataType type = GENERATE(sd::DataType::float16, sd::DataType::float32);
  const sd::Shape shape = GENERATE(sd::Shape{19, 197}, sd::Shape{3, 50257});
  test::Random random;
  const auto check = [&](const auto& builder) {
    check_against_reference(gpu, builder.build(gpu), random);
  };
  check(sd::softmax(type).input(shape).axis(1).training());
  check(sd::cross_entropy(type).input(shape).labels({shape[0]}).training());
  check(sd::argmax(type).input(sd::Layout::strided(shape, {shape[1] + 2, 1})).axes({1}));
  check(sd::instance_norm(type).input({1, shape[0], shape[1]}).training());
}

TEST_CASE("a very long row keeps its precision with no workspace", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto tenth = gpu.upload(filled<float>({1}, 0.1));
  const auto x = tenth.view().broadcast_to({1 << 26});
  const auto none = sd::Policy().workspace_limit(0);
  const auto mean =
      sd::reduction<float>(sd::Reducer::mean).input(x.layout()).policy(none).build(gpu);
  CHECK_THAT(gpu.download(mean(x)).at({}), WithinRel(0.1, 2e-5));
  test::Random random;
  check_against_reference(
      gpu,
      sd::batch_norm(sd::DataType::float32).input({20'001, 64}).training().policy(none).build(gpu),
      random);
}

TEST_CASE("cuDNN adds in place onto either side", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  auto a = gpu.upload(filled<float>({8}, 1)), b = gpu.upload(filled<float>({8}, 2));
  const auto add = sd::arithmetic<float>(sd::Operator::add)
                       .left({8})
                       .right({8})
                       .policy(sd::Policy().only_route("cuDNN"))
                       .build(gpu);
  add.forward(a, b, b);
  add.forward(a, b, a);
  CHECK(test::all_equal(gpu.download(a), 4));
}

TEST_CASE("softmax takes huge logits and minus infinity", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto x = gpu.upload(Floats({2, 3}, {1e30F, 1e30F, 0, -infinity, -1e30F, -infinity}));
  CHECK(gpu.download(sd::softmax<float>().input(x.layout()).build(gpu)(x)).values() ==
        std::vector<float>{0.5, 0.5, 0, 0, 1, 0});
}

TEST_CASE("the first of equal extremes is found, and a NaN wins", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  Floats host({3, 50'000});
  host.values()[50'000 + 40'000] = host.values()[50'000 + 7] = 1;
  host.values()[100'000 + 30'000] = host.values()[100'000 + 49'999] = nan;
  const auto x = gpu.upload(host);
  CHECK(gpu.download(sd::argmax<float>().input(x.layout()).axes({1}).build(gpu)(x)).values() ==
        std::vector<std::int64_t>{0, 7, 30'000});
  CHECK(std::isnan(
      gpu.download(sd::reduction<float>(sd::Reducer::minimum).input(x.layout()).build(gpu)(x))
          .at({})));
}

TEST_CASE("a bfloat16 product that Turing cuts into parts is right", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto layer =
      sd::linear<sd::bfloat16>().input({9, 64}).weight({460'003, 64}).bias().training();
  const sd::Report report =
      layer.policy(sd::Policy().only_route("matrix product")).build(gpu).verify();
  CHECK_THAT(report.error, Equals(""));
  CHECK_THAT(report.plans.at(0).check, StartsWith("agrees"));
  if (test::is_turing()) CHECK_THAT(report.to_string(), ContainsSubstring("widen"));
}

TEMPLATE_TEST_CASE("a relu that is fused into a product passes NaN on", "[gpu]", float, sd::half,
                   sd::bfloat16) {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto [rows, features] = GENERATE(table<int, int>({{8, 8}, {8, 4096}, {512, 4096}}));
  const bool on_blas = GENERATE(true, false);
  Floats values = filled<float>({rows, features}, -1);
  values.values()[0] = nan;
  const auto x = gpu.upload(values.as<TestType>());
  const auto w = gpu.upload(filled<TestType>({512, features}, 1));
  const auto b = gpu.zeros<TestType>({512});
  const auto z = gpu.zeros<TestType>({rows, 512});
  const auto builder = sd::linear<TestType>()
                           .input(x.layout())
                           .weight(w.layout())
                           .bias()
                           .activation(sd::Activation::relu())
                           .policy(sd::Policy().only_route(on_blas ? "matrix product" : ""));
  // In float or before Hopper, cuBLASLt's own ReLU may lose a NaN, so a kernel follows it.
  if (on_blas && !(test::is_turing() && std::is_same_v<TestType, sd::bfloat16>))
    CHECK(builder.build(gpu).explain().plans[0].steps.size() ==
          (sizeof(TestType) == 2 && test::architecture() >= 90 ? 1 : 2));
  for (const auto& result : {builder.build(gpu)(x, w, sd::bias(b)),
                             builder.residual().build(gpu)(x, w, {sd::bias(b), sd::residual(z)})}) {
    const Floats y = gpu.download(result).template as<float>();
    CHECK(std::isnan(y.at({0, 511})));
    CHECK(y.at({1, 0}) == 0);
  }
}

TEST_CASE("gelu in float is within rounding of the exact one, for any input", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  std::vector<float> values{nan, infinity, 3e38F, -3e38F, 40, -40};
  for (int i = -9000; i <= 9000; ++i) values.push_back(static_cast<float>(i) / 1000);
  const auto x = gpu.upload(Floats({sd::Integer(values.size())}, values));
  const auto gelu = sd::activation<float>(sd::Activation::gelu()).input(x.layout()).build(gpu);
  const std::vector<float> y = gpu.download(gelu(x)).values();
  CHECK(std::isnan(y[0]));
  CHECK(y[1] == infinity);
  int close = 0;
  for (std::size_t i = 2; i < y.size(); ++i) {
    const double value = values[i], exact = value * std::erfc(-value / std::sqrt(2)) / 2;
    close += std::abs(y[i] - exact) <= 2.5e-7 * std::abs(value) ? 1 : 0;
  }
  CHECK(close == sd::Integer(y.size() - 2));
}

TEST_CASE("a label that is no class spoils only its sample, and reads nothing out of bounds",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto labels = gpu.upload(sd::HostTensor<std::int32_t>({3}, {1, 4, -7}));
  const auto ones = gpu.upload(filled<std::int32_t>({3}, 1));
  const auto x = gpu.zeros<float>({3, 4});
  const auto entropy =
      sd::cross_entropy<float>().input({3, 4}).labels({3}).total(sd::LossTotal::each).build(gpu);
  const auto ctc =
      sd::ctc_loss<float>().input({3, 1, 4}).labels({3, 1}).total(sd::LossTotal::each).build(gpu);
  const std::array losses{entropy(x, labels), ctc(x.view().as({3, 1, 4}), labels.view().as({3, 1}),
                                                  {sd::lengths(ones), sd::label_lengths(ones)})};
  CHECK_REFUSED(gpu.synchronize(), sd::InvalidArgument, "labels", "from 0 to 3");
  for (const sd::Tensor<float>& on_gpu : losses) {
    const Floats loss = gpu.download(on_gpu);
    CHECK(loss.at({0}) == Approx(std::log(4)));
    CHECK((std::isnan(loss.at({1})) && std::isnan(loss.at({2}))));
  }
  CHECK_REFUSED(entropy(x, gpu.zeros<std::int64_t>({3})), sd::InvalidArgument,
                "labels holds int64");
}

TEST_CASE("a folded batch norm does what the two layers did", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const auto drawn = [&](const sd::Shape& shape) {
    return gpu.upload(random.tensor<float>(shape));
  };
  const auto x = drawn({2, 4, 5, 5}), w = drawn({4, 3, 2, 2}), scale = drawn({6}),
             bias = drawn({6}), mean = drawn({6});
  const auto variance = gpu.upload(Floats({6}, {1, 2, 3, 4, 5, 6}));
  const sd::Extras<float> named{sd::scale(scale), sd::bias(bias), sd::running_mean(mean),
                                sd::running_variance(variance)};
  const auto conv =
      sd::transposed_convolution<float>().input(x.layout()).filter(w.layout()).groups(2);
  const auto norm = sd::batch_norm<float>().input(conv.spec().output()).build(gpu);
  auto new_w = gpu.uninitialized<float>(w.layout()), new_bias = gpu.uninitialized<float>({6});
  sd::batch_norm_folding<float>()
      .filter(w.layout())
      .transposed(2)
      .build(gpu)
      .forward(w, new_w, new_bias, named);
  test::check_matches(gpu.download(conv.bias().build(gpu)(x, new_w, sd::bias(new_bias))),
                      gpu.download_as<double>(norm(conv.build(gpu)(x, w), named)));
}

TEST_CASE("a call that lacks or mismatches an operand is refused", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto x = gpu.zeros<sd::half>({2, 4});
  const auto fixed = gpu.zeros<float>({4});
  auto y = gpu.zeros<sd::half>({2, 4}), dx = gpu.zeros<sd::half>({2, 4});
  auto a = gpu.zeros<float>({4}), b = gpu.zeros<float>({4});
  const sd::BatchNorm<sd::half> norm =
      sd::batch_norm<sd::half>().input(x.layout()).training().build(gpu);
  sd::Saved saved(norm);
  CHECK_REFUSED(norm(x), sd::InvalidArgument, "batch_norm.forward", "needs sd::scale");
  CHECK_REFUSED(
      norm(x, {sd::scale(a), sd::bias(a), sd::running_mean(fixed), sd::running_variance(b)}),
      sd::InvalidArgument, "running_mean is written");
  CHECK_REFUSED(norm.backward(x, saved, y, dx, a, b, sd::scale(fixed)), sd::InvalidArgument,
                "no forward pass");
  CHECK_REFUSED(norm.backward(x, saved, y, dx, a, sd::scale(fixed)), sd::InvalidArgument,
                "2 parameter(s)");
  CHECK_REFUSED(norm.backward(x, saved, y, dx, a, sd::accumulate(b)), sd::InvalidArgument,
                "Mark both");
  CHECK_REFUSED(sd::activation<sd::half>(sd::Activation::gelu())
                    .input(x.layout())
                    .training()
                    .build(gpu)
                    .backward_from_output(y, x, dx),
                sd::InvalidArgument, "Keep the input");
  CHECK_REFUSED(
      sd::sgd<float>().parameter({4}).learning_rate(1).momentum(0.9).build(gpu).step(a, b),
      sd::InvalidArgument, "needs a velocity");
}

TEST_CASE("layers can be tuned, and then come from the cache", "[gpu][tunes]") {
  REQUIRE_GPU();
  sd::Context gpu;
  gpu.use_cache(sd::PlanCache());
  test::Random random;
  const auto tuned = [&](const auto& builder) {
    const auto briefly =
        builder.policy(sd::Policy().tuned().tuning_budget(std::chrono::milliseconds(100)));
    CHECK(briefly.build(gpu).explain().origin == sd::Origin::tuning);
    const auto again = briefly.build(gpu);
    CHECK(again.explain().origin == sd::Origin::cache);
    check_against_reference(gpu, again, random);
  };
  constexpr sd::DataType half = sd::DataType::float16;
  tuned(sd::batch_norm(half).input(test::nhwc({8, 16, 20, 20})).training());
  tuned(sd::linear(half)
            .input({16, 64})
            .weight({32, 64})
            .bias()
            .activation(sd::Activation::relu())
            .training());
  tuned(sd::cross_entropy(half).input({16, 10}).labels({16}).training());
}

}  // namespace layers_test
