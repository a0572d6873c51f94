// What a call costs the host, beside a bare cudnnBackendExecute of the same engine.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <new>
#include <safednn/ops/common/cudnn_convolution.hpp>
#include <vector>

#include "figures.hpp"
#include "harness.hpp"

namespace {
thread_local std::size_t allocations = 0;
}  // namespace

// Not inlined, or g++ would take the pair for a mismatch of new and free.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* const memory = std::malloc(std::max<std::size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace {

using sd::detail::BackendDescriptor;

struct Operands {
  sd::Tensor<sd::half> x, w, y;
};

/// The engine of `conv`, driven by hand, with a handle of its own on the same stream.
class RawConvolution {
 public:
  RawConvolution(const sd::Context& gpu, const sd::Convolution<sd::half>& conv)
      : owner_(gpu.stream()), handle_(owner_.get()), workspace_(gpu, conv.workspace_bytes() + 1) {
    using namespace sd::detail;  // NOLINT(google-build-using-namespace)
    const sd::ConvolutionSpec& spec = conv.spec();
    const auto ref = [](const sd::Layout& layout) {
      return TensorRef{0, sd::DataType::float16, layout, 16};
    };
    const ConvolutionPass pass{Pass::forward,
                               {spec.window(), 1, false},
                               ref(spec.input()),
                               ref(spec.filter()),
                               ref(spec.output())};
    const BackendDescriptor graph = convolution_graph(pass, ImageFormat(true)).finalize(handle_);
    const Engine engine = Engine::named(
        EngineId::parse(conv.explain().plans[0].steps.at(0).id).value(), graph, nullptr);
    plan_.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine.configuration())
        .set(plan_handle_attribute, handle_)
        .finalize("planning");
  }

  [[nodiscard]] sd::detail::OwnedNode bind(Operands& operands, sd::Tensor<sd::half>& w) {
    const std::array<std::int64_t, 3> ids{1, 2, 3};
    const std::array<void*, 3> pointers{operands.x.mutable_data(), w.mutable_data(),
                                        operands.y.mutable_data()};
    void* const workspace = workspace_.mutable_data();
    auto pack = sd::detail::create_node(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    sd::detail::set_attribute(pack.get(), CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids.data(), 3);
    sd::detail::set_attribute(pack.get(), CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers.data(),
                              3);
    sd::detail::set_attribute(pack.get(), CUDNN_ATTR_VARIANT_PACK_WORKSPACE, &workspace, 1);
    sd::check(cudnnBackendFinalize(pack.get()), "binding");
    return pack;
  }

  void execute(const sd::detail::OwnedNode& pack) const {
    sd::check(cudnnBackendExecute(handle_, plan_.get(), pack.get()), "cudnnBackendExecute");
  }

 private:
  sd::Handle owner_;
  cudnnHandle_t handle_;
  sd::DeviceBuffer<std::byte> workspace_;
  BackendDescriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
};

struct Contender {
  const char* name;
  std::function<void(std::size_t)> call;
  std::vector<double> times{};
  std::size_t allocated = 0;

  [[nodiscard]] double median() const { return bench::median(times); }
};

void host(const sd::Context& gpu) {
  constexpr std::size_t calls = 128;  // Each on other operands, and too few to fill CUDA's queue.
  const sd::Layout image = sd::Layout::channels_last({1, 128, 14, 14});
  const sd::Layout filter = sd::Layout::channels_last({128, 128, 3, 3});
  const auto builder = sd::convolution<sd::half>().input(image).filter(filter).padding(1).policy(
      sd::Policy().only_route("cuDNN, channels last"));
  const auto conv = builder.build(gpu);
  auto changing = sd::dynamic(gpu, [&](const sd::Layout& x) { return builder.input(x); });
  RawConvolution raw(gpu, conv);
  std::vector<Operands> sets;
  std::vector<sd::detail::OwnedNode> packs;
  while (sets.size() < calls) {
    sets.push_back(
        {gpu.zeros<sd::half>(image), gpu.zeros<sd::half>(filter), gpu.zeros<sd::half>(image)});
    packs.push_back(raw.bind(sets.back(), sets.back().w));
  }

  std::size_t round = 0;
  const auto other_w = [&](std::size_t i) -> auto& { return sets[(i + round) % calls].w; };
  const auto afresh = builder.build(gpu);
  std::array<Contender, 5> all{
      {{"cudnnBackendExecute, operands bound beforehand",
        [&](std::size_t i) { raw.execute(packs[i]); }},
       {"Convolution::forward",
        [&](std::size_t i) { conv.forward(sets[i].x, sets[i].w, sets[i].y); }},
       {"Dynamic::forward",
        [&](std::size_t i) { changing.forward(sets[i].x, sets[i].w, sets[i].y); }},
       {"on sets that do not recur: binding and executing",
        [&](std::size_t i) { raw.execute(raw.bind(sets[i], other_w(i))); }},
       {"on sets that do not recur: Convolution::forward",
        [&](std::size_t i) { afresh.forward(sets[i].x, other_w(i), sets[i].y); }}}};
  for (; round < 201; ++round) {
    for (Contender& contender : all) {
      gpu.synchronize();
      const std::size_t before = allocations;
      const auto start = std::chrono::steady_clock::now();
      for (std::size_t i = 0; i < calls; ++i) contender.call(i);
      const double elapsed = bench::microseconds_since(start);
      contender.allocated = allocations - before;
      contender.times.push_back(elapsed / calls);
    }
  }
  for (Contender& contender : all) {
    bench::print_row(
        contender.name, contender.median(),
        std::to_string(contender.allocated / calls) + " calls of operator new, cuDNN's included");
  }
  const auto compare = [](const char* ratio, Contender& ours, Contender& theirs) {
    if (ours.allocated > theirs.allocated) throw sd::Error("the library allocates in a call");
    bench::report_ratio(ratio, {bench::peer_case("host time of a call", ours.median(),
                                                 "cudnnBackendExecute", theirs.median())});
  };
  compare("host_vs_raw", all[1], all[0]);
  compare("dynamic_host_vs_raw", all[2], all[0]);
  compare("rebinding_host_vs_raw", all[4], all[3]);
}

const bench::Benchmark host_benchmark("host", host,
                                      {"host_vs_raw", "dynamic_host_vs_raw",
                                       "rebinding_host_vs_raw"});

}  // namespace
