// Whole networks on sd::Graph, tuned, with random weights.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <random>
#include <safednn/detail/graph/passes/fold_batch_norm.hpp>
#include <string>
#include <vector>

#include "../examples/encoder/network.hpp"
#include "../examples/resnet/network.hpp"
#include "figures.hpp"
#include "harness.hpp"
#include "new_process.hpp"

namespace {

/// Keeps the values of every layer at about 1, as trained weights do.
sd::HostTensor<float> random_weights(const std::string& name, const sd::Shape& shape) {
  std::mt19937 engine(static_cast<unsigned>(std::hash<std::string>()(name)));
  const bool is_factor = shape.rank() == 1 && name.find("bias") == std::string::npos &&
                         name.find("mean") == std::string::npos;
  const std::int64_t inputs = shape.rank() > 1 ? shape.element_count() / shape[0] : 300;
  const auto reach = static_cast<float>(std::sqrt(3 / static_cast<double>(inputs)));
  std::uniform_real_distribution<float> uniform(-reach, reach);
  sd::HostTensor<float> tensor(shape);
  for (float& value : tensor.values()) value = (is_factor ? 1.0F : 0.0F) + uniform(engine);
  return tensor;
}

sd::Layout images(int batch) { return sd::Layout::channels_last({batch, 3, 224, 224}); }

sd::Graph resnet50(int batch) {
  return resnet::Network::graph({{3, 4, 6, 3}, /*bottleneck=*/true}, random_weights, images(batch));
}

/// As PyTorch has by default.
sd::Policy model_policy() { return sd::Policy().tuned().allow_reduced_precision_sums(); }

class MeteredResource final : public sd::MemoryResource {
 public:
  explicit MeteredResource(int device) : source_(sd::default_resource(device)) {}

  void* allocate(std::size_t bytes, cudaStream_t stream) override {
    void* const memory = source_->allocate(bytes, stream);
    if (memory != nullptr) in_use += bytes;
    return memory;
  }

  void deallocate(void* memory, std::size_t bytes, cudaStream_t stream) noexcept override {
    in_use -= bytes;
    source_->deallocate(memory, bytes, stream);
  }

  std::size_t in_use = 0;

