#include "support/operands.hpp"

namespace view_traits_test {

/// Const-correct, and with a `layout()` of its own, as many tensor classes have.
struct Blob {
  [[nodiscard]] int layout() const { return length; }

  float* data;
  int length;
};

}  // namespace view_traits_test

template <>
struct safednn::ViewTraits<view_traits_test::Blob> {
  using Blob = view_traits_test::Blob;
  static View<float> view(Blob& blob) { return sd::view(blob.data, {1, 1, blob.length}); }
  static View<const float> view(const Blob& blob) {
    return sd::view(blob.data, {1, 1, blob.length});
  }
};

namespace view_traits_test {

static_assert(std::is_convertible_v<Blob&, sd::Output<float>>);
static_assert(std::is_convertible_v<const Blob&, sd::Input<float>>);
static_assert(!std::is_convertible_v<const Blob&, sd::Output<float>>);
static_assert(!std::is_convertible_v<Blob&, sd::Input<double>>);

TEST_CASE("a class with ViewTraits is an operand, of changing shapes too", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  auto x = gpu.upload(sd::HostTensor<float>({4}, {1, 5, 7, 2})), y = gpu.zeros<float>({2});
  const Blob in{x.mutable_data(), 4};
  Blob out{y.mutable_data(), 2};
  auto pool = sd::dynamic(gpu, [](const sd::Layout& input) {
    return sd::max_pooling<float>().input(input).window({2});
  });
  pool.forward(in, out);
  CHECK(gpu.download(out).values() == std::vector<float>{5, 7});
}

}  // namespace view_traits_test
