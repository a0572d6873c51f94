#include "safednn/interop/mdspan.hpp"

#ifdef __MINGW32__  // CUDA's headers name a function that it lacks, and that nothing here calls.
void* aligned_alloc(std::size_t alignment, std::size_t bytes);
#endif

#include <cuda/std/array>
#include <cuda/std/mdspan>

#include "support/operands.hpp"

namespace mdspan_test {

namespace stdx = cuda::std;
using Extents = stdx::dextents<int, 4>;

template <class T, class Policy = stdx::layout_right>
using Span = stdx::mdspan<T, Extents, Policy>;

static_assert(std::is_convertible_v<Span<float>, sd::Output<float>>);
static_assert(std::is_convertible_v<Span<const float>, sd::Input<float>>);
static_assert(std::is_convertible_v<Span<const float>, sd::Input<void>>);
static_assert(!std::is_convertible_v<Span<const float>, sd::Output<float>>);
static_assert(!std::is_convertible_v<Span<double>, sd::Input<float>>);

Span<float, stdx::layout_stride> channels_last(float* data) {
  return {data, {Extents(2, 3, 4, 5), stdx::array{60, 1, 15, 3}}};
}

TEST_CASE("an mdspan gives its extents and strides") {
  const sd::Shape shape{2, 3, 4, 5};
  CHECK(sd::layout_of(Span<float>(nullptr, 2, 3, 4, 5)) == shape);
  CHECK(sd::layout_of(Span<float, stdx::layout_left>(nullptr, 2, 3, 4, 5)) ==
        sd::Layout::strided(shape, {1, 2, 6, 24}));
  CHECK(sd::layout_of(channels_last(nullptr)) == test::nhwc(shape));
  CHECK(sd::layout_of(stdx::mdspan<float, stdx::extents<std::size_t, 7>>(nullptr)) == sd::Shape{7});
  CHECK(sd::layout_of(stdx::mdspan<float, stdx::extents<int>>(nullptr)) == sd::Shape{});
}

TEST_CASE("an mdspan is an operand, positional or named", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const auto host_x = random.tensor<float>({2, 3, 4, 5}),
             host_w = random.tensor<float>({3, 3, 1, 1});
  sd::Tensor<float> x_memory = gpu.upload(host_x, test::nhwc(host_x.shape()));
  sd::Tensor<float> y_memory = gpu.uninitialized<float>(x_memory.layout());
  const sd::Tensor<float> w_memory = gpu.upload(host_w), zeros = gpu.zeros<float>({3});
  const auto x = channels_last(x_memory.mutable_data()), y = channels_last(y_memory.mutable_data());
  const Span<const float> w(w_memory.data(), 3, 3, 1, 1);
  const stdx::mdspan<const float, stdx::extents<int, 3>> b(zeros.data());

  const auto builder = sd::convolution<float>().input(sd::layout_of(x)).filter(sd::layout_of(w));
  const auto conv = builder.bias().build(gpu);
  conv.forward(x, w, y, sd::bias(b));
  test::check_matches(gpu.download(y),
                      sd::reference::forward(builder.spec(), host_x, host_w).as<double>());
  auto any_batch = sd::dynamic(gpu, [&](const sd::Layout& input) { return builder.input(input); });
  test::check_matches(gpu.download(any_batch(x, w)), gpu.download(y).as<double>());

  const Span<const float> on_the_host(host_w.values().data(), 3, 3, 1, 1);
  CHECK_REFUSED(conv.forward(x, on_the_host, y, sd::bias(b)), sd::InvalidArgument,
                "w is host memory");
}

}  // namespace mdspan_test
