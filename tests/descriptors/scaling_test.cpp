// Alpha and beta in the checked calls.

#include <cmath>

#include "support/operands.hpp"

namespace scaling_test {

using test::Guarded;
using test::Random;
using Values = sd::HostTensor<double>;

/// Has `call` blend into a result in `layout`, with several factors in turn.
template <class Call>
void check_blends(const sd::Context& gpu, sd::DataType type, const sd::Layout& layout,
                  const Values& plain, Random& random, const std::string& subject,
                  const Call& call) {
  for (int i = 0; i < 3; ++i) {
    const double alpha = random.pick({1.0, 0.5, -3.0}), beta = random.pick({0.0, 1.0, -0.25, 2.0});
    CAPTURE(subject, alpha, beta);
    const Guarded result =
        beta == 0 ? Guarded(gpu, type, layout) : Guarded(gpu, type, layout, 16, random);
    sd::Extras<void> extras{sd::alpha(alpha), sd::beta(beta)};
    call(result.view(), extras);
    Values expected = plain;
    for (std::size_t k = 0; k < plain.values().size(); ++k)
      expected.values()[k] =
          alpha * plain.values()[k] + (beta == 0 ? 0 : beta * result.initial().values()[k]);
    const double terms = std::abs(alpha) * test::largest(plain) + std::abs(beta);
    test::check_judgement(
        test::judge(result.fetch(), expected, test::Allowance::rounding(expected, type, {}, terms)),
        subject);
  }
}

sd::Layout image(const sd::Shape& shape, bool last) {
  return last ? test::nhwc(shape) : sd::Layout(shape);
}

template <class T>
void check_convolution(const sd::Context& gpu, Random& random) {
  // cuDNN has no algorithm for a data gradient of doubles that are channels last.
  const bool last = random.one_in(2) && !std::is_same_v<T, double>;
  const std::int64_t groups = random.pick({1, 1, 1, 2, 8}), taps = random.pick({1, 3, 3, 5});
  const auto channels = [&] { return random.pick<std::int64_t>({1, 3, 4, 8, 16}); };
  const sd::Shape filter{groups * channels(), channels(), taps, taps};
  const sd::Shape input{random.between(1, 3), groups * filter[1], random.between(5, 12),
                        random.between(5, 12)};
  const auto cd = sd::convolution<T>()
                      .input(image(input, last))
                      .filter(image(filter, last))
                      .groups(groups)
                      .padding(taps / 2)
                      .stride(random.between(1, 2))
                      .descriptor();
  const sd::ConvolutionSpec& spec = cd.spec();
  INFO(spec);
  const Guarded x(gpu, spec.type(), spec.input(), 16, random),
      w(gpu, spec.type(), spec.filter(), 16, random),
      dy(gpu, spec.type(), spec.output(), 16, random);
  // Excluding what no engine is called has a checked call run an engine of the graph API's.
  const sd::Policy policy = random.pick({sd::Policy(), sd::Policy(), sd::Policy().deterministic(),
                                         sd::Policy().exclude_engine("eng999")});
  const auto check = [&](const char* pass, const auto& algorithm, const auto& result,
                         const Values& plain, const auto& function, const sd::Described& a,
                         const sd::Described& b) {
    sd::DeviceBuffer<std::byte> scratch(gpu, algorithm.workspace_bytes);
    check_blends(gpu, spec.type(), result.layout(), plain, random,
                 sd::detail::message(pass, ' ', spec.type(), " algorithm ", +algorithm.id, ' ',
                                     algorithm.engine),
                 [&](const sd::AnyView& memory, sd::Extras<void>& extras) {
                   extras.add(sd::workspace(scratch));
                   function(gpu.handle(), cd, algorithm, a, b, {result, memory}, extras);
                 });
  };
  check("forward", sd::forward_algorithm(gpu.handle(), cd, policy), cd.output(),
        sd::reference::forward(spec, x.initial(), w.initial()), sd::convolution_forward<T>,
        {cd.input(), x.view()}, {cd.filter(), w.view()});
  check("dx", sd::backward_data_algorithm(gpu.handle(), cd, policy), cd.input(),
        sd::reference::backward_data(spec, dy.initial(), w.initial()),
        sd::convolution_backward_data<T>, {cd.output(), dy.view()}, {cd.filter(), w.view()});
  check("dw", sd::backward_filter_algorithm(gpu.handle(), cd, policy), cd.filter(),
        sd::reference::backward_filter(spec, x.initial(), dy.initial()),
        sd::convolution_backward_filter<T>, {cd.input(), x.view()}, {cd.output(), dy.view()});
}

template <class Builder>
void check_pooling(const sd::Context& gpu, const Builder& builder, Random& random) {
  const sd::Shape input{random.between(1, 3), random.pick({1, 3, 8}), random.between(4, 9),
                        random.between(4, 9)};
  const auto windows =
      builder.input(image(input, random.one_in(2))).window({random.between(2, 3), 3});
  const sd::PoolingDescriptor pd =
      windows.stride(random.between(1, 3)).padding(input[0] % 2).descriptor();
  const sd::PoolingSpec& spec = pd.spec();
  INFO(spec);
  // Whole numbers that all differ within a window, so that no maximum is tied.
  Values distinct(input);
  for (std::size_t i = 0; i < distinct.values().size(); ++i)
    distinct.values()[i] = double(i * 37 % 101) - 50;
  const Guarded x(gpu, spec.type(), spec.input(), 16, distinct);
  const Values plain = sd::reference::forward(spec, x.initial());
  const Guarded y(gpu, spec.type(), spec.output(), 16, plain),
      dy(gpu, spec.type(), spec.output(), 16, random);
  check_blends(
      gpu, spec.type(), spec.output(), plain, random, "pooling",
      [&](const sd::AnyView& to, const auto& extras) {
        sd::pooling_forward(gpu.handle(), pd, {pd.input(), x.view()}, {pd.output(), to}, extras);
      });
  check_blends(
      gpu, spec.type(), spec.input(), sd::reference::backward(spec, x.initial(), dy.initial()),
      random, sd::detail::message("pooling's gradient in ", spec.type()),
      [&](const sd::AnyView& to, const auto& extras) {
        sd::pooling_backward(gpu.handle(), pd, {pd.input(), x.view()}, {pd.output(), y.view()},
                             {pd.output(), dy.view()}, {pd.input(), to}, extras);
      });
}

TEST_CASE("random blended calls match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  test::sweep(64, [&](Random& random) {
    test::with_float_type(random.float_type(), [&](auto zero) {
      using T = decltype(zero);
      check_convolution<T>(gpu, random);
      check_pooling(gpu, sd::max_pooling<T>(), random);
      check_pooling(gpu, sd::average_pooling<T>().count_padding(random.one_in(2)), random);
    });
  });
}