 private:
  std::shared_ptr<sd::MemoryResource> source_;
};

struct Measurement {
  bench::Timing timing;
  std::size_t peak_bytes;
};

using InputMaker = std::function<std::vector<sd::AnyView>(const sd::Context&)>;

/// A call allocates nothing, so what is in use after it is its peak.
Measurement time_model(const std::string& name, const sd::Graph& graph, const sd::Policy& policy,
                       const InputMaker& make_inputs, const sd::Shape& result, sd::DataType type) {
  const auto meter = std::make_shared<MeteredResource>(0);
  sd::Context gpu = sd::Context::on_device(0, meter);
  gpu.use_cache(sd::PlanCache::from_environment());
  const sd::FusedGraph network = graph.policy(policy).build(gpu);
  bench::keep_report(network.explain());

  const std::vector<sd::AnyView> inputs = make_inputs(gpu);
  const std::vector<sd::AnyView> outputs{gpu.uninitialized(type, result).view()};
  const bench::Timing timing = bench::time_graph(gpu, [&] { network.forward(inputs, outputs); });
  const std::size_t peak = meter->in_use;

  const sd::HostTensor<double> tuned = gpu.download_as<double>(outputs[0]);
  graph.build(gpu).forward(inputs, outputs);
  const sd::HostTensor<double> untuned = gpu.download_as<double>(outputs[0]);
  const sd::Comparison comparison =
      sd::compare(tuned, untuned, 0.02 * sd::detail::largest_of(untuned));
  if (!comparison.ok())
    throw sd::Error(sd::detail::message("tuning changed the result: ", comparison));

  bench::print_row(name, timing.microseconds, network.explain().problem);
  return {timing, peak};
}

std::string case_name(const char* model, int batch) {
  return sd::detail::message(model, ", half, batch ", batch);
}

void report_model(const std::string& ratio, const char* model, int batch, const Measurement& ours) {
  bench::report_ratio(ratio, {bench::timed_case(case_name(model, batch), ours.timing)
                                  .with("peak_bytes", ours.peak_bytes)
                                  .with("torch", model)
                                  .with("arguments", bench::Json().with("batch", batch))});
}

constexpr const char* quick_child = "resnet50_starting_quickly";
constexpr const char* plain_child = "resnet50_in_a_new_process";

/// From a live CUDA context to the first result, less the loading of the weights.
template <bool Quick>
void start_resnet(const sd::Context& shared) {
  sd::Context gpu = shared.share();
  sd::Graph graph = resnet50(32);
  graph.upload(gpu);
  const auto x = bench::random_tensor<sd::half>(gpu, images(32));
  gpu.synchronize();

  const auto start = std::chrono::steady_clock::now();
  gpu.use_cache(sd::PlanCache::from_environment());
  const sd::FusedGraph network = graph.policy(model_policy().quick_start(Quick)).build(gpu);
  const sd::AnyTensor logits = network(x);
  gpu.synchronize();
  const double time = bench::microseconds_since(start);
  if (network.explain().origin != sd::Origin::cache) throw sd::Error("the cache was not warm");
  bench::tell_parent(bench::context_microseconds() + time);
}

/// The median of three new processes.
double time_start(const std::string& name, const char* child) {
  std::vector<double> times(3);
  for (double& time : times) time = bench::in_new_process(child);
  std::sort(times.begin(), times.end());
  bench::print_row(name, times[1], "in a new process, from the cache");
  return times[1];
}

/// The ratios are all under one policy, so the plans that start are those whose speed is counted.
void time_resnet(const sd::Context& /*gpu*/) {
  const bench::TemporaryCache cache;
  const auto time = [](const std::string& name, int batch, const sd::Policy& policy) {
    const auto inputs = [&](const sd::Context& gpu) {
      return std::vector<sd::AnyView>{bench::random_tensor<sd::half>(gpu, images(batch)).view()};
    };
    return time_model(name, resnet50(batch), policy, inputs, {batch, 1000}, sd::DataType::float16);
  };
  for (const int batch : {32, 1}) {
    report_model(sd::detail::message("resnet50_b", batch, "_vs_torch"), "resnet50", batch,
                 time(case_name("resnet50", batch), batch, model_policy().quick_start()));
  }
  const char* const name = "resnet50, batch 32, to the first result";
  const bench::Timing start{time_start(name, quick_child), 1};
  bench::report_ratio("warm_start_vs_torch",
                      {bench::timed_case(name, start).with("torch", "first_pass")});

  time("without quick_start(): batch 32", 32, model_policy());
  time_start("without quick_start(): to the first result", plain_child);
}

void time_encoder(const sd::Context& /*gpu*/) {
  constexpr int batch = 32, tokens = 128;
  const bench::TemporaryCache cache;
  const encoder::Architecture size;
  const auto inputs = [&](const sd::Context& gpu) {
    std::minstd_rand engine(1);
    sd::HostTensor<std::int32_t> ids({batch, tokens});
    for (std::int32_t& id : ids.values())
      id = static_cast<std::int32_t>(sd::Integer(engine()) % size.words);
    const sd::HostTensor<std::int32_t> lengths({batch}, std::vector(batch, tokens));
    return std::vector<sd::AnyView>{gpu.upload(ids).view(), gpu.upload(lengths).view()};
  };
  const sd::Graph graph = encoder::Network::graph(size, random_weights, batch, tokens);
  report_model("encoder_vs_torch", "encoder", batch,
               time_model(case_name("encoder", batch), graph, model_policy(), inputs,
                          {batch, size.width}, sd::DataType::float32));
}

const bench::Benchmark resnet_benchmark("resnet", time_resnet,
                                        {"resnet50_b32_vs_torch", "resnet50_b1_vs_torch",
                                         "warm_start_vs_torch"});
const bench::Benchmark encoder_benchmark("encoder", time_encoder, {"encoder_vs_torch"});
const bench::Benchmark quick_benchmark(quick_child, start_resnet<true>, {}, /*is_hidden=*/true);
const bench::Benchmark plain_benchmark(plain_child, start_resnet<false>, {}, /*is_hidden=*/true);

}  // namespace
