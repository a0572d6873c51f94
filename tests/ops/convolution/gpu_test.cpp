#include <future>
#include <safednn/detail/planner/call_definition.hpp>

#include "ops/against_reference.hpp"
#include "ops/random_problems.hpp"
#include "support/kernels.hpp"

namespace convolution_test {

using test::check_built;
using test::nhwc;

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
  const auto wide = sd::convolution<float>().input(nhwc({2, 3, 512, 512})).training();
  check_built(gpu, wide.filter({3, 3, 1, 1}));
  check_built(gpu, wide.filter(nhwc({3, 3, 1, 1})));
  check_built(
      gpu, sd::convolution<float>().input({2, 4, 5, 5}).filter({3, 4, 1, 1}).padding(3).training());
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
  const sd::Report report = check_built(sd::Context(), sd::convolution<sd::half>()
                                                           .input(nhwc({2, 64, 14, 14}))
                                                           .filter(nhwc({64, 64, 3, 3}))
                                                           .padding(1));
  REQUIRE(report.plans[0].steps.size() == 1);
  CHECK_THAT(report.plans[0].steps[0].engine, ContainsSubstring("tensor cores") ||
                                                  ContainsSubstring("large_") ||
                                                  ContainsSubstring("small_"));
}

TEST_CASE("odd strides run through copies on cuDNN, and without any in register tiles",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto builder = sd::convolution<float>()
                           .input(sd::Layout::strided({2, 3, 8, 8}, {500, 1, 51, 5}))
                           .filter(sd::Layout::strided({4, 3, 3, 3}, {1, 4, 40, 12}))
                           .output(sd::Layout::strided({2, 4, 6, 6}, {300, 70, 1, 7}))
                           .training();
  CHECK_THAT(check_built(gpu, builder.policy(sd::Policy().only_route("cuDNN"))).plans[0].route,
             ContainsSubstring("repacked"));
  CHECK(check_built(gpu, builder.policy(sd::Policy().workspace_limit(0))).plans[0].route ==
        "register tiles");
}

TEST_CASE("a tuned convolution is timed, stays under its limit, and is right",
          "[gpu][memcheck][tunes]") {
  REQUIRE_GPU();
  const sd::Context gpu = sd::Context::on_stream(nullptr);  // Which cannot be captured.
  const sd::Report report =
      check_built(gpu, sd::convolution<float>()
                           .input({2, 16, 14, 14})
                           .filter({16, 16, 3, 3})
                           .policy(sd::Policy().tuned().workspace_limit(1 << 16)));
  const sd::PlanReport& plan = report.plans[0];
  CHECK(plan.microseconds.value_or(0) > 0);
  CHECK(plan.workspace_bytes <= 1 << 16);
  CHECK_THAT(report.to_string(),
             ContainsSubstring("chosen by timing") && ContainsSubstring("timed"));
}

TEST_CASE("bias, residual and ReLU are one cuDNN kernel, with an unfused route behind",
          "[gpu][memcheck]") {
  test::require_ampere("such engine");
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto block = sd::convolution<sd::half>()
                         .input(nhwc({2, 32, 9, 9}))
                         .filter(nhwc({32, 32, 3, 3}))
                         .padding(1)
                         .bias()
                         .residual()
                         .policy(sd::Policy().only_route("cuDNN"));
  CHECK(
      check_built(gpu, block.activation(sd::Activation::relu()).training()).plans[0].steps.size() ==
      1);
  CHECK(check_built(gpu, block.activation(sd::Activation::mish())).plans[0].steps.size() == 2);
  check_built(gpu, block.alignment(2));
}

TEST_CASE("whatever fusion the tuner picks is right", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(
      12,
      [&](test::Random& random) {
        const auto builder = sd::convolution<sd::half>()
                                 .input(nhwc({2, 32, 9, 9}))
                                 .filter(nhwc({32, 32, 1, 1}))
                                 .bias()
                                 .residual();
        const sd::ConvolutionSpec spec = builder.activation(test::random_activation(random)).spec();
        // The fused route alone, since it would not win every time.
        std::vector<sd::detail::CallDefinition> calls = sd::detail::calls_of(spec);
        calls[0].routes().resize(1);
        test::check_against_reference(
            gpu,
            sd::Convolution<sd::half>(
                gpu, spec, {"fused", "", test::given_calls(calls), sd::Policy().tuned()}),
            random);
      },
      /*resizable=*/false);
}

