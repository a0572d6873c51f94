#include <numeric>

#include "support/faults.hpp"
#include "support/operands.hpp"

namespace lifetime_test {

auto convolution() { return sd::convolution<float>().input({1, 2, 3, 3}).filter({1, 2, 3, 3}); }

float first_of(const float* device) {
  float value = 0;
  sd::check(cudaMemcpy(&value, device, sizeof value, cudaMemcpyDefault), "cudaMemcpy");
  return value;
}

/// `Objects` holds five optionals. After each is gone, those that are left must still work.
template <class Objects>
void check_every_order() {
  const auto resource = std::make_shared<test::CountingResource>();
  const sd::PlanCache compiled_once = sd::PlanCache();
  const std::int64_t objects_before = test::live_objects();
  std::array<std::size_t, 5> order{0, 1, 2, 3, 4};
  do {
    CAPTURE(order);
    sd::Context gpu = sd::Context::on_device(0, resource);
    gpu.use_cache(compiled_once);
    Objects objects(std::move(gpu));
    for (const std::size_t victim : order) {
      std::size_t index = 0;
      std::apply([&](auto&... each) { ((index++ == victim ? each.reset() : void()), ...); },
                 objects.all());
      objects.use_the_rest();
    }
    REQUIRE(resource->live_bytes == 0);
    REQUIRE(test::live_objects() == objects_before);
    REQUIRE(cudaGetLastError() == cudaSuccess);
  } while (std::next_permutation(order.begin(), order.end()));
}

struct AroundAGraph {
  explicit AroundAGraph(sd::Context context)
      : gpu(std::move(context)),
        conv(convolution().build(*gpu)),
        ones(gpu->upload(test::filled<float>({1, 2, 3, 3}, 1))),
        y((*conv)(*ones, *ones).view()),
        graph(std::in_place, *gpu, [this] { conv->forward(*ones, *ones, *y); }) {}

  auto all() { return std::tie(gpu, conv, ones, y, graph); }

  /// The last call leaves work in flight for the next destructor.
  void use_the_rest() {
    if (y) CHECK(first_of(y->data()) == 18);
    if (gpu && ones) CHECK(test::all_equal(gpu->download(*ones), 1));
    if (conv && ones) CHECK(first_of((*conv)(*ones, *ones).data()) == 18);
    if (graph) graph->replay();
  }

  std::optional<sd::Context> gpu;
  std::optional<sd::Convolution<float>> conv;
  std::optional<sd::Tensor<float>> ones;
  std::optional<sd::View<float>> y;
  std::optional<sd::CudaGraph> graph;
};

struct AroundAGenerator {
  explicit AroundAGenerator(sd::Context context)
      : gpu(std::move(context)),
        generator(std::in_place, *gpu, 1),
        dropout(
            sd::dropout<float>().input({64}).probability(0.5).generator(*generator).build(*gpu)),
        saved(*dropout),
        x(gpu->zeros<float>({64})) {}

  auto all() { return std::tie(gpu, generator, dropout, saved, x); }

  void use_the_rest() {
    if (generator) CHECK(generator->state().seed == 1);
    if (x) CHECK(first_of(x->data()) == 0);
    if (dropout && x && saved) dropout->forward(*x, *x, *saved);
    if (dropout && x) dropout->forward(*x, *x);
  }

  std::optional<sd::Context> gpu;
  std::optional<sd::Generator> generator;
  std::optional<sd::Dropout<float>> dropout;
  std::optional<sd::Saved<sd::Dropout<float>>> saved;
  std::optional<sd::Tensor<float>> x;
};

TEST_CASE("a context, an operation, a tensor, a view and a graph die in any order",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  check_every_order<AroundAGraph>();
}

TEST_CASE("a context, a generator, a dropout and its Saved die in any order", "[gpu][memcheck]") {
  REQUIRE_GPU();
  check_every_order<AroundAGenerator>();
}

TEST_CASE("100,000 cycles of building, running and destroying hold memory level", "[gpu]") {
  REQUIRE_GPU();
  const auto resource = std::make_shared<test::CountingResource>(sd::default_resource(0));
  sd::Context gpu = sd::Context::on_device(0, resource);
  gpu.use_cache(sd::PlanCache());
  const sd::Tensor<float> ones = gpu.upload(test::filled<float>({1, 2, 3, 3}, 1));
  const auto cycle = [&](int times) {
    for (int i = 1; i < times; ++i) static_cast<void>(convolution().build(gpu)(ones, ones));
    CHECK(test::all_equal(gpu.download(convolution().build(gpu)(ones, ones)), 18));
    return std::pair(test::live_objects(), resource->live_bytes);
  };
  const auto held = cycle(5'000);
  const double heap = test::heap_bytes();
  CHECK(cycle(100'000) == held);
  CHECK(test::heap_bytes() - heap < 1e6);  // The smallest leak, of 32 bytes a cycle, would be 3e6.
}

}  // namespace lifetime_test
