#include "safednn/interop/dlpack.hpp"

#include <thread>

#include "support/operands.hpp"

namespace dlpack_test {

/// A float tensor of another library, which counts the calls of its deleter.
struct Foreign {
  explicit Foreign(void* data) {
    managed.dl_tensor = {data, {kDLCUDA, 0}, 2, {kDLFloat, 32, 1}, extents.data(), nullptr, 0};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensor* self) {
      ++static_cast<Foreign*>(self->manager_ctx)->deletions;
    };
  }

  std::array<std::int64_t, 2> extents{2, 3};
  DLManagedTensor managed{};
  int deletions = 0;
};

TEST_CASE("every element type has its DLPack code, and others are refused by name") {
  Foreign empty(nullptr);
  empty.extents = {0, 3};
  const auto type_of = [&](int code, int bits, int lanes = 1) {
    empty.managed.dl_tensor.dtype = {static_cast<std::uint8_t>(code),
                                     static_cast<std::uint8_t>(bits),
                                     static_cast<std::uint16_t>(lanes)};
    return sd::from_dlpack(empty.managed.dl_tensor).type();
  };
  CHECK(type_of(kDLFloat, 16) == sd::DataType::float16);
  CHECK(type_of(kDLBfloat, 16) == sd::DataType::bfloat16);
  CHECK(type_of(kDLFloat, 64) == sd::DataType::float64);
  CHECK(type_of(kDLInt, 8) == sd::DataType::int8);
  CHECK(type_of(kDLInt, 64) == sd::DataType::int64);
  CHECK(type_of(/*bool*/ 6, 8) == sd::DataType::uint8);
  CHECK_REFUSED(type_of(kDLComplex, 64), sd::Unsupported,
                "from_dlpack: the elements are complex64");
  CHECK_REFUSED(type_of(kDLInt, 16), sd::Unsupported, "int16", "Convert them");
  CHECK_REFUSED(type_of(kDLFloat, 32, 4), sd::Unsupported, "float32 in 4 lanes");
  CHECK_REFUSED(type_of(12, 8), sd::Unsupported, "type 12");
}

TEST_CASE("a DLPack tensor that no view can hold is refused") {
  float host = 0;
  Foreign foreign(&host);
  DLTensor& tensor = foreign.managed.dl_tensor;
  std::array<std::int64_t, 2> reversed{3, -1};
  SECTION("on the host") {
    tensor.device = {kDLCPU, 0};
    CHECK_REFUSED(sd::from_dlpack(tensor), sd::InvalidArgument, "host memory", "tensor.cuda()");
  }
  SECTION("reversed") {
    tensor.strides = reversed.data();
    CHECK_REFUSED(sd::from_dlpack(tensor), sd::InvalidArgument, "negative");
  }
  SECTION("without a shape") {
    tensor.shape = nullptr;
    CHECK_REFUSED(sd::from_dlpack(tensor), sd::InvalidArgument, "no shape");
  }
  SECTION("without memory") {
    tensor.data = nullptr;
    CHECK_REFUSED(sd::from_dlpack(tensor), sd::InvalidArgument, "null");
  }
}

TEST_CASE("an imported tensor is deleted once, after its last view", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  auto memory = gpu.upload(sd::HostTensor<float>({8}, {0, 1, 2, 3, 4, 5, 6, 7}));
  Foreign foreign(memory.mutable_data());
  foreign.managed.dl_tensor.byte_offset = 2 * sizeof(float);
  {
    const sd::AnyView row = sd::from_dlpack(gpu, &foreign.managed).slice(0, 1, 2);
    CHECK(gpu.download<float>(row).values() == std::vector<float>{5, 6, 7});
    CHECK(foreign.deletions == 0);
  }
  CHECK(foreign.deletions == 1);

  foreign.managed.dl_tensor.device = {kDLCPU, 0};
  CHECK_REFUSED(sd::from_dlpack(gpu, &foreign.managed), sd::InvalidArgument, "host memory");
  CHECK(foreign.deletions == 2);
}

