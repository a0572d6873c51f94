// A context that is destroyed while the process exits, after much that it uses has been.

#include <thread>

#include "support/operands.hpp"
#include "support/system.hpp"

namespace exit_test {

/// Holds something of cuDNN's engines, its compiled ones, NVRTC, cuBLASLt and the runtime.
struct Network {
  void run() {
    const sd::Tensor<float> ones = gpu.upload(test::filled<float>({1, 2, 3, 3}, 1));
    conv = sd::convolution<float>()
               .input(ones.layout())
               .filter(ones.layout())
               .policy(sd::Policy().only_route("cuDNN"))
               .build(gpu);
    y = (*conv)(ones, ones);
    graph.emplace(gpu, [&] { conv->forward(ones, ones, *y); });
    layer = sd::multi_head_attention<sd::half>()
                .query({1, 8, 64})
                .heads(1)
                .output_dropout(0.5)
                .seed(1)
                .weights(sd::init::xavier(1))
                .build(gpu);
    static_cast<void>((*layer)(gpu.zeros<sd::half>({1, 8, 64})));
    described = sd::convolution<float>().input(ones.layout()).filter(ones.layout()).descriptor();
    CHECK(test::all_equal(gpu.download(*y), 18));
    graph->replay();
  }

  sd::Context gpu;
  std::optional<sd::Convolution<float>> conv;
  std::optional<sd::Tensor<float>> y;
  std::optional<sd::CudaGraph> graph;
  std::optional<sd::MultiHeadAttention<sd::half>> layer;
  std::optional<sd::ConvolutionDescriptor<float>> described;
};

// Its destructor is registered before CUDA starts, and so runs after CUDA's own.
std::optional<Network> global;
std::optional<Network> before_main = std::getenv("SAFEDNN_TEST_BEFORE_MAIN") != nullptr
                                         ? std::make_optional<Network>()
                                         : std::nullopt;

Network& of_this_thread() {
  thread_local Network network;
  return network;
}

TEST_CASE("exit: made before main", "[.]") { before_main.value().run(); }
TEST_CASE("exit: a global filled later", "[.]") { global.emplace().run(); }
TEST_CASE("exit: a static local", "[.]") {
  static Network network;
  network.run();
}
TEST_CASE("exit: local to the main thread", "[.]") { of_this_thread().run(); }
TEST_CASE("exit: local to another thread", "[.]") {
  std::thread([] { of_this_thread().run(); }).join();
}

/// Runs a hidden test case in a process of its own, and returns its wait status. Freed memory is
/// overwritten there, so that a use of it does not pass by luck.
int status_of(const std::string& name, bool early = false) {
  std::vector<std::string> settings{
      "GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"};
  if (early) settings.emplace_back("SAFEDNN_TEST_BEFORE_MAIN=1");
  return test::Process(name, settings).wait();
}

TEST_CASE("a static context exits cleanly", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  CHECK(status_of("exit: made before main", /*early=*/true) == 0);
  CHECK(status_of("exit: a global filled later") == 0);
  CHECK(status_of("exit: a static local") == 0);
}

TEST_CASE("a thread-local context exits cleanly", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  CHECK(status_of("exit: local to the main thread") == 0);
  CHECK(status_of("exit: local to another thread") == 0);
}

}  // namespace exit_test
