#include <future>

#include "support/operands.hpp"

namespace convolution_test {

using test::nhwc;

/// Runs a forward convolution on random data, and checks it against the reference.
template <class T>
sd::Report check_forward(const sd::Context& gpu, const sd::ConvolutionBuilder<T>& builder) {
  const sd::Convolution<T> convolution = builder.build(gpu);
  const sd::ConvolutionSpec& spec = convolution.spec();
  const sd::Report report = convolution.explain();
  INFO(report);
  test::Random random;
  const test::Guarded x(gpu, spec.type(), spec.input(), spec.alignment(), random);
  const test::Guarded w(gpu, spec.type(), spec.filter(), spec.alignment(), random);
  const test::Guarded y(gpu, spec.type(), spec.output(), spec.alignment());
  convolution.forward(x.view(), w.view(), y.view());
  test::check_matches(y, sd::reference::forward(spec, x.initial(), w.initial()), report.policy);
  return report;
}

template <class T>
sd::HostTensor<T> convolve_ones(const sd::Context& gpu, const sd::Shape& input,
                                const sd::Shape& filter) {
  const sd::Tensor<T> x = gpu.upload(test::filled<T>(input, 1));
  const sd::Tensor<T> w = gpu.upload(test::filled<T>(filter, 1));
  return gpu.download(sd::convolution<T>().input(input).filter(filter).build(gpu)(x, w));
}

TEST_CASE("convolving ones counts the taps in every type", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  CHECK(test::all_equal(convolve_ones<sd::half>(gpu, {1, 3, 6, 6}, {2, 3, 4, 5}), 60));
  CHECK(test::all_equal(convolve_ones<sd::bfloat16>(gpu, {1, 3, 6, 6}, {2, 3, 4, 5}), 60));
  CHECK(test::all_equal(convolve_ones<float>(gpu, {1, 2, 7}, {1, 2, 3}), 6));
  CHECK(test::all_equal(convolve_ones<double>(gpu, {1, 1, 4, 4}, {1, 1, 3, 3}), 9));
}

TEST_CASE("float keeps its precision unless TF32 is allowed", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const double value = 1 + 0x1p-12;
  sd::HostTensor<float> identity({64, 64, 1, 1});
  for (std::size_t k = 0; k < 64; ++k) identity.values()[k * 65] = 1;
  const sd::Tensor<float> w = gpu.upload(identity);
  for (const sd::Layout& layout : {sd::Layout{8, 64, 32, 32}, nhwc({8, 64, 32, 32})}) {
    const sd::Tensor<float> x = gpu.upload(test::filled<float>(layout.shape(), value), layout);
    const auto builder = sd::convolution<float>().input(layout).filter(w.layout());
    CHECK(test::all_equal(gpu.download(builder.build(gpu)(x, w)), value));
    CHECK(test::all_equal(gpu.download(builder.policy(sd::Policy().tuned()).build(gpu)(x, w)),
                          value));
  }
}

TEST_CASE("convolutions that people reported as unsupported run", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto wide = sd::convolution<float>().input(nhwc({2, 3, 512, 512}));
  check_forward(gpu, wide.filter({3, 3, 1, 1}));
  check_forward(gpu, wide.filter(nhwc({3, 3, 1, 1})));
  check_forward(gpu, sd::convolution<float>().input({2, 4, 5, 5}).filter({3, 4, 1, 1}).padding(3));
}

TEST_CASE("a board game's convolutions run, whichever engine is offered first", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Layout boards = nhwc({256, 128, 19, 19});
  test::Random random;
  const sd::HostTensor<sd::half> last = random.tensor<sd::half>({1, 128, 19, 19});
  sd::Tensor<sd::half> x = gpu.zeros<sd::half>(boards);
  gpu.upload_into(last, x.view().slice(0, 255, 256));
  for (const sd::Shape& filter : {sd::Shape{9, 128, 3, 3}, sd::Shape{128, 32, 3, 3}}) {
    const sd::HostTensor<sd::half> w = random.tensor<sd::half>(filter);
    const auto builder =
        sd::convolution<sd::half>().filter(nhwc(filter)).groups(128 / filter[1]).padding(1);
    const sd::Tensor<sd::half> y = builder.input(boards).build(gpu)(x, gpu.upload(w, nhwc(filter)));
    test::check_matches(gpu.download(y.view().slice(0, 255, 256)),
                        sd::reference::forward(builder.input(last.shape()).spec(),
                                               last.as<double>(), w.as<double>()));
  }
}

TEST_CASE("half in channels last runs on tensor cores, with no copy", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Report report = check_forward(sd::Context(), sd::convolution<sd::half>()
                                                             .input(nhwc({2, 64, 14, 14}))
                                                             .filter(nhwc({64, 64, 3, 3}))
                                                             .padding(1));
  REQUIRE(report.plans[0].steps.size() == 1);
  CHECK_THAT(report.plans[0].steps[0].engine, ContainsSubstring("tensor cores"));
}

TEST_CASE("odd strides run through copies, or directly when there is no room", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto builder = sd::convolution<float>()
                           .input(sd::Layout::strided({2, 3, 8, 8}, {500, 1, 51, 5}))
                           .filter(sd::Layout::strided({4, 3, 3, 3}, {1, 4, 40, 12}))
                           .output(sd::Layout::strided({2, 4, 6, 6}, {300, 70, 1, 7}));
  CHECK_THAT(check_forward(gpu, builder).plans[0].route, ContainsSubstring("repacked"));
  CHECK(check_forward(gpu, builder.policy(sd::Policy().workspace_limit(0))).plans[0].route ==
        "direct");
}

TEST_CASE("a tuned convolution is timed, stays under its limit, and is right", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu = sd::Context::on_stream(nullptr);  // Which cannot be captured.
  const sd::Report report =
      check_forward(gpu, sd::convolution<float>()
                             .input({2, 16, 14, 14})
                             .filter({16, 16, 3, 3})
                             .policy(sd::Policy().tuned().workspace_limit(1 << 16)));
  const sd::PlanReport& plan = report.plans[0];
  CHECK(plan.microseconds.value_or(0) > 0);
  CHECK(plan.workspace_bytes <= 1 << 16);
  CHECK_THAT(report.to_string(),
             ContainsSubstring("chosen by timing") && ContainsSubstring("takes"));
}

TEST_CASE("two threads with a context each get the serial result", "[gpu]") {
  REQUIRE_GPU();
  test::Random random;
  const sd::HostTensor<float> x = random.tensor<float>({4, 16, 20, 20});
  const sd::HostTensor<float> w = random.tensor<float>({8, 16, 3, 3});
  const auto convolve = [&] {
    const sd::Context gpu;
    const auto builder = sd::convolution<float>().input(x.shape()).filter(w.shape());
    return gpu.download(
        builder.policy(sd::Policy().deterministic()).build(gpu)(gpu.upload(x), gpu.upload(w)));
  };
  auto first = std::async(std::launch::async, convolve);
  auto second = std::async(std::launch::async, convolve);
  const sd::HostTensor<float> a = first.get();
  const sd::HostTensor<float> b = second.get();
  const sd::HostTensor<float> serial = convolve();
  CHECK(sd::compare(a, serial, 0).ok());
  CHECK(sd::compare(b, serial, 0).ok());
}

}  // namespace convolution_test
