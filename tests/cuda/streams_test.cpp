// Tensors that cross streams, and what the caller lends: streams, CUDA contexts and captures.

#include <atomic>
#include <chrono>
#include <optional>
#include <safednn/detail/cuda/recording.hpp>
#include <thread>
#include <vector>

#include "support/operands.hpp"

namespace streams_test {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

const sd::Shape shape{1024};

auto relu(const sd::Context& gpu) {
  return sd::activation<float>(sd::Activation::relu()).input(shape).build(gpu);
}

/// Holds up the work that is enqueued next.
void delay(cudaStream_t stream) {
  sd::check(cudaLaunchHostFunc(
                stream, [](void*) { std::this_thread::sleep_for(100ms); }, nullptr),
            "cudaLaunchHostFunc");
}
void delay(const sd::Context& gpu) { delay(gpu.stream().get()); }

sd::Context non_blocking() {
  return sd::Context::on_stream(sd::Stream::create(0, cudaStreamNonBlocking));
}

struct TwoContexts {
  TwoContexts() {
    on_a.forward(sevens, t);  // Loading a kernel waits for the device, and would hide a race.
    on_b.forward(zeros, u);
    on_a.forward(zeros, t);
    sd::check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  }

  sd::Context a = non_blocking(), b = non_blocking();
  sd::ActivationLayer<float> on_a = relu(a), on_b = relu(b);
  sd::Tensor<float> sevens = a.upload(test::filled<float>(shape, 7));
  sd::Tensor<float> zeros = b.zeros<float>(shape);
  sd::Tensor<float> t = a.zeros<float>(shape), u = b.zeros<float>(shape);
};

TEST_CASE("a call runs on the stream that it is given, in order with its tensors", "[gpu]") {
  REQUIRE_GPU();
  TwoContexts f;
  const sd::Extra<void> on_b = sd::on_stream(f.b.stream());

  SECTION("after what the context has only enqueued") {
    delay(f.a);
    f.on_a.forward(f.sevens, f.t);
    f.on_a.forward(f.t, f.u, on_b);
    CHECK(test::all_equal(f.b.download(f.u), 7));
  }
  SECTION("and before what it enqueues next") {
    delay(f.b);
    f.on_a.forward(f.sevens, f.t, on_b);
    CHECK(test::all_equal(f.a.download(f.on_a(f.t)), 7));
  }
  SECTION("also if the caller destroys each stream while it is busy") {
    const auto on_a_new_stream = [&](const sd::Tensor<float>& from, sd::Tensor<float>& to,
                                     bool late) {
      cudaStream_t stream = nullptr;
      sd::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
      if (late) delay(stream);
      f.on_a.forward(from, to, sd::on_stream(stream));
      sd::check(cudaStreamDestroy(stream), "cudaStreamDestroy");
    };
    on_a_new_stream(f.sevens, f.t, true);
    on_a_new_stream(f.t, f.u, false);
    CHECK(test::all_equal(f.b.download(f.u), 7));
  }
  SECTION("also on the default streams of two threads") {
    std::thread([&] {
      delay(cudaStreamPerThread);
      f.on_a.forward(f.sevens, f.t, sd::on_stream(cudaStreamPerThread));
    }).join();
    f.on_a.forward(f.t, f.u, sd::on_stream(cudaStreamPerThread));
    CHECK(test::all_equal(f.b.download(f.u), 7));
  }
  SECTION("and in a capture of that stream") {
    const sd::CudaGraph graph(f.b, [&] { f.on_a.forward(f.sevens, f.u, on_b); });
    graph.replay();
    CHECK(test::all_equal(f.b.download(f.u), 7));
  }
  CHECK(f.a.handle().current_stream() == f.a.stream().get());
}

TEST_CASE("cuDNN follows a call to its stream, which brings its own workspace", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu = non_blocking(), other = non_blocking();
  const sd::Shape image{1, 8, 4, 4}, filter{8, 8, 1, 1};
  const auto builder =
      sd::convolution<float>().input(sd::Layout::strided(image, {512, 64, 16, 2})).filter(filter);
  const auto conv =
      builder.policy(sd::Policy().only_route("cuDNN, repacked channels first")).build(gpu);
  REQUIRE(conv.workspace_bytes() > 0);
  const auto x = gpu.upload(test::filled<float>(image, 1), conv.spec().input());
  const auto w = gpu.upload(test::filled<float>(filter, 1));
  const auto cd = builder.input(image).descriptor();
  const auto algorithm = sd::forward_algorithm(gpu.handle(), cd);
  sd::DeviceBuffer<std::byte> scratch(gpu,
                                      std::max(conv.workspace_bytes(), algorithm.workspace_bytes));
  const sd::Extras<void> elsewhere{sd::on_stream(other.stream().get()), sd::workspace(scratch)};
  sd::Tensor<float> y = conv(x, w), z = gpu.zeros<float>(image);
  CHECK_REFUSED(conv.forward(x, w, y, sd::on_stream(other.stream())), sd::InvalidArgument,
                "only its own stream", "sd::workspace");
  CHECK_NOTHROW(conv.forward(x, w, y, sd::on_stream(gpu.stream())));

  // The graph would lack any part that ran on the context's stream.
  const sd::CudaGraph graph(other, [&] {
    conv.forward(x, w, y, {sd::on_stream(other.stream()), sd::workspace(scratch)});
    sd::convolution_forward(gpu.handle(), cd, algorithm, {cd.input(), y}, {cd.filter(), w},
                            {cd.output(), z}, elsewhere);
  });
  gpu.upload_into(test::filled<float>(image, 0), y);
  graph.replay();
  CHECK(test::all_equal(gpu.download(z), 64));
  CHECK(gpu.handle().current_stream() == gpu.stream().get());
}

TEST_CASE("a context waits for a result that another has only enqueued", "[gpu]") {
  REQUIRE_GPU();
  TwoContexts f;
  const sd::CudaGraph write(f.a, [&] { f.on_a.forward(f.sevens, f.t); });
  const sd::CudaGraph read(f.b, [&] { f.on_b.forward(f.t, f.u); });
  for (int way = 0; way < 4; ++way) {  // From the second on, the tensor is known to be shared.
    CAPTURE(way);
    f.on_a.forward(f.zeros, f.t);
    f.a.synchronize();
    delay(f.a);
    way == 3 ? write.replay() : f.on_a.forward(f.sevens, f.t);
    if (way > 0) way == 2 ? read.replay() : f.on_b.forward(f.t, f.u);
    CHECK(test::all_equal(f.b.download(way > 0 ? f.u : f.t), 7));
  }
}

TEST_CASE("a write waits for another context's read", "[gpu]") {
  REQUIRE_GPU();
  TwoContexts f;
  SECTION("on the stream that allocated it") {
    delay(f.a);
    f.on_a.forward(f.sevens, f.t);
    f.b.upload_into(sd::HostTensor<float>(shape), f.sevens);
    CHECK(test::all_equal(f.a.download(f.t), 7));
  }
  SECTION("on another") {
    delay(f.b);
    f.on_b.forward(f.sevens, f.u);
    f.on_a.forward(f.zeros, f.sevens);
    CHECK(test::all_equal(f.b.download(f.u), 7));
  }
  SECTION("of the memory's last owner") {
    delay(f.a);
    f.on_a.forward(f.sevens, f.t);
    const void* const address = f.sevens.data();
    { const sd::Tensor<float> dying = std::move(f.sevens); }
    sd::Tensor<float> fresh = f.a.uninitialized<float>(shape);
    REQUIRE(fresh.data() == address);
    f.on_b.forward(f.zeros, fresh);
    CHECK(test::all_equal(f.a.download(f.t), 7));
  }
}

TEST_CASE("the caller's own work on a tensor waits for another context's", "[gpu]") {
  REQUIRE_GPU();
  TwoContexts f;
  sd::Tensor<float> copy = f.a.zeros<float>(shape);
  delay(f.b);
  f.on_b.forward(f.sevens, f.t);
  REQUIRE(cudaMemcpyAsync(copy.mutable_data(), f.t.data(), 4096, cudaMemcpyDefault,
                          f.a.stream().get()) == cudaSuccess);
  CHECK(test::all_equal(f.a.download(copy), 7));
}

TEST_CASE("contexts that only read one tensor do not wait for each other", "[gpu]") {
  REQUIRE_GPU();
  TwoContexts f;
  f.a.synchronize();
  delay(f.a);
  f.on_a.forward(f.sevens, f.t);
  f.on_b.forward(f.sevens, f.u);
  f.b.synchronize();
  CHECK(cudaStreamQuery(f.a.stream().get()) == cudaErrorNotReady);
}

TEST_CASE("the values of an upload may change as soon as it returns", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const std::size_t count = GENERATE(16U, 1U << 20);
  void* memory = nullptr;
  REQUIRE(cudaMallocHost(&memory, 4 * count) == cudaSuccess);
  auto* const pinned = static_cast<float*>(memory);
  std::fill_n(pinned, count, 1.0F);
  sd::DeviceBuffer<float> buffer(gpu, count);
  delay(gpu);
  buffer.upload({pinned, count});
  std::fill_n(pinned, count, 2.0F);
  CHECK(buffer.download() == std::vector<float>(count, 1));
  REQUIRE(cudaFreeHost(pinned) == cudaSuccess);
}

TEST_CASE("a graph refuses another context's calls, unless that has joined it", "[gpu]") {
  REQUIRE_GPU();
  TwoContexts f;
  CHECK_REFUSED(sd::CudaGraph(f.a, [&] { f.on_b.forward(f.sevens, f.u); }), sd::InvalidArgument,
                "another stream", "never be replayed");
  CHECK_REFUSED(sd::CudaGraph(f.a, [&] { f.b.upload_into(sd::HostTensor<float>(shape), f.u); }),
                sd::InvalidArgument, "another stream");
  const sd::CudaGraph joined(f.a, [&] {
    sd::Event(f.a.stream()).precede(f.b.stream());
    f.on_b.forward(f.sevens, f.u);
    sd::Event(f.b.stream()).precede(f.a.stream());
  });
  joined.replay();
  CHECK(test::all_equal(f.b.download(f.u), 7));
}

TEST_CASE("the caller's graph keeps what it captured until it is destroyed", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const auto memory = std::make_shared<test::CountingResource>(sd::default_resource(0));
  const sd::Context gpu = sd::Context::on_device(0, memory);
  std::optional<sd::detail::Recording> graph;
  {
    const auto copy = relu(gpu);
    const sd::Tensor<float> x = gpu.upload(test::filled<float>(shape, 7));
    sd::Tensor<float> y = gpu.uninitialized<float>(shape);
    graph.emplace(gpu.stream(), [&] { copy.forward(x, y); });
  }
  {
    const sd::Tensor<float> first = gpu.upload(test::filled<float>(shape, 1));
    const sd::Tensor<float> second = gpu.upload(test::filled<float>(shape, 2));
    graph->launch(gpu.stream());
    CHECK(test::all_equal(gpu.download(first), 1));
    CHECK(test::all_equal(gpu.download(second), 2));
  }
  CHECK(memory->live_bytes == 2UL * 4096);
  graph.reset();
  for (int tries = 0; tries < 1000 && memory->live_bytes > 0; ++tries) {
    std::this_thread::sleep_for(1ms);  // CUDA tells of a graph's end on a thread of its own.
    gpu.synchronize();
  }
  CHECK(memory->live_bytes == 0);
}

TEST_CASE("the caller's stream may be destroyed before what was made on it", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const auto memory = std::make_shared<test::CountingResource>(sd::default_resource(0));
  const sd::Context other;
  sd::Tensor<float> result = other.zeros<float>(shape);
  const auto start = std::chrono::steady_clock::now();
  std::optional<std::chrono::steady_clock::duration> delayed_at;
  {
    cudaStream_t stream = nullptr;
    REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    const sd::Handle handle(stream);
    const sd::Context gpu = sd::Context::on_stream(stream, memory);
    const auto conv = sd::convolution<float>().input({1, 8, 8, 8}).filter({8, 8, 3, 3}).build(gpu);
    const sd::Tensor<float> y =
        conv(gpu.zeros<float>({1, 8, 8, 8}), gpu.zeros<float>({8, 8, 3, 3}));
    gpu.synchronize();
    CHECK(memory->live_bytes == sizeof(float) * 8 * 6 * 6 + gpu.workspace_bytes());

    const auto copy = relu(gpu);
    const sd::Tensor<float> x = gpu.upload(test::filled<float>(shape, 7));
    const sd::CudaGraph graph(gpu, [&] { copy.forward(x, result); });
    delayed_at = std::chrono::steady_clock::now() - start;
    delay(gpu);
    graph.replay();
    REQUIRE(cudaStreamDestroy(stream) == cudaSuccess);
  }
  CHECK(std::chrono::steady_clock::now() - start - *delayed_at >= 100ms);
  CHECK(memory->live_bytes == 0);
  CHECK(test::all_equal(other.download(result), 7));
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("draining a lent stream waits for its work", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context owner = non_blocking();
  const sd::Context gpu = sd::Context::on_stream(owner.stream().get());
  delay(gpu);
  gpu.stream().timeline().drain();
  CHECK(cudaStreamQuery(owner.stream().get()) == cudaSuccess);
}

TEST_CASE("operations run in the caller's CUDA context, and leave the current one", "[gpu]") {
  REQUIRE_GPU();
  using sd::detail::Driver;
  CUcontext primary = sd::detail::bind_cuda_context();
  CUcontext own = nullptr;
  // The signature that this name has in CUDA 12.0, which is what `find` asks for.
  using Create = CUresult(CUcontext*, void*, int, unsigned, CUdevice);
  REQUIRE(Driver::find<Create>("cuCtxCreate")(&own, nullptr, 0, 0, 0) == CUDA_SUCCESS);
  {
    const sd::Context gpu;
    const auto copy = relu(gpu);
    const sd::Tensor<float> x = gpu.upload(test::filled<float>(shape, 7));
    CHECK(test::all_equal(gpu.download(copy(x)), 7));
    CHECK(sd::detail::current_cuda_context() == own);

    sd::detail::driver().set_context(primary);
    CHECK(test::all_equal(gpu.download(relu(gpu)(copy(x))), 7));
    const auto conv = sd::convolution<float>().input({1, 8, 3, 3}).filter({8, 8, 3, 3}).build(gpu);
    CHECK(test::all_equal(gpu.download(conv(x.view().as({1, 8, 3, 3}), x.view().as({8, 8, 3, 3}))),
                          72 * 49));
    CHECK(sd::detail::current_cuda_context() == primary);
    std::thread([&] { static_cast<void>(gpu.download(copy(x))); }).join();
  }
  CHECK(Driver::find<CUresult(CUcontext)>("cuCtxDestroy")(own) == CUDA_SUCCESS);
}

TEST_CASE("another thread's cudaMemcpy spoils only a blocking stream's capture", "[gpu]") {
  REQUIRE_GPU();
  sd::DeviceBuffer<float> buffer(sd::Context(), 1);
  float* const device = buffer.get();
  const auto copy_elsewhere = [&] {
    std::thread([&] {
      const float value = 1;
      static_cast<void>(cudaMemcpy(device, &value, sizeof value, cudaMemcpyHostToDevice));
    }).join();
  };
  const auto record = [&](const sd::Context& gpu, bool calls_after) {
    const auto copy = relu(gpu);
    sd::Tensor<float> x = gpu.zeros<float>(shape);
    const sd::CudaGraph graph(gpu, [&] {
      copy_elsewhere();
      if (calls_after) copy.forward(x, x);
    });
  };
  for (const bool calls_after : {false, true}) {
    CHECK_REFUSED(record(sd::Context(), calls_after), sd::CudaError, "on_stream",
                  "cudaStreamNonBlocking");
    CHECK_NOTHROW(record(non_blocking(), calls_after));
  }
}

TEST_CASE("tuning works while another thread calls cudaMemcpy", "[gpu][tunes]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  sd::DeviceBuffer<float> buffer(gpu, 1);
  std::atomic<bool> done{false};
  std::atomic<int> failures{0};
  std::thread copier([&, device = buffer.get()] {
    for (const float value = 1; !done;)
      failures += cudaMemcpy(device, &value, sizeof value, cudaMemcpyHostToDevice) != cudaSuccess;
  });
  const sd::Report report = sd::convolution<float>()
                                .input({8, 32, 14, 14})
                                .filter({32, 32, 3, 3})
                                .training()
                                .policy(sd::Policy().tuned().tuning_budget(300ms))
                                .check(gpu);
  done = true;
  copier.join();
  CHECK(report.error.empty());
  CHECK_THAT(report.to_string(), !ContainsSubstring("apture"));
  CHECK(failures == 0);
}

TEST_CASE("release_unused() gives back the workspace that no operation needs", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const auto memory = std::make_shared<test::CountingResource>();
  const sd::Context gpu = sd::Context::on_device(0, memory);
  const auto loss = [&](std::int64_t batch) {
    return sd::cross_entropy<float>().input({batch, 2}).labels({batch}).build(gpu);
  };
  std::optional small = loss(100);
  const std::size_t most = loss(1 << 20).workspace_bytes();
  REQUIRE(most > small->workspace_bytes());
  CHECK(memory->live_bytes == most);
  gpu.allocator().release_unused();
  CHECK(memory->live_bytes == small->workspace_bytes());
  CHECK(gpu.download((*small)(gpu.zeros<float>({100, 2}), gpu.zeros<int>({100}))).values()[0] ==
        Approx(0.693147));
  small.reset();
  gpu.allocator().release_unused();
  CHECK(memory->live_bytes == 0);
}

}  // namespace streams_test
