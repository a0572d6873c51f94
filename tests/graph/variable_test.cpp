#include <memory>

#include "support/comparison.hpp"
#include "support/full_cudnn.hpp"
#include "support/random.hpp"

namespace variable_test {

using Symbols = std::vector<sd::Symbol>;
constexpr auto real = sd::DataType::float32;

/// A convolution with a norm to fold, a scaled constant, and a linear layer on its mean.
sd::Graph network(std::int64_t channels = 8) {
  test::Random random;
  const auto w = random.tensor<float>({channels, channels, 3, 3});
  const auto b = random.tensor<float>({channels}), fc = random.tensor<float>({channels, 4});
  const sd::HostTensor<float> ones({channels},
                                   std::vector<float>(static_cast<std::size_t>(channels), 1));
  return {{{"image", real, {"batch", channels, 6, "width"}}}, [=](sd::Graph& g, const Symbols& in) {
            const sd::Symbol sums =
                g.apply(sd::convolution<float>().padding(1), in[0], g.constant(w));
            const sd::Symbol x =
                g.apply(sd::batch_norm<float>(), sums,
                        {sd::scale(g.constant(b)), sd::bias(g.constant(b)),
                         sd::running_mean(g.constant(b)), sd::running_variance(g.constant(ones))});
            const sd::Symbol mean =
                g.apply(sd::reduction<float>(sd::Reducer::mean).axes({2, 3}), relu(x));
            g.output(g.apply(sd::matmul<float>(), mean, g.constant(fc) * 0.5));
          }};
}

TEST_CASE("a variable graph is written anew for each size") {
  const sd::Graph g = network();
  CHECK(g.inputs().at(0).shape.at(0).name() == "batch");
  const sd::Report report = g.at({{"batch", 3}, {"width", 5}}).check(sd::GpuProfile::h100());
  REQUIRE(report.ok());
  CHECK_THAT(report.plans.back().call, Catch::Matchers::ContainsSubstring("[3,4]"));

  test::Random random;
  const auto x = random.values({2, 8, 6, 7}, real);
  test::check_equal(sd::reference::forward(g, {x})[0],
                    sd::reference::forward(g.at({{"batch", 2}, {"width", 7}}), {x})[0]);
}

TEST_CASE("a graph whose dimensions are all numbers is written at once") {
  int calls = 0;
  const sd::Graph g({{"x", real, {2, 3, 4, 5}, /*channels_last=*/true}},
                    [&](sd::Graph& graph, const Symbols& in) {
                      ++calls;
                      CHECK(in[0].layout() == sd::Layout::channels_last({2, 3, 4, 5}));
                      graph.output(in[0] + 1);
                    });
  CHECK(g.at({}).check(sd::GpuProfile::h100()).ok());
  CHECK(calls == 1);
}

TEST_CASE("a variable graph names the fix for each mistake") {
  const sd::Graph g = network();
  const auto nothing = [](sd::Graph&, const Symbols&) {};
  using sd::InvalidArgument;
  CHECK_THAT(g.check(sd::GpuProfile::h100()).error,
             Catch::Matchers::ContainsSubstring("batch, width. Give it to sd::dynamic"));
  CHECK_REFUSED(g.at({{"batch", 1}}), InvalidArgument, "\"width\" needs a size", "batch, width");
  CHECK_REFUSED(g.at({{"batch", -1}, {"width", 1}}), InvalidArgument,
                "\"batch\" needs a size of 0 or more");
  CHECK_REFUSED(g.at({{"bacth", 1}}), InvalidArgument, "no dimension \"bacth\"", "batch, width");
  CHECK_REFUSED(g.at({{"batch", 1}, {"width", 0}}), InvalidArgument,
                "at batch = 1, width = 0: convolution", "variable_test.cpp");
  CHECK_REFUSED(sd::Graph().at({{"batch", 1}}), InvalidArgument, "None is variable");
  CHECK_REFUSED(sd::Graph({{"x", real, {-1, 3}}}, nothing), InvalidArgument, "[-1,3]",
                "a name such as");
  CHECK_REFUSED(sd::Graph({{"x", real, {3}}}, nullptr), InvalidArgument, "function is empty");
  CHECK_REFUSED(sd::Graph({}, [](sd::Graph& graph,
                                 const Symbols&) { graph.output(graph.input<float>({1})); }),
                InvalidArgument, "calls input()");

  using Values = sd::HostTensor<double>;
  CHECK_REFUSED(sd::reference::forward(g, {Values({1, 7, 6, 6})}), InvalidArgument,
                "[batch,8,6,width]", "[1,7,6,6]");
  CHECK_REFUSED(sd::reference::forward(g, {}), InvalidArgument, "1 input(s)");
  const sd::Graph pair({{"a", real, {"n"}}, {"b", real, {"n"}}}, nothing);
  CHECK_REFUSED(sd::reference::forward(pair, {Values({2}), Values({3})}), InvalidArgument, "\"b\"",
                "n is already 2");
}

TEST_CASE("one dynamic graph serves each size, and borrows from its neighbours",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Graph g = network();
  sd::Dynamic<sd::FusedGraph> net = sd::dynamic(gpu, g, sd::DynamicOptions().capacity(3));
  test::Random random;
  for (const auto& [batch, width] : {std::pair{4, 6}, {5, 6}, {4, 9}, {1, 1}, {4, 6}}) {
    const auto x = random.values({batch, 8, 6, width}, real);
    test::check_matches(gpu.download<float>(net(gpu.upload(x.as<float>()))),
                        sd::reference::forward(g, {x})[0]);
  }
  CHECK(net.size() == 3);
  CHECK(net.at({{"batch", 6}, {"width", 6}})->explain().origin == sd::Origin::borrowed);
  CHECK(net.at({{"batch", 60}, {"width", 6}})->explain().origin != sd::Origin::borrowed);
  CHECK_REFUSED(net(gpu.zeros<float>({1, 8, 5, 5})), sd::InvalidArgument, "[batch,8,6,width]");

  CHECK(net.warm_up("batch", 1, 3, 1, {{"width", 2}}) <= net.workspace_bytes());
  const auto x = gpu.zeros<float>({2, 8, 6, 2}), other = gpu.zeros<float>({7, 8, 6, 2});
  auto y = gpu.uninitialized<float>({2, 4});
  sd::CudaGraph(gpu, [&] { net.forward(x, y); }).replay();
  test::check_equal(gpu.download(y), gpu.download<float>(net.outputs_for({x}).at(0)));
  CHECK_REFUSED(sd::CudaGraph(gpu, [&] { net.forward(other, y); }), sd::InvalidArgument,
                "new shape", "warm_up()");
}

class Meter final : public sd::MemoryResource {
 public:
  void* allocate(std::size_t bytes, cudaStream_t stream) override {
    total += bytes;
    return source_->allocate(bytes, stream);
  }
  void deallocate(void* memory, std::size_t bytes, cudaStream_t stream) noexcept override {
    source_->deallocate(memory, bytes, stream);
  }

