// Operations and tensors whose element type is chosen at run time.

#include "support/operands.hpp"

namespace run_time_type_test {

using sd::DataType;

DataType any_float_type() {
  return GENERATE(DataType::float16, DataType::bfloat16, DataType::float32, DataType::float64);
}

template <class Builder>
using Built = decltype(std::declval<Builder>().build(std::declval<sd::Context>()));
static_assert(std::is_same_v<Built<decltype(sd::dropout(DataType::float32))>, sd::AnyDropout>);
static_assert(std::is_same_v<Built<decltype(sd::conversion(DataType::float32, DataType::float16))>,
                             sd::AnyConversion>);
static_assert(
    std::is_same_v<
        Built<decltype(sd::multi_head_attention(DataType::float32).weights(sd::init::xavier(1)))>,
        sd::AnyMultiHeadAttention>);

template <class Builder>
auto shaped(const Builder& convolution) {
  return convolution.input({2, 4, 6, 6}).filter({4, 4, 3, 3}).bias().training();
}

TEST_CASE("a type chosen at run time gives the spec that the template argument does") {
  const DataType type = any_float_type();
  const auto text = [](const auto& builder) { return sd::detail::message(shaped(builder).spec()); };
  sd::with_float_type(type, [&](auto zero) {
    CHECK(text(sd::convolution(type)) == text(sd::convolution<decltype(zero)>()));
    CHECK(text(sd::transposed_convolution(type)) ==
          text(sd::transposed_convolution<decltype(zero)>()));
  });
}

TEST_CASE("what the compiler checks of a type is then checked at run time") {
  CHECK_REFUSED(shaped(sd::convolution(DataType::int32)).spec(), sd::InvalidArgument,
                "convolution: the element type is int32", "Use float");
  CHECK_REFUSED(sd::with_float_type(DataType::uint8, [](auto) {}), sd::InvalidArgument, "uint8");
  CHECK_REFUSED(sd::convolution(DataType::float16).input(sd::TensorDescriptor<float>({1, 1, 3, 3})),
                sd::InvalidArgument, "the descriptor is for float", "half");
  CHECK_REFUSED(sd::ConvolutionBuilder<float>(DataType::float64), sd::InvalidArgument, "double",
                "float");
}

TEST_CASE("cuDNN's types have their counterparts, or are refused") {
  CHECK(sd::from_cudnn(CUDNN_DATA_FLOAT) == DataType::float32);
  CHECK(sd::from_cudnn(CUDNN_DATA_BFLOAT16) == DataType::bfloat16);
  CHECK_REFUSED(sd::from_cudnn(CUDNN_DATA_FP8_E4M3), sd::Unsupported, "no type", "half");
}

TEST_CASE("a network runs in a type chosen at run time", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const DataType type = any_float_type();
  const sd::Context gpu;
  test::Random random;
  const auto drawn = [&](const sd::Shape& shape) {
    return gpu.upload_as(type, random.values(shape, type));
  };
  const auto host = [&](const sd::AnyView& view) { return gpu.download_as<double>(view); };
  const auto check = [&](const sd::AnyTensor& actual, const sd::HostTensor<double>& expected) {
    CHECK(actual.type() == type);
    test::check_matches(host(actual), expected, type, {}, 2);
  };

  const sd::AnyConvolution conv = shaped(sd::convolution(type)).bias(false).build(gpu);
  const sd::AnyTensor x = drawn({2, 4, 6, 6}), w = drawn({4, 4, 3, 3});
  const sd::AnyTensor y = conv(x, w);
  check(y, sd::reference::forward(conv.spec(), host(x), host(w)));
  sd::AnyTensor dw = gpu.zeros(type, w.layout());
  conv.backward_filter(x, y, sd::accumulate(dw));
  check(dw, sd::reference::backward_filter(conv.spec(), host(x), host(y)));

  const sd::AnyPooling pool = sd::max_pooling(type).input(y.layout()).window({2, 2}).build(gpu);
  check(pool(y), sd::reference::forward(pool.spec(), host(y)));

  const sd::AnyAttention attention =
      sd::attention(type).query(x.layout()).key(x.layout()).value(x.layout()).build(gpu);
  check(attention(x, x, x), sd::reference::forward(attention.spec(), host(x), host(x), host(x)));

  const auto dropout = sd::dropout(type).input(x.layout()).probability(0).seed(1).build(gpu);
  check(dropout(x), host(x));
  check(sd::conversion(type, type).input(x.layout()).output(test::nhwc(x.shape())).build(gpu)(x),
        host(x));

  const sd::AnyTensor tokens = drawn({2, 5, 16});
  const auto layer = sd::multi_head_attention(type)
                         .query(tokens.layout())
                         .heads(2)
                         .weights(sd::init::xavier(1))
                         .build(gpu);
  sd::with_float_type(type, [&](auto zero) {
    const auto typed = sd::multi_head_attention<decltype(zero)>()
                           .query(tokens.layout())
                           .heads(2)
                           .weights(sd::init::xavier(1))
                           .build(gpu);
    check(layer(tokens), host(typed(tokens)));
  });

  auto any_batch = sd::dynamic(gpu, [&](const sd::Layout& input) {
    return shaped(sd::convolution(type)).bias(false).training(false).input(input);
  });
  check(any_batch(x, w), host(y));
}

TEST_CASE("typed and untyped operands mix, and a wrong one is refused by name", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto conv = shaped(sd::convolution(DataType::float32)).build(gpu);
  const auto x = gpu.zeros<float>({2, 4, 6, 6});
  const auto w = gpu.zeros(DataType::float32, {4, 4, 3, 3});
  const auto b = gpu.upload(test::filled<float>({4}, 3));
  CHECK(test::all_equal(gpu.download<float>(conv(x, w, sd::bias(b))), 3));
  CHECK_REFUSED(conv(gpu.zeros<double>(x.layout()), w, sd::bias(b)), sd::InvalidArgument,
                "x holds double, but float is expected");
  CHECK_REFUSED(conv(x, w, sd::bias(gpu.zeros(DataType::float16, {4}))), sd::InvalidArgument,
                "bias holds half");
  CHECK_REFUSED(gpu.download<double>(w), sd::InvalidArgument, "holds float");
}

}  // namespace run_time_type_test