TEST_CASE("alpha and beta are refused where they would mean nothing", "[gpu]") {
  CHECK_REFUSED(sd::alpha(NAN), sd::InvalidArgument, "alpha");
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto builder = sd::average_pooling<float>().input({1, 1, 2, 2}).window({2, 2});
  const sd::PoolingDescriptor pd = builder.descriptor();
  const sd::Tensor<float> x = gpu.zeros<float>({1, 1, 2, 2});
  sd::Tensor<float> y = gpu.uninitialized<float>({1, 1, 1, 1});
  const auto pool = [&](const sd::Extras<void>& extras) {
    sd::pooling_forward(gpu.handle(), pd, {pd.input(), x}, {pd.output(), y}, extras);
  };
  CHECK_REFUSED(pool(sd::beta(1)), sd::InvalidArgument, "nothing has written");
  CHECK_REFUSED(pool(sd::alpha(1e60)), sd::InvalidArgument, "as a float");
  CHECK_REFUSED(pool({sd::alpha(1), sd::alpha(2)}), sd::InvalidArgument, "given twice");
  CHECK_REFUSED(pool(sd::momentum(1)), sd::InvalidArgument, "takes no sd::momentum");
  CHECK_REFUSED(builder.build(gpu).forward(x, y, sd::beta(1)), sd::InvalidArgument,
                "sd::accumulate");
}

}  // namespace scaling_test