  std::size_t total = 0;

 private:
  std::shared_ptr<sd::MemoryResource> source_ = sd::default_resource(0);
};

TEST_CASE("the shapes of a dynamic graph share their weights", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const auto meter = std::make_shared<Meter>();
  const sd::Context gpu = sd::Context::on_device(0, meter);
  const sd::Graph recurrent(
      {{"x", real, {"batch", "width", 8}}}, [](sd::Graph& g, const Symbols& in) {
        g.output(g.apply(sd::gru<float>().hidden_size(64).weights(sd::init::xavier(1)), in[0]));
      });
  for (const sd::Graph& g : {network(64), recurrent}) {
    auto net = sd::dynamic(gpu, g.policy(sd::Policy().caller_workspace()));
    // Its plans may be verified, on operands that are freed again. The context remembers that.
    static_cast<void>(sd::dynamic(gpu, g.policy(sd::Policy().caller_workspace()))
                          .at({{"batch", 9}, {"width", 4}}));
    const std::size_t before = meter->total;
    static_cast<void>(net.at({{"batch", 2}, {"width", 3}}));
    const std::size_t first = meter->total;
    CHECK(first - before > 50'000);
    static_cast<void>(net.at({{"batch", 9}, {"width", 4}}));
    CHECK(meter->total - first < 1000);
  }
}

TEST_CASE("a constant that differs between sizes is not shared", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Graph g({{"x", real, {"n", 4096}}}, [](sd::Graph& graph, const Symbols& in) {
    sd::HostTensor<float> offsets({4096});
    offsets.values()[1001] = static_cast<float>(in[0].shape()[0]);
    graph.output(in[0] + graph.constant(offsets) * 2);
  });
  auto net = sd::dynamic(gpu, g);
  for (const int n : {1, 2, 3})
    CHECK(gpu.download_as<double>(net(gpu.zeros<float>({n, 4096}))).at({0, 1001}) == 2 * n);
}

}  // namespace variable_test
