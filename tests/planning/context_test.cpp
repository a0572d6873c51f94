#include "support/operands.hpp"

namespace context_test {

TEST_CASE("a context needs a GPU, and says what to check") {
  if (sd::device_count() == 0) {
    CHECK_REFUSED(sd::Context(), sd::NoDevice, "no usable GPU", "nvidia-smi");
    CHECK_REFUSED(sd::Handle(), sd::NoDevice, "no usable GPU");
  } else {
    CHECK_REFUSED(sd::Context::on_device(99), sd::NoDevice, "no device 99");
  }
}

TEST_CASE("values survive the round trip through any layout", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  for (const sd::Shape& shape :
       {sd::Shape{}, sd::Shape{0, 3}, sd::Shape{7}, sd::Shape{2, 3, 4, 5}}) {
    const sd::HostTensor<sd::half> host = random.tensor<sd::half>(shape);
    for (int i = 0; i < 5; ++i) {
      const sd::Layout layout = random.any_strides(shape, false);
      CHECK(sd::compare(gpu.download(gpu.upload(host, layout)), host, 0).ok());
    }
  }
  CHECK_REFUSED(gpu.upload(test::filled<float>({2, 3}, 1), {3, 2}), sd::InvalidArgument, "[2,3]",
                "[3,2]");
  CHECK_REFUSED(gpu.zeros<float>(sd::Layout::strided({2, 2}, {1, 1})), sd::InvalidArgument,
                "share one address");
}

TEST_CASE("strides say where uploaded values lie", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto tensor =
      gpu.upload(sd::HostTensor<int>({1, 2, 3}, {1, 2, 3, 4, 5, 6}), test::nhwc({1, 2, 3}));
  std::vector<int> memory(6);  // The context's stream is ordered with a plain cudaMemcpy.
  REQUIRE(cudaMemcpy(memory.data(), tensor.data(), 24, cudaMemcpyDeviceToHost) == cudaSuccess);
  CHECK(memory == std::vector<int>{1, 4, 2, 5, 3, 6});
}

TEST_CASE("a thin slice is written and read without touching the rest", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  sd::Tensor<float> matrix = gpu.zeros<float>({3, 1 << 18});
  const sd::HostTensor<float> column({3, 1}, {1, 2, 3});
  gpu.upload_into(column, matrix.view().slice(1, 5, 6));
  CHECK(sd::compare(gpu.download(matrix.view().slice(1, 5, 6)), column, 0).ok());
  CHECK(test::all_equal(gpu.download(matrix.view().slice(1, 6, 1 << 18)), 0));
}

TEST_CASE("a moved-from context throws on use", "[gpu]") {
  REQUIRE_GPU();
  sd::Context first;
  const sd::Context second = std::move(first);
  CHECK_REFUSED(first.zeros<float>({1}), sd::InvalidArgument, "Context was moved from");  // NOLINT
  CHECK(test::all_equal(second.download(second.zeros<float>({4})), 0));
}

}  // namespace context_test