TEST_CASE("an exported tensor outlives its owner and its context", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const auto resource = std::make_shared<test::CountingResource>();
  const sd::Layout layout = test::nhwc({1, 2, 3});
  const sd::Context consumer;
  auto exported = [&] {
    const sd::Context gpu = sd::Context::on_device(0, resource);
    auto unwritten = gpu.uninitialized<sd::half>(layout);
    CHECK_REFUSED(sd::to_dlpack(unwritten), sd::InvalidArgument, "nothing has written it");
    auto tensor = gpu.upload(test::filled<sd::half>(layout.shape(), 5), layout);
    CHECK_REFUSED(sd::to_dlpack(std::as_const(tensor)), sd::InvalidArgument, "const");
    return sd::to_dlpack(tensor, consumer.stream());
  }();
  {
    const sd::AnyView view = sd::from_dlpack(consumer, exported.release());
    CHECK(view.layout() == layout);
    CHECK(test::all_equal(consumer.download<sd::half>(view), 5));
    CHECK(resource->live_bytes > 0);
  }
  CHECK(resource->live_bytes == 0);
}

TEST_CASE("an imported tensor that dies during a capture is deleted after it", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  auto memory = gpu.zeros<float>({6});
  Foreign foreign(memory.mutable_data());
  std::optional<sd::AnyView> view = sd::from_dlpack(gpu, &foreign.managed);
  const sd::CudaGraph graph(gpu, [&] {
    view.reset();
    sd::check(cudaMemsetAsync(memory.mutable_data(), 0, 4, gpu.stream().get()), "cudaMemsetAsync");
    CHECK(foreign.deletions == 0);
  });
  static_cast<void>(gpu.zeros<float>({1}));
  CHECK(foreign.deletions == 1);
}

TEST_CASE("an export orders the consumer after the work, and the reuse after the consumer",
          "[gpu]") {
  REQUIRE_GPU();
  const auto independent = [] { return sd::Stream::create(0, cudaStreamNonBlocking); };
  const sd::Context gpu = sd::Context::on_stream(independent());
  const sd::Stream consumer = independent();
  const auto delay = [](const sd::Stream& stream) {
    const auto sleep = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(300)); };
    sd::check(cudaLaunchHostFunc(stream.get(), sleep, nullptr), "cudaLaunchHostFunc");
  };
  const auto fill = [&](sd::Tensor<std::uint8_t>& tensor, int value) {
    sd::check(cudaMemsetAsync(tensor.mutable_data(), value, 64, gpu.stream().get()),
              "cudaMemsetAsync");
  };
  auto seen = gpu.zeros<std::uint8_t>({64});
  std::optional tensor = gpu.zeros<std::uint8_t>({64});
  const void* const address = tensor->data();
  gpu.synchronize();

  const bool producer_is_slow = GENERATE(true, false);
  if (producer_is_slow) delay(gpu.stream());
  fill(*tensor, 1);
  auto exported = sd::to_dlpack(*tensor, consumer);
  if (!producer_is_slow) delay(consumer);
  sd::check(cudaMemcpyAsync(seen.mutable_data(), exported->dl_tensor.data, 64, cudaMemcpyDefault,
                            consumer.get()),
            "cudaMemcpyAsync");
  tensor.reset();
  exported.reset();
  auto next = gpu.uninitialized<std::uint8_t>({64});
  fill(next, 2);
  REQUIRE(next.data() == address);
  consumer.synchronize();
  CHECK(test::all_equal(gpu.download(seen), 1));

  CHECK_REFUSED(sd::to_dlpack(sd::view(seen.mutable_data(), {64}), consumer), sd::InvalidArgument,
                "your own memory", "precede");
}

TEST_CASE("a versioned tensor keeps its read-only flag, and a later version is refused",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
#ifdef DLPACK_MAJOR_VERSION
  const sd::Context gpu;
  auto tensor = gpu.zeros<float>({4});
  CHECK(sd::from_dlpack(gpu, sd::to_dlpack_versioned(tensor).release()).is_writable());
  CHECK(!sd::from_dlpack(gpu, sd::to_dlpack_versioned(std::as_const(tensor)).release())
             .is_writable());
  auto later = sd::to_dlpack_versioned(tensor);
  ++later->version.major;
  CHECK_REFUSED(sd::from_dlpack(gpu, later.release()), sd::Unsupported, "max_version");
#else
  SKIP("this DLPack is older than 1.0");
#endif
}

}  // namespace dlpack_test
