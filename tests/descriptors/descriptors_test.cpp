#include <array>
#include <safednn/detail/cudnn/algorithms.hpp>
#include <vector>

#include "support/operands.hpp"

namespace descriptors_test {

TEST_CASE("the table of element types has cuDNN's numbers") {
  std::vector<cudnnDataType_t> numbers;
  numbers.reserve(std::size(sd::detail::type_table));
  for (const auto& facts : sd::detail::type_table)
    numbers.push_back(sd::detail::to_cudnn(facts.type));
  CHECK(numbers == std::vector{CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT,
                               CUDNN_DATA_DOUBLE, CUDNN_DATA_INT8, CUDNN_DATA_UINT8,
                               CUDNN_DATA_INT32, CUDNN_DATA_INT64});
}

TEST_CASE("a tensor descriptor tells cuDNN its type, extents and strides") {
  REQUIRE_FULL_CUDNN();
  const sd::TensorDescriptor<sd::half> descriptor(test::nhwc({2, 3, 5}));
  cudnnDataType_t type{};
  int rank = 0;
  std::array<int, 4> extents{};
  std::array<int, 4> strides{};
  REQUIRE(cudnnGetTensorNdDescriptor(descriptor.get(), 4, &type, &rank, extents.data(),
                                     strides.data()) == CUDNN_STATUS_SUCCESS);
  CHECK(type == CUDNN_DATA_HALF);
  CHECK(extents == std::array{2, 3, 5, 1});
  CHECK(strides == std::array{15, 1, 3, 3});
}

TEST_CASE("a convolution descriptor carries its settings, and keeps float out of TF32") {
  REQUIRE_FULL_CUDNN();
  const sd::TensorDescriptor<float> x({1, 4, 8, 8});
  const sd::FilterDescriptor<float> w(sd::Shape{6, 2, 3, 3});
  const auto builder =
      sd::convolution<float>().input(x).filter(w).groups(2).padding(1).stride({2, 1});
  const sd::ConvolutionDescriptor<float> descriptor = builder.descriptor();
  CHECK(descriptor.output().shape() == sd::Shape{1, 6, 4, 8});
  std::array<int, 4> output{};
  REQUIRE(cudnnGetConvolutionNdForwardOutputDim(descriptor.get(), x.get(), w.get(), 4,
                                                output.data()) == CUDNN_STATUS_SUCCESS);
  CHECK(output == std::array{1, 6, 4, 8});

  const auto math = [](const sd::ConvolutionDescriptor<float>& one) {
    cudnnMathType_t type{};
    REQUIRE(cudnnGetConvolutionMathType(one.get(), &type) == CUDNN_STATUS_SUCCESS);
    return type;
  };
  CHECK(math(descriptor) == CUDNN_FMA_MATH);
  CHECK(math(builder.policy(sd::Policy().allow_tf32()).descriptor()) == CUDNN_DEFAULT_MATH);
}

TEST_CASE("what a descriptor cannot express is Unsupported, never rounded off") {
  REQUIRE_FULL_CUDNN();
  const auto convolution = sd::convolution<float>().input({1, 1, 8, 8}).filter({1, 1, 3, 3});
  CHECK_REFUSED(convolution.padding({1, 1}, {0, 0}).descriptor(), sd::Unsupported, "[1,1] before",
                "build()", "descriptors_test.cpp:");
  const auto pooling = sd::max_pooling<float>().input({1, 1, 7, 7}).window({2, 2});
  CHECK(pooling.descriptor().output().shape() == sd::Shape{1, 1, 3, 3});
  CHECK_REFUSED(pooling.ceil_mode().descriptor(), sd::Unsupported, "ceil mode");
  CHECK_REFUSED(pooling.dilation(2).descriptor(), sd::Unsupported, "dilation");
  CHECK_REFUSED(pooling.padding(0, 1).descriptor(), sd::Unsupported, "symmetric");
  CHECK_REFUSED(sd::TensorDescriptor<float>({0, 3, 2, 2}), sd::Unsupported, "spans 0");
  CHECK_REFUSED(sd::TensorDescriptor<float>({1 << 16, 1 << 15, 1, 1}), sd::Unsupported,
                "2147483648");
  CHECK_REFUSED(sd::TensorDescriptor<float>(sd::Layout::strided({2, 2}, {0, 1})), sd::Unsupported,
                "share one address");
  CHECK_REFUSED(sd::FilterDescriptor<float>(sd::Layout::strided({2, 2, 3}, {8, 3, 1})),
                sd::Unsupported, "packed");
  CHECK_REFUSED(sd::FilterDescriptor<float>(sd::Shape{3, 3}), sd::InvalidArgument, "rank 2");
}

TEST_CASE("a moved-from descriptor throws on use") {
  REQUIRE_FULL_CUDNN();
  sd::TensorDescriptor<float> first({1, 1, 2, 2});
  auto* const raw = first.get();
  const sd::TensorDescriptor<float> second = std::move(first);
  CHECK(second.get() == raw);
  CHECK_REFUSED(first.get(), sd::InvalidArgument, "moved from");  // NOLINT
  CHECK_REFUSED(sd::convolution<float>().input(first), sd::InvalidArgument,
                "moved from");  // NOLINT
}

TEST_CASE("algorithm selection keeps the limit and the determinism, or names a limit that works") {
  const std::vector<sd::BackwardFilterAlgorithm> ranked{
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT, 900, true},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, 500, true},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, 0, false}};
  const auto select = [&](const sd::Policy& policy) {
    return sd::detail::first_admitted(ranked, policy).id;
  };
  CHECK(select({}) == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT);
  CHECK(select(sd::Policy().workspace_limit(500)) == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1);
  CHECK(select(sd::Policy().workspace_limit(499)) == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0);
  CHECK_REFUSED(select(sd::Policy().workspace_limit(499).deterministic()), sd::Unsupported,
                "backward_filter", "Raise the workspace limit to 500");
}

