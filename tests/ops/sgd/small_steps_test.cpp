// Sums that 16 bits would stop: gradients over many micro-batches, and SGD's small steps.

#include <cmath>
#include <numeric>
#include <safednn/detail/planner/request.hpp>

#include "ops/against_reference.hpp"
#include "support/kernels.hpp"

namespace small_steps_test {

using test::all_equal;
using test::filled;
using Bf16 = sd::bfloat16;
constexpr int micro_batches = 512;

TEST_CASE("float gradients are another problem in 16 bits, and the same one in float") {
  const auto text = [](const auto& builder) { return sd::detail::message(builder.spec()); };
  const auto narrow = sd::linear<Bf16>().input({8, 16}).weight({8, 16}).training();
  CHECK_THAT(text(narrow.float_parameter_gradients()),
             ContainsSubstring("float parameter gradients"));
  CHECK(narrow.spec().parameter_gradient_type() == sd::DataType::bfloat16);
  const auto wide = sd::linear<float>().input({8, 16}).weight({8, 16}).training();
  CHECK(text(wide.float_parameter_gradients()) == text(wide));
}

TEST_CASE("the kernels for float gradients and for 16-bit steps compile") {
  std::set<std::string> compiled;
  const auto stem = sd::convolution<Bf16>().input({2, 3, 9}).filter({8, 3, 3}).stride(2).training();
  test::compile_kernels({sd::detail::calls_of(stem.float_parameter_gradients().spec())[4]},
                        compiled);
  const auto sgd = sd::sgd<sd::half>().parameter({64}).learning_rate().momentum(0.9);
  test::compile_kernels(sd::detail::calls_of(sgd.float_parameter_gradients().spec()), compiled);
  CHECK(compiled.size() > 4);
}

TEST_CASE("a float gradient keeps all of 512 bfloat16 micro-batches", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto ones = [&](const sd::Shape& shape) { return gpu.upload(filled<Bf16>(shape, 1)); };
  const auto total = [&](const sd::Shape& shape, const auto& add_to) {
    auto sum = gpu.zeros<float>(shape);
    for (int i = 0; i < micro_batches; ++i) add_to(sd::accumulate(sum));
    return gpu.download(sum);
  };
  const auto rows = ones({8, 16}), square = ones({16, 16});
  const auto linear = sd::linear<Bf16>()
                          .input({8, 16})
                          .weight({16, 16})
                          .training()
                          .float_parameter_gradients()
                          .build(gpu);
  CHECK(all_equal(total({16, 16}, [&](auto dw) { linear.backward_weight(rows, rows, dw); }), 4096));
  CHECK(all_equal(total({16}, [&](auto db) { linear.backward_bias(rows, db); }), 4096));

  const auto matmul =
      sd::matmul<Bf16>().left({8, 16}).right({16, 16}).training().float_right_gradient().build(gpu);
  CHECK(all_equal(total({16, 16}, [&](auto dw) { matmul.backward_right(rows, square, rows, dw); }),
                  4096));

  const auto x = ones({8, 8, 3, 3}), dy = ones({8, 8, 1, 1});
  const auto conv = sd::convolution<Bf16>()
                        .input(x.layout())
                        .filter({8, 8, 3, 3})
                        .training()
                        .float_parameter_gradients()
                        .build(gpu);
  CHECK(all_equal(total({8, 8, 3, 3}, [&](auto dw) { conv.backward_filter(x, dy, dw); }), 4096));

  const auto norm =
      sd::rms_norm<Bf16>().input({8, 16}).epsilon(0).training().float_parameter_gradients().build(
          gpu);
  const auto scale = ones({16});
  auto y = ones({8, 16});
  sd::Saved saved(norm);
  norm.forward(rows, y, saved, sd::scale(scale));
  const auto d_scale =
      total({16}, [&](auto sum) { norm.backward(rows, saved, rows, y, sum, sd::scale(scale)); });
  CHECK(sd::compare(d_scale, filled<double>({16}, 4096), {0, 1e-6}).ok());

  auto narrow = ones({16, 16});
  auto wide = gpu.zeros<float>({8, 16});
  CHECK_REFUSED(linear.backward_weight(rows, rows, narrow), sd::InvalidArgument,
                "without .float_parameter_gradients()");
  CHECK_REFUSED(matmul.backward_left(rows, square, rows, wide), sd::InvalidArgument,
                "with .float_left_gradient()");
}

/// On each route, with sums that only a float holds exactly.
template <class Builder>
void check_float_filter_gradient(const sd::Context& gpu, const Builder& builder) {
  const sd::ConvolutionSpec spec = builder.training().float_parameter_gradients().spec();
  test::Random random;
  const auto whole = [&](const sd::Layout& layout) {
    sd::HostTensor<double> values(layout.shape());
    for (double& value : values.values()) value = static_cast<double>(random.between(0, 31));
    return test::Guarded(gpu, spec.type(), layout, 16, values);
  };
  const test::Guarded x = whole(spec.input()), dy = whole(spec.output());
  const auto expected = sd::reference::backward_filter(spec, x.initial(), dy.initial());
  const std::vector<sd::detail::CallDefinition> all = sd::detail::calls_of(spec);
  for (const auto& route : all[3].routes()) {
    std::vector<sd::detail::CallDefinition> calls = all;
    for (sd::detail::CallDefinition& call : calls)
      call.routes() = {{"unused", [](sd::detail::Route&) {}}};
    calls[3].routes() = {route};
    std::optional<sd::AnyConvolution> conv;
    const std::string failure = sd::detail::Planner::failure_of([&] {
      conv.emplace(gpu, spec,
                   sd::detail::BuildRequest{"convolution", spec, test::given_calls(calls), {}});
    });
    if (route.name == "direct") CHECK(failure.empty());
    if (!conv) continue;
    const test::Guarded dw(gpu, sd::DataType::float32, spec.filter());
    conv->backward_filter(x.view(), dy.view(), dw.view());
    const sd::Comparison comparison = sd::compare(dw.fetch(), expected, 0);
    INFO(conv->explain() << comparison);
    CHECK(comparison.ok());
  }
}

TEST_CASE("a float filter gradient is exact on every route", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Layout image = test::nhwc({4, 8, 9, 9});
  check_float_filter_gradient(
      gpu, sd::convolution<sd::half>().input(image).filter(test::nhwc({8, 8, 3, 3})).stride(2));
  check_float_filter_gradient(
      gpu, sd::transposed_convolution<Bf16>().input({2, 4, 9000}).filter({4, 1, 2}).groups(4));
}

TEMPLATE_TEST_CASE("SGD in 16 bits keeps steps under half a spacing", "[gpu]", sd::half,
                   sd::bfloat16) {
  REQUIRE_GPU();
  const double spacing = std::is_same_v<TestType, Bf16> ? 0x1p-8 : 0x1p-11;
  const double rate = spacing * 0.256;  // 1e-3 in bfloat16.
  const auto builder = sd::sgd<TestType>().parameter({1000}).learning_rate(rate);
  const auto train = [&](bool rebuilds) {
    const sd::Context gpu;
    auto w = gpu.upload(filled<TestType>({1000}, 1));
    const auto dw = gpu.upload(filled<TestType>({1000}, 1));
    const auto sgd = builder.build(gpu);
    const sd::CudaGraph step(gpu, [&] { sgd.step(w, dw); });
    for (int i = 0; i < 100; ++i) rebuilds ? builder.build(gpu).step(w, dw) : step.replay();
    return gpu.download_as<double>(w);
  };
  const sd::HostTensor<double> w = train(false), exact = filled<double>({1000}, 1 - 100 * rate);
  const sd::Comparison comparison = sd::compare(w, exact, {3 * spacing, 0});
  INFO(comparison);
  CHECK(comparison.ok());
  const double mean = std::accumulate(w.values().begin(), w.values().end(), 0.0) / 1000;
  CHECK_THAT(mean, WithinAbs(1 - 100 * rate, spacing / 5));
  CHECK(sd::compare(train(false), w, 0).ok());
  CHECK(sd::compare(train(true), exact, {22 * spacing, 0}).ok());  // Five deviations, of 25.6.
}

TEST_CASE("a bfloat16 velocity keeps growing, from a float gradient", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto sgd = sd::sgd<Bf16>()
                       .parameter({64})
                       .learning_rate(0)
                       .momentum(1)
                       .float_parameter_gradients()
                       .build(gpu);
  auto w = gpu.upload(filled<Bf16>({64}, 3)), velocity = gpu.zeros<Bf16>({64});
  const auto dw = gpu.upload(filled<float>({64}, 1));
  for (int i = 0; i < 500; ++i) sgd.step(w, dw, velocity);
  test::check_judgement(
      test::judge(gpu.download_as<double>(velocity), filled<double>({64}, 500), {8}));
  CHECK(all_equal(gpu.download(w), 3));
}

}  // namespace small_steps_test
