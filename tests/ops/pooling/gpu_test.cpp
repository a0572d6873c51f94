#include <cmath>
#include <limits>

#include "ops/against_reference.hpp"

namespace pooling_test {

TEST_CASE("2x2 max pooling halves the height and the width", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::HostTensor<float> x({1, 1, 2, 4}, {1, 5, -3, -2, 4, 2, -7, -9});
  const auto pooling = sd::max_pooling<float>().input(x.shape()).window({2, 2}).build(gpu);
  const sd::HostTensor<float> y = gpu.download(pooling(gpu.upload(x)));
  CHECK(sd::compare(y, sd::HostTensor<float>({1, 1, 1, 2}, {5, -2}), 0).ok());
}

template <class T>
void check_special_values(const sd::Context& gpu, const sd::Layout& layout) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  sd::HostTensor<double> x = test::filled<double>(layout.shape(), -infinity);
  x.values()[3] = std::nan("");  // At (0,3), which only the window at (0,1) covers.
  x.values()[2] = 1;
  x.values()[7] = 2;
  const auto builder = sd::max_pooling<T>().input(layout).window({2, 2});
  for (const sd::Policy& policy :
       {sd::Policy(), sd::Policy().tuned(), sd::Policy().only_route("without NVRTC")}) {
    const auto pooling = builder.policy(policy).build(gpu);
    INFO(pooling.explain());
    const auto y = gpu.download(pooling(gpu.upload(x.as<T>(), layout))).template as<double>();
    CHECK(y.at({0, 0, 0, 0}) == -infinity);
    CHECK(std::isnan(y.at({0, 0, 0, 1})));
  }

  const sd::PoolingDescriptor pooling = builder.descriptor();
  const auto input = gpu.upload(x.as<T>(), layout);
  auto y = gpu.uninitialized<T>(pooling.spec().output()), dx = gpu.uninitialized<T>(layout);
  sd::pooling_forward(gpu.handle(), pooling, {pooling.input(), input}, {pooling.output(), y});
  CHECK(gpu.download_as<double>(y).at({0, 0, 0, 0}) == -infinity);
  CHECK(std::isnan(gpu.download_as<double>(y).at({0, 0, 0, 1})));

  const auto dy = test::filled<T>(y.shape(), 1);
  sd::pooling_backward(gpu.handle(), pooling, {pooling.input(), input}, {pooling.output(), y},
                       {pooling.output(), gpu.upload(dy, y.layout())}, {pooling.input(), dx});
  const auto expected =
      sd::reference::backward(builder.training().spec(), x, dy.template as<double>());
  const auto actual = gpu.download_as<double>(dx);
  INFO(sd::data_type_of<T> << ' ' << layout << ": "
                           << sd::detail::join(std::vector(actual.values().begin(),
                                                           actual.values().begin() + 16),
                                               " "));
  CHECK(sd::compare(actual, expected, 0).ok());
}

TEST_CASE("a maximum keeps NaN and minus infinity", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  for (const sd::Layout& layout : {sd::Layout{1, 8, 4, 4}, test::nhwc({1, 8, 4, 4})}) {
    check_special_values<float>(gpu, layout);
    check_special_values<sd::half>(gpu, layout);
    check_special_values<double>(gpu, layout);
  }
}

TEST_CASE("pooling without NVRTC is right on any strides", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::DataType type = GENERATE(sd::DataType::float16, sd::DataType::bfloat16,
                                     sd::DataType::float32, sd::DataType::float64);
  const sd::Policy policy = sd::Policy().only_route("without NVRTC");
  const auto check = [&](const auto& builder) {
    test::check_built(gpu, builder.input({3, 5, 70}).window({4}).stride(3).padding({1}, {3}));
    test::check_built(gpu,
                      builder.input(test::nhwc({2, 5, 9, 8})).window({3, 2}).stride(2).ceil_mode());
    test::check_built(gpu, builder.input(sd::Layout::strided({2, 3, 4, 5, 6}, {0, 1, 500, 3, 40}))
                               .window({2, 3, 3})
                               .stride({1, 2, 3})
                               .padding(1));
  };
  const auto average = sd::average_pooling(type).policy(policy);
  check(sd::max_pooling(type).policy(policy));
  check(average);
  check(average.count_padding());
  test::check_built(gpu, average.count_padding().input({1, 2, 3}).window({2}).padding(4));
}

TEST_CASE("the descriptor call averages a very long window to float's precision", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto x = gpu.upload(test::filled<float>({1, 1, 512, 512}, 0.1));
  auto y = gpu.uninitialized<float>({1, 1, 1, 1});
  const auto pooling = sd::average_pooling<float>().input(x.layout()).global().descriptor();
  sd::pooling_forward(gpu.handle(), pooling, {pooling.input(), x}, {pooling.output(), y});
  CHECK(test::all_equal(gpu.download(y), 0.1F));
}

TEST_CASE("an average counts padding that is longer after than before", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto builder = sd::average_pooling<float>().stride(1).count_padding().training();
  const auto line = builder.input({4, 3, 14}).window({4}).padding({0}, {1});
  CHECK(gpu.download(line.build(gpu)(gpu.upload(test::filled<float>({4, 3, 14}, 1))))
            .at({3, 2, 11}) == 0.75F);
  test::check_built(gpu, line);
  test::check_built(gpu, builder.input({2, 3, 6, 7}).window({3, 4}).padding({2, 1}, {0, 2}));
  test::check_built(gpu, builder.input({2, 3, 6, 7}).window({3, 4}).padding({2, 2}, {0, 1}));
  test::check_built(
      gpu, builder.input({2, 3, 4, 5, 6}).window({2, 2, 2}).padding(sd::Padding::same_upper));
}

TEST_CASE("global, dilated and ceil-mode poolings and their gradients are right",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Layout image = test::nhwc({2, 8, 90, 70});
  test::check_built(gpu, sd::average_pooling<sd::half>().input(image).global().training());
  test::check_built(gpu, sd::max_pooling<float>().input(image.shape()).global().training());
  const auto dilated = sd::max_pooling<sd::bfloat16>()
                           .input(image)
                           .window({3, 2})
                           .stride(2)
                           .dilation(2)
                           .ceil_mode()
                           .training();
  test::check_built(gpu, dilated);
  test::check_built(gpu, dilated.policy(sd::Policy().workspace_limit(0)));
}

TEST_CASE("a maximum's gradient goes to the first of equals, and repeats bit for bit", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const auto pooling = sd::max_pooling<float>()
                           .input({64, 16, 28, 28})
                           .window({3, 3})
                           .stride(2)
                           .training()
                           .policy(sd::Policy().deterministic())
                           .build(gpu);
  sd::HostTensor<float> x = random.tensor<float>({64, 16, 28, 28});
  for (float& value : x.values()) value = std::round(value * 2);
  const sd::HostTensor<float> dy = random.tensor<float>(pooling.spec().output().shape());
  sd::Tensor<float> dx = gpu.uninitialized<float>(x.shape());
  const auto gradient = [&] {
    pooling.backward(gpu.upload(x), gpu.upload(dy), dx);
    return gpu.download(dx);
  };
  const sd::HostTensor<float> first = gradient();
  test::check_matches(first,
                      sd::reference::backward(pooling.spec(), x.as<double>(), dy.as<double>()));
  for (int run = 0; run < 5; ++run) CHECK(sd::compare(gradient(), first, 0).ok());
  CHECK_REFUSED(pooling.backward(gpu.upload(dy), dx), sd::InvalidArgument, "backward(x, dy, dx)");
}

}  // namespace pooling_test
