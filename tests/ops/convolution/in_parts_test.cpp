// Problems that are too long or too large for one call of cuDNN or cuBLASLt.

#include <safednn/detail/planner/call_definition.hpp>
#include <safednn/ops/convolution/in_parts.hpp>

#include "ops/against_reference.hpp"
#include "support/kernels.hpp"

namespace in_parts_test {

using namespace sd::detail;  // NOLINT(google-build-using-namespace)
using test::filled;

/// The (x, tap, y) of each product in a 1-D pass on bytes, whose offsets are then indices.
std::multiset<std::array<std::int64_t, 3>> products_of(const ConvolutionPass& pass) {
  const sd::WindowAxis& axis = pass.geometry.window[0];
  std::multiset<std::array<std::int64_t, 3>> products;
  for (std::int64_t y = 0; y < axis.output; ++y) {
    for (std::int64_t tap = 0; tap < axis.size; ++tap) {
      const std::int64_t x = axis.source(y, tap);
      if (x >= 0 && x < axis.input) products.insert({pass.x.offset + x, tap, pass.y.offset + y});
    }
  }
  return products;
}

TEST_CASE("slabs hold each product once, and write each result once") {
  test::Random random;
  for (int i = 0; i < 1000; ++i) {
    sd::WindowAxis axis{random.between(20, 40), 0, random.between(1, 5), random.between(1, 4),
                        random.between(1, 3)};
    axis.before = random.between(0, std::min<std::int64_t>(axis.reach() - 1, 2));
    axis.after = random.between(0, std::min<std::int64_t>(axis.reach() - 1, 2));
    axis.output = (axis.before + axis.input + axis.after - axis.reach()) / axis.stride + 1;
    sd::Window window;
    window.push_back(axis);
    const auto line = [](std::int64_t n) { return TensorRef{0, sd::DataType::int8, {1, 1, n}, 1}; };
    const Pass pass = random.pick({Pass::forward, Pass::backward_data, Pass::backward_filter});
    const ConvolutionPass whole{
        pass, {window, 1, false}, line(axis.input), line(axis.size), line(axis.output)};
    const std::int64_t part = random.between(3, 9);
    CAPTURE(i, part);
    std::multiset<std::array<std::int64_t, 3>> products;
    std::int64_t written = 0;
    for (std::int64_t first = 0; first < axis.output; first += part) {
      const ConvolutionPass slab = on_slab(whole, 0, first, std::min(part, axis.output - first));
      const sd::WindowAxis& cut = slab.geometry.window[0];
      REQUIRE(cut.before >= 0);
      REQUIRE(padding_after(cut) >= 0);
      products.merge(products_of(slab));
      if (pass == Pass::backward_filter) continue;
      REQUIRE(slab.result().offset == written);
      written += slab.result().shape()[2];
    }
    REQUIRE(products == products_of(whole));
    if (pass != Pass::backward_filter) REQUIRE(written == whole.result().shape()[2]);
  }
}

template <class Builder>
sd::Report planned(const Builder& builder) {
  sd::Report report = builder.check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  return report;
}

sd::Layout far_rows(std::int64_t rows, std::int64_t columns, std::int64_t pitch) {
  return sd::Layout::strided({rows, columns}, {pitch, 1});
}

TEST_CASE("far rows and long sides need little workspace, on cuBLASLt too") {
  const sd::Policy policy = GENERATE(sd::Policy(), sd::Policy().only_route("matrix product"));
  constexpr std::int64_t far = (1 << 30) + 64, wide = std::int64_t{1} << 31;
  const auto matmul = sd::matmul<sd::half>().training();
  std::set<std::string> compiled;
  for (const auto& builder :
       {matmul.left(far_rows(4, 256, far)).right({256, 256}),
        matmul.left({256, 4}).right(far_rows(4, 256, far)).output(far_rows(256, 256, 1 << 24)),
        matmul.left({4, far}).right({far, 4}), matmul.left({wide, 2}).right({2, 2}),
        matmul.left({2, 2}).right({2, wide + 8})}) {
    const sd::Report report = planned(builder.policy(policy));
    INFO(report);
    for (const sd::PlanReport& plan : report.plans) CHECK(plan.workspace_bytes <= 1 << 28);
  }
  test::compile_kernels(
      sd::detail::calls_of(sd::matmul<sd::half>().left({4, far}).right({far, 4}).spec()), compiled);
}

TEST_CASE("an image of over 2^31 elements runs on cuDNN in slabs") {
  REQUIRE_FULL_CUDNN();
  const sd::Report report = planned(sd::convolution<sd::bfloat16>()
                                        .input({1, 16, 160, 1282, 722})
                                        .filter({16, 16, 1, 3, 3})
                                        .policy(sd::Policy().only_route("cuDNN"))
                                        .training());
  INFO(report);
  for (const sd::PlanReport& plan : report.plans) {
    if (plan.call.find("bias") != std::string::npos) continue;
    CHECK_THAT(plan.route, ContainsSubstring("a part of the batch"));
    CHECK(plan.workspace_bytes <= std::size_t{3} << 30);
  }
}

TEST_CASE("an image that the workspace cannot hold a copy of is convolved in slabs", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto conv = sd::convolution<float>()
                        .input(sd::Layout::strided({1, 8, 150, 24}, {30000, 3750, 25, 1}))
                        .filter({8, 8, 3, 3})
                        .stride(2)
                        .padding(1)
                        .residual();
  const sd::Policy slabs = sd::Policy().only_route("a part of the batch").workspace_limit(100'000);
  const auto built = conv.policy(slabs).build(gpu);
  test::Random random;
  test::check_against_reference(gpu, built, random);
  // A transposed convolution runs the data gradient.
  test::check_built(gpu, sd::transposed_convolution<float>()
                             .input(sd::Layout::strided({1, 8, 150, 24}, {30000, 3750, 25, 1}))
                             .filter({8, 2, 3, 3})
                             .stride(2)
                             .padding(1)
                             .policy(slabs));
}

/// `layout` filled with `value`, which is uploaded once.
template <class T>
sd::Tensor<T> constant(const sd::Context& gpu, const sd::Layout& layout, double value) {
  const sd::Tensor<T> one = gpu.upload(filled<T>({1}, value));
  const auto all = one.view().broadcast_to(layout.shape());
  sd::Tensor<T> result = gpu.uninitialized<T>(layout);
  sd::conversion<T, T>().input(all.layout()).output(layout).build(gpu).forward(all, result);
  return result;
}

/// Each element is within `error` of `right`, relatively.
template <class T>
void check_all(const sd::HostTensor<T>& actual, double right, double error) {
  test::check_judgement(
      test::judge(actual.template as<double>(), filled<double>(actual.shape(), right), {0, error}));
}

TEST_CASE("a filter gradient over 2^25 terms loses none", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Shape line{1, 1, 1 << 25};
  const auto conv =
      sd::convolution<float>().input(line).filter({1, 1, 3}).padding(1).training().build(gpu);
  INFO(conv.explain());
  const sd::Tensor<float> ones = constant<float>(gpu, line, 1);
  sd::Tensor<float> dw = gpu.uninitialized<float>({1, 1, 3});
  conv.backward_filter(ones, ones, dw);
  check_all(gpu.download(dw), 33'554'431, 0x1p-22);
  conv.backward_filter(constant<float>(gpu, line, 0.1), ones, dw);
  check_all(gpu.download(dw), 3'355'443.1, 1e-4);
}

TEST_CASE("a convolution keeps its precision over sums of 2^20 to 2^22 terms", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Policy policy = GENERATE(sd::Policy(), sd::Policy().deterministic());
  using Shapes = std::pair<sd::Shape, sd::Shape>;
  const auto [x, w] = GENERATE(
      Shapes{{16, 8, 514, 514}, {8, 8, 3, 3}}, Shapes{{64, 64, 130, 130}, {64, 64, 3, 3}},
      Shapes{{4, 16, 1026, 1026}, {16, 1, 3, 3}}, Shapes{{2, 64, 256, 257}, {8, 64, 256, 256}});
  const auto conv = sd::convolution<float>()
                        .input(x)
                        .filter(w)
                        .groups(x[1] / w[1])
                        .training()
                        .policy(policy)
                        .build(gpu);
  INFO(conv.explain());
  const sd::Shape y = conv.spec().output().shape();
  const auto sum_of = [](const sd::Shape& terms) {
    return 1e-4 * static_cast<double>(terms.element_count());
  };
  const sd::Tensor<float> tenths = constant<float>(gpu, x, 0.1);
  sd::Tensor<float> dw = gpu.uninitialized<float>(w);
  conv.backward_filter(tenths, constant<float>(gpu, y, 0.001), dw);
  check_all(gpu.download(dw), sum_of(y.with(1, 1)), 1e-3);
  if (w[2] > 3)
    check_all(gpu.download(conv(tenths, constant<float>(gpu, w, 0.001))), sum_of(w.with(0, 1)),
              1e-3);
}

TEST_CASE("the parts of a long filter gradient in half are added in float", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Layout x = test::nhwc({2, 16, 2050, 2050}), y = test::nhwc({2, 16, 2048, 2048});
  const auto conv =
      sd::convolution<sd::half>().input(x).filter(test::nhwc({16, 16, 3, 3})).training().build(gpu);
  INFO(conv.explain());
  sd::Tensor<sd::half> dw = gpu.uninitialized<sd::half>(conv.spec().filter());
  conv.backward_filter(constant<sd::half>(gpu, x, 1), constant<sd::half>(gpu, y, 0x1p-8), dw);
  check_all(gpu.download(dw), 32768, 0);
}

TEST_CASE("a product over 2^25 terms loses none, and keeps its epilogue", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  constexpr std::int64_t terms = (1 << 25) + 100;
  const auto layer = sd::linear<float>()
                         .input({4, terms})
                         .weight({4, terms})
                         .bias()
                         .activation(sd::Activation::relu())
                         .build(gpu);
  INFO(layer.explain());
  const sd::Tensor<float> ones = constant<float>(gpu, {4, terms}, 1);
  const sd::Tensor<float> bias = gpu.upload(filled<float>({4}, -1000));
  check_all(gpu.download(layer(ones, ones, {sd::bias(bias)})), terms - 1000, 0);
  check_all(gpu.download(layer(constant<float>(gpu, {4, terms}, 0.1), ones, {sd::bias(bias)})),
            0.1 * terms - 1000, 1e-4);
}

TEST_CASE("a product reads and writes rows that are 2^30 elements apart", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Layout far = far_rows(4, 256, (1 << 30) + 64);
  test::Random random;
  const auto a = random.sparse({4, 256}).as<sd::half>();
  const auto b = random.sparse({256, 256}).as<sd::half>();
  const auto matmul = sd::matmul<sd::half>().left(far).right({256, 256}).output(far).build(gpu);
  INFO(matmul.explain());
  const sd::HostTensor<double> right =
      sd::reference::forward(matmul.spec(), a.as<double>(), b.as<double>());
  test::check_equal(gpu.download(matmul(gpu.upload(a, far), gpu.upload(b))), right);
}

}  // namespace in_parts_test