TEST_CASE("algorithm selection obeys the descriptor's policy and the call's together") {
  const sd::Policy both = sd::detail::strictest(sd::Policy().deterministic().workspace_limit(9),
                                                sd::Policy().workspace_limit(20));
  CHECK(both.is_deterministic());
  CHECK(both.max_workspace() == 9);
  CHECK_REFUSED(sd::detail::strictest({}, sd::Policy().allow_tf32()), sd::InvalidArgument,
                "builder's policy()");
}

template <class T>
void check_three_passes(const sd::Context& gpu, const sd::ConvolutionBuilder<T>& builder) {
  const sd::ConvolutionDescriptor<T> cd = builder.descriptor();
  const sd::ConvolutionSpec& spec = cd.spec();
  INFO(spec << " under " << cd.policy());
  const sd::Handle& handle = gpu.handle();
  test::Random random;
  const test::Guarded x(gpu, spec.type(), spec.input(), 16, random),
      dx(gpu, spec.type(), spec.input());
  const test::Guarded w(gpu, spec.type(), spec.filter(), 16, random),
      dw(gpu, spec.type(), spec.filter());
  const test::Guarded dy(gpu, spec.type(), spec.output(), 16, random),
      y(gpu, spec.type(), spec.output());
  const auto workspace_for = [&](const auto& algorithm) {
    CHECK(algorithm.workspace_bytes <= cd.policy().max_workspace());
    CHECK((algorithm.deterministic || !cd.policy().is_deterministic()));
    sd::DeviceBuffer<std::byte> memory(gpu, algorithm.workspace_bytes);
    return sd::workspace(memory);
  };

  const auto forward = sd::forward_algorithm(handle, cd);
  sd::convolution_forward(handle, cd, forward, {cd.input(), x.view()}, {cd.filter(), w.view()},
                          {cd.output(), y.view()}, workspace_for(forward));
  test::check_matches(y, sd::reference::forward(spec, x.initial(), w.initial()));

  const auto data = sd::backward_data_algorithm(handle, cd);
  sd::convolution_backward_data(handle, cd, data, {cd.output(), dy.view()}, {cd.filter(), w.view()},
                                {cd.input(), dx.view()}, workspace_for(data));
  test::check_matches(dx, sd::reference::backward_data(spec, dy.initial(), w.initial()));

  const auto filter = sd::backward_filter_algorithm(handle, cd);
  sd::convolution_backward_filter(handle, cd, filter, {cd.input(), x.view()},
                                  {cd.output(), dy.view()}, {cd.filter(), dw.view()},
                                  workspace_for(filter));
  test::check_matches(dw, sd::reference::backward_filter(spec, x.initial(), dy.initial()));
}