TEST_CASE("a filter gradient with asymmetric padding is right", "[gpu][memcheck]") {
  REQUIRE_GPU();
  check_built(sd::Context(), sd::convolution<double>()
                                 .input(nhwc({1, 3, 8, 2}))
                                 .filter(nhwc({3, 3, 2, 2}))
                                 .stride({2, 3})
                                 .dilation({2, 1})
                                 .padding({2, 0}, {0, 0})
                                 .training());
}

TEST_CASE("a depthwise convolution is not fused at the price of cuDNN's slowest engine") {
  const auto depthwise = sd::convolution<sd::half>()
                             .input(nhwc({32, 144, 56, 56}))
                             .filter(nhwc({144, 1, 3, 3}))
                             .groups(144)
                             .padding(1);
  const auto engine = [](const auto& builder) {
    return builder.check(sd::GpuProfile::h100()).plans.at(0).steps.at(0).engine;
  };
  CHECK(engine(depthwise.bias().activation(sd::Activation::relu())) != "cuDNN eng0");
}

TEST_CASE("over 2^31 elements are split even with no workspace, which needs no copies") {
  REQUIRE_FULL_CUDNN();
  const auto huge =
      sd::convolution<float>().input({1024, 3, 224, 224}).filter({64, 3, 3, 3}).padding(1);
  const sd::Report report = huge.policy(sd::Policy().only_route("cuDNN").workspace_limit(0))
                                .check(sd::GpuProfile::h100());
  CHECK_THAT(report.plans.at(0).route, ContainsSubstring("part of the batch"));
}

TEST_CASE("an empty batch gives an empty output and zero gradients", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto builder = sd::convolution<float>().input({0, 5, 6, 8}).filter({3, 5, 5, 6}).training();
  CHECK(builder.spec().output().shape() == sd::Shape{0, 3, 2, 3});
  check_built(gpu, builder);
}

TEST_CASE("transposed convolutions and broadcast gradients are right", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  check_built(gpu, sd::transposed_convolution<float>()
                       .input({2, 4, 5, 5})
                       .filter({4, 3, 3, 3})
                       .stride(2)
                       .padding(1)
                       .output_padding(1)
                       .bias()
                       .training());
  const sd::Layout of_a_sum = sd::Layout::strided({2, 4, 6, 6}, {0, 0, 0, 0});
  check_built(gpu, sd::convolution<float>()
                       .input({2, 3, 8, 8})
                       .filter({4, 3, 3, 3})
                       .training()
                       .output_gradient(of_a_sum));
}

