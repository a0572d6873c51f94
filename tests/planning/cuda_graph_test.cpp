#include <future>
#include <optional>
#include <stdexcept>

#include "support/operands.hpp"

namespace cuda_graph_test {

const sd::Shape image{2, 4, 8, 8};
const sd::Layout filter = test::nhwc({4, 4, 3, 3});  // Repacked, so that the workspace is used.

sd::ConvolutionBuilder<float> convolution() {
  return sd::convolution<float>().input(image).filter(filter);
}

TEST_CASE("a graph replays on new values, and keeps alive all that it captured",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const auto memory = std::make_shared<test::CountingResource>();
  {
    std::optional<sd::Context> gpu = sd::Context::on_device(0, memory);
    sd::Tensor<float> x = gpu->zeros<float>(image);
    sd::Tensor<sd::half> result = gpu->zeros<sd::half>({2, 4, 1, 1});
    sd::CudaGraph first = [&] {
      const sd::Tensor<float> w = gpu->upload(test::filled<float>(filter.shape(), 1), filter);
      const auto conv = convolution().build(*gpu);
      sd::Tensor<float> y = gpu->uninitialized<float>(conv.spec().output());
      sd::Tensor<float> mean = gpu->uninitialized<float>(result.layout());
      const auto pool = sd::average_pooling<float>().input(y.layout()).global().build(*gpu);
      const auto narrow = sd::conversion<float, sd::half>().input(mean.layout()).build(*gpu);
      return sd::CudaGraph(*gpu, [&] {
        conv.forward(x, w, y);
        pool.forward(y, mean);
        narrow.forward(mean, result);
      });
    }();
    const sd::CudaGraph graph = std::move(first);
    CHECK_REFUSED(first.replay(), sd::InvalidArgument, "moved from");  // NOLINT

    gpu->upload_into(test::filled<float>(image, 1), x);
    CHECK(test::all_equal(gpu->download(result), 0));
    const auto larger =
        convolution().input({64, 4, 64, 64}).output(test::nhwc({64, 4, 62, 62})).build(*gpu);
    graph.replay();
    CHECK(test::all_equal(gpu->download(result), 36));

    gpu->upload_into(test::filled<float>(image, 2), x);
    gpu.reset();
    graph.replay();
    REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
    CHECK(test::all_equal(sd::Context().download(result), 72));
  }
  CHECK(memory->live_bytes == 0);
}

TEST_CASE("capture works while another thread allocates and builds", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Tensor<float> x = gpu.upload(test::filled<float>(image, 1));
  const sd::Tensor<float> w = gpu.upload(test::filled<float>(filter.shape(), 1), filter);
  const auto conv = convolution().build(gpu);
  sd::Tensor<float> y = gpu.uninitialized<float>(conv.spec().output());
  const sd::Context other;
  const sd::CudaGraph graph(gpu, [&] {
    conv.forward(x, w, y);
    std::async(std::launch::async, [&] {
      const sd::Allocator plain(other.stream(), std::make_shared<sd::MallocResource>());
      const sd::DeviceBuffer<float> buffer(plain, 1 << 20);
      static_cast<void>(
          convolution().build(other)(other.zeros<float>(image), other.zeros<float>(filter)));
      other.synchronize();
    }).get();
    conv.forward(x, w, y);
  });
  graph.replay();
  CHECK(test::all_equal(gpu.download(y), 36));
}

TEST_CASE("what cannot be captured is refused, and leaves the context usable", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto capture = [&](const std::function<void()>& body) { return sd::CudaGraph(gpu, body); };
  CHECK_REFUSED(capture([&] { static_cast<void>(gpu.zeros<float>(image)); }), sd::InvalidArgument,
                "CudaGraph", "allocating");
  CHECK_REFUSED(
      capture([&] { static_cast<void>(convolution().policy(sd::Policy().tuned()).build(gpu)); }),
      sd::InvalidArgument, "building");
  CHECK_REFUSED(capture([&] { gpu.synchronize(); }), sd::InvalidArgument, "waiting");
  CHECK_REFUSED(capture([&] { capture([] {}); }), sd::InvalidArgument, "another capture");
  CHECK_REFUSED(capture([] { throw std::logic_error("mine"); }), std::logic_error, "mine");
  CHECK_REFUSED(sd::CudaGraph(sd::Context::on_stream(nullptr), [] {}), sd::InvalidArgument,
                "default stream");
  CHECK(test::all_equal(gpu.download(gpu.zeros<float>(image)), 0));
}

}  // namespace cuda_graph_test