TEST_CASE("the selected algorithms compute all three passes", "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto image = sd::convolution<float>().input({2, 8, 9, 9}).filter({4, 8, 3, 3}).padding(1);
  check_three_passes(gpu, image);
  check_three_passes(gpu, image.policy(sd::Policy().workspace_limit(0)));
  check_three_passes(gpu, image.policy(sd::Policy().deterministic().tuned()));
  check_three_passes(gpu, sd::convolution<double>()
                              .input({2, 4, 11})
                              .filter({6, 2, 3})
                              .groups(2)
                              .stride(2)
                              .flip_filter());
  check_three_passes(
      gpu, sd::convolution<sd::half>().input(test::nhwc({2, 16, 6, 6})).filter({8, 16, 1, 1}));
  check_three_passes(
      gpu, sd::convolution<float>().input({1, 2, 5, 6, 7}).filter({3, 2, 2, 2, 2}).dilation(2));
}

TEST_CASE("a data gradient that crashes an older cuDNN is refused there", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto builder = sd::convolution<sd::half>()
                           .input(test::nhwc({4, 8, 3, 7, 2}))
                           .filter(test::nhwc({8, 8, 1, 2, 1}))
                           .stride({2, 3, 2})
                           .dilation({2, 1, 2});
  if (cudnnGetVersion() >= 91900) return check_three_passes(gpu, builder);
  CHECK_REFUSED(sd::backward_data_algorithm(gpu.handle(), builder.descriptor()), sd::Unsupported,
                "may crash", "build()");
}

TEST_CASE("checked calls refuse mismatched descriptors and short buffers", "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const sd::Handle handle;
  const sd::TensorDescriptor<float> xd({1, 3, 4, 8});
  const sd::PoolingDescriptor pd =
      sd::average_pooling<float>().input(xd).window({2, 2}).descriptor();
  const sd::DeviceBuffer<float> x(gpu, std::vector<float>(96, 5));
  sd::DeviceBuffer<float> y(gpu, 24);
  sd::DeviceBuffer<float> few(gpu, 23);
  sd::DeviceBuffer<double> doubles(gpu, 24);
  const auto pool = [&](const sd::Described& from, const sd::Described& to) {
    sd::pooling_forward(handle, pd, from, to);
  };

  const sd::TensorDescriptor<float> wrong({1, 3, 3, 5});
  CHECK_REFUSED(pool({xd, x}, {wrong, y}), sd::InvalidArgument, "descriptor of y", "[1,3,3,5]",
                "[1,3,2,4]");
  CHECK_REFUSED(pool({xd, x}, {pd.output(), few}), sd::InvalidArgument, "y holds 23", "needs 24");
  CHECK_REFUSED(pool({xd, x}, {pd.output(), doubles}), sd::InvalidArgument, "y holds double");
  sd::DeviceBuffer<float> dx(gpu, 96);
  CHECK_REFUSED(pool({xd, dx}, {pd.output(), y}), sd::InvalidArgument, "nothing has written");

  pool({xd, x}, {pd.output(), y});
  CHECK(y.download() == std::vector<float>(24, 5));
  sd::pooling_backward(handle, pd, {xd, x}, {pd.output(), y}, {pd.output(), y}, {xd, dx});
  CHECK(dx.download() == std::vector<float>(96, 1.25F));

  const auto cd = sd::convolution<float>()
                      .input(xd)
                      .filter({1, 3, 3, 3})
                      .policy(sd::Policy().allow_fft())
                      .descriptor();
  const sd::ForwardAlgorithm fft{CUDNN_CONVOLUTION_FWD_ALGO_FFT, 0, true};
  CHECK_REFUSED(
      sd::convolution_forward(handle, cd, fft, {xd, x}, {cd.filter(), x}, {cd.output(), y}),
      sd::InvalidArgument, "bytes of workspace, but none was given");
  CHECK_REFUSED(sd::convolution_forward(handle, cd, fft, {xd, x}, {cd.filter(), x},
                                        {cd.output(), y}, sd::bias(dx)),
                sd::InvalidArgument, "takes no sd::bias");
  const sd::ForwardAlgorithm direct{CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, 0, true};
  CHECK_REFUSED(
      sd::convolution_forward(handle, cd, direct, {xd, x}, {cd.filter(), x}, {cd.output(), y}),
      sd::Unsupported, "forward_algorithm()");
}

}  // namespace descriptors_test