TEST_CASE("copies that do not fit the workspace are made a few images at a time",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Layout padded_rows = sd::Layout::strided({43, 4, 16, 16}, {1100, 272, 17, 1});
  const sd::Report report = check_built(
      sd::Context(), sd::convolution<float>()
                         .input(padded_rows)
                         .filter({4, 4, 3, 3})
                         .residual()
                         .training()
                         .policy(sd::Policy().only_route("cuDNN").workspace_limit(100'000)));
  CHECK_THAT(report.plans[0].route, ContainsSubstring("part of the batch"));
}

TEST_CASE("more than 2^31 elements are right, to the last", "[gpu][large]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const auto image = random.tensor<float>({1, 3, 224, 224});
  const auto filter = random.tensor<float>({64, 3, 3, 3});
  const auto builder = sd::convolution<float>().filter(filter.shape()).padding(1).training();
  const sd::ConvolutionSpec one = builder.input(image.shape()).spec();
  const auto y_image = sd::reference::forward(one, image.as<double>(), filter.as<double>());
  const auto last = [&](const sd::Tensor<float>& batch) {
    return gpu.download(batch.view().slice(0, 1023, 1024));
  };

  sd::Tensor<float> x = gpu.zeros<float>({1024, 3, 224, 224});
  gpu.upload_into(image, x.view().slice(0, 1023, 1024));
  const sd::Tensor<float> w = gpu.upload(filter);
  const auto conv = builder.input(x.layout()).build(gpu);
  const sd::Tensor<float> y = conv(x, w);
  test::check_matches(last(y), y_image);

  sd::Tensor<float> dx = gpu.uninitialized<float>(x.layout());
  sd::Tensor<float> dw = gpu.uninitialized<float>(w.layout());
  sd::Tensor<float> db = gpu.uninitialized<float>({64});
  conv.backward_data(y, w, dx);
  conv.backward_filter(x, y, dw);
  conv.backward_bias(y, db);
  test::check_matches(last(dx), sd::reference::backward_data(one, y_image, filter.as<double>()));
  test::check_matches(gpu.download(dw),
                      sd::reference::backward_filter(one, image.as<double>(), y_image));
  test::check_matches(gpu.download(db), sd::reference::backward_bias(one, y_image));

  const sd::Tensor<float> transposed = sd::convert<float>(gpu, y, nhwc(y.shape()));
  test::check_matches(last(transposed), y_image);
  const auto mean = sd::average_pooling<float>().window({2, 2});
  test::check_matches(last(mean.input(y.layout()).build(gpu)(y)),
                      sd::reference::forward(mean.input(y_image.shape()).spec(), y_image));
  const auto pooling = sd::max_pooling<float>().window({2, 2});
  test::check_matches(last(pooling.input(transposed.layout()).build(gpu)(transposed)),
                      sd::reference::forward(pooling.input(y_image.shape()).spec(), y_image));
}

TEST_CASE("misuse of gradients and named operands is refused with the fix", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Tensor<float> x = gpu.zeros<float>({1, 2, 4, 4});
  const sd::Tensor<float> w = gpu.zeros<float>({2, 2, 1, 1});
  const sd::Tensor<float> b = gpu.zeros<float>({2});
  sd::Tensor<float> dx = gpu.uninitialized<float>(x.layout());
  const auto builder = sd::convolution<float>().input(x.layout()).filter(w.layout());

  const auto plain = builder.build(gpu);
  CHECK_REFUSED(plain.backward_data(x, w, dx), sd::InvalidArgument, "convolution.backward_data",
                ".training()");
  CHECK_REFUSED(plain(x, w, {sd::bias(b)}), sd::InvalidArgument, "takes no sd::bias", ".bias()");

  const auto trained = builder.training().build(gpu);
  CHECK_REFUSED(trained.backward_data(x, w, sd::accumulate(dx)), sd::InvalidArgument, "dx",
                "nothing has written");
  CHECK_REFUSED(trained.backward_data(b.view().slice(0, 0, 1).broadcast_to(x.shape()), w, dx),
                sd::InvalidArgument, "dy is", ".output_gradient(");
  CHECK_REFUSED(trained.backward_activation(x, x, dx), sd::InvalidArgument, "no activation");

  const auto fused =
      builder.bias().residual().activation(sd::Activation::relu()).training().build(gpu);
  CHECK_REFUSED(fused(x, w, {sd::residual(x)}), sd::InvalidArgument, "needs sd::bias", "sd::bias(");
  CHECK_REFUSED(fused(x, w, {sd::bias(w), sd::residual(x)}), sd::InvalidArgument,
                "bias is [2,2,1,1]", "[2]");
  CHECK_REFUSED(fused.backward_data(x, w, dx), sd::InvalidArgument, "relu()", "backward_activation",
                "sd::before_activation");
  sd::Tensor<float> flat = gpu.zeros<float>({64});
  CHECK_REFUSED(fused.forward(x, w, flat.view().as(x.layout()),
                              {sd::bias(b), sd::residual(flat.view().as(x.layout(), 4))}),
                sd::InvalidArgument, "y overlaps residual", "exactly the same");
}

TEST_CASE("deterministic gradients repeat bit for bit", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const sd::Tensor<float> x = gpu.upload(random.tensor<float>({32, 16, 28, 28}));
  const auto conv = sd::convolution<float>()
                        .input(x.layout())
                        .filter({16, 16, 3, 3})
                        .padding(1)
                        .training()
                        .policy(sd::Policy().deterministic())
                        .build(gpu);
  const auto gradient = [&] {
    sd::Tensor<float> dw = gpu.uninitialized<float>({16, 16, 3, 3});
    conv.backward_filter(x, x, dw);
    return gpu.download(dw);
  };
  const sd::HostTensor<float> first = gradient();
  for (int run = 0; run < 5; ++run) CHECK(sd::compare(gradient(), first, 0).ok());
}

TEST_CASE("data gradients that hang or crash cuDNN 9.14 run on every version", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const test::Watchdog watchdog(120);
  const auto hangs =
      sd::convolution<float>().input(nhwc({4, 4, 2, 4, 2})).filter(nhwc({4, 4, 2, 2, 2}));
  check_built(gpu, hangs.stride({2, 3, 2}).dilation({2, 2, 1}).padding({1, 1, 0}).training().policy(
                       sd::Policy().allow_tf32()));
  const auto divides_by_zero =
      sd::convolution<sd::half>().input(nhwc({4, 8, 3, 7, 2})).filter(nhwc({8, 8, 1, 2, 1}));
  check_built(gpu, divides_by_zero.stride({2, 3, 2}).dilation({2, 1, 2}).training());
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
