// Whole networks on sd::Graph, in half, under the default policy, with random weights.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <gsl/util>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "../examples/encoder/network.hpp"
#include "../examples/resnet/network.hpp"
#include "metered_resource.hpp"
#include "networks.hpp"
#include "new_process.hpp"

namespace {

constexpr int sentence_length = 128;

sd::Layout images_for(const std::string& model, int batch) {
  return sd::Layout::channels_last(model == "go_tower" ? sd::Shape{batch, 22, 19, 19}
                                                       : sd::Shape{batch, 3, 224, 224});
}

sd::Graph graph_of(const std::string& model, int batch) {
  if (model == "minilm")
    return encoder::Network::graph({}, bench::named_weights, batch, sentence_length);
  if (model == "resnet50")
    return resnet::Network::graph({{3, 4, 6, 3}, /*bottleneck=*/true}, bench::named_weights,
                                  images_for(model, batch));
  using bench::Networks;
  const std::map<std::string, sd::Symbol (Networks::*)(sd::Symbol)> others{
      {"mobilenet_v2", &Networks::mobilenet_v2},
      {"efficientnet_b0", &Networks::efficientnet_b0},
      {"convnext_tiny", &Networks::convnext_tiny},
      {"vit_b_16", &Networks::vit_b_16},
      {"go_tower", &Networks::go_tower}};
  sd::Graph g;
  g.output((Networks(g).*others.at(model))(g.input<sd::half>(images_for(model, batch))));
  return g;
}

std::vector<sd::AnyView> inputs_of(const sd::Context& gpu, const std::string& model, int batch,
                                   bench::Operands& operands) {
  if (model != "minilm")
    return {operands.input("x", sd::DataType::float16, images_for(model, batch))};
  sd::HostTensor<std::int32_t> ids({batch, sentence_length});
  std::int64_t position = 0;
  for (std::int32_t& id : ids.values())
    id = static_cast<std::int32_t>(7919 * position++ % encoder::Architecture().words);
  const sd::HostTensor<std::int32_t> lengths(
      {batch}, std::vector(static_cast<std::size_t>(batch), sentence_length));
  return {gpu.upload(ids).view(), gpu.upload(lengths).view()};
}

bench::Json measure_model(const std::string& model, int batch, const sd::PlanCache& cache) {
  const auto meter = std::make_shared<bench::MeteredResource>(0);
  sd::Context gpu = sd::Context::on_device(0, meter);
  gpu.use_cache(cache);
  const sd::FusedGraph network = graph_of(model, batch).build(gpu);
  bench::Operands operands(gpu);
  const std::vector<sd::AnyView> inputs = inputs_of(gpu, model, batch, operands);
  const std::vector<sd::AnyView> outputs{
      operands.result("y", network.output_type(), network.output_layout())};
  const std::size_t peak = meter->in_use;  // A call allocates nothing.

  bench::Json one =
      bench::measured_case(gpu, sd::detail::message(model, ", batch ", batch),
                           {{"op", "model"}, {"type", "half"}, {"model", model}, {"batch", batch}},
                           operands, [&] { network.forward(inputs, outputs); });
  one["peak_bytes"] = peak;
  bench::print_row(one["name"], one["microseconds"], network.explain().problem);
  if (!bench::environment("SAFEDNN_BENCH_REPORTS").empty())
    bench::keep_report(network.time_pieces());
  return one;
}

std::vector<bench::Json> measure_models() {
  const sd::PlanCache cache = sd::PlanCache();  // For the kernels that they share.
  std::vector<bench::Json> cases;
  for (const char* const model : {"resnet50", "mobilenet_v2", "efficientnet_b0", "convnext_tiny",
                                  "vit_b_16", "minilm", "go_tower"}) {
    for (const int batch : {1, 32}) cases.push_back(measure_model(model, batch, cache));
  }
  return cases;
}

void models(const sd::Context& /*gpu*/) {
  bench::report_ratio("models_vs_torch", measure_models(), "models_worst_vs_torch");
}

/// PyTorch keeps the kernels of the real GPU.
void models_as_ampere(const sd::Context& /*gpu*/) {
  setenv("SAFEDNN_ARCHITECTURE", "80", 1);
  const auto restore = gsl::finally([] { unsetenv("SAFEDNN_ARCHITECTURE"); });
  std::vector<bench::Json> cases = measure_models();
  for (bench::Json& one : cases) one["problem"]["only"] = "eager";
  bench::report_ratio("models_sm80_vs_eager", cases, "models_sm80_worst_vs_eager");
}

constexpr const char* resnet_child = "resnet50_in_a_new_process";

/// Tells the time of `build()`.
void start_resnet(const sd::Context& shared) {
  sd::Context gpu = shared.share();
  gpu.use_cache(sd::PlanCache::from_environment());
  const sd::Graph graph = graph_of("resnet50", 32);
  const auto start = std::chrono::steady_clock::now();
  const sd::FusedGraph network = graph.build(gpu);
  const double building = bench::microseconds_since(start);
  const sd::AnyTensor logits =
      network(bench::random_tensor<sd::half>(gpu, images_for("resnet50", 32)));
  gpu.synchronize();
  bench::tell_parent(building);
}

void resnet_start_up(const sd::Context& /*gpu*/) {
  const bench::TemporaryCache cache;
  for (const bool is_cold : {true, false}) {
    std::vector<double> whole, building;
    for (int round = 0; round < 3; ++round) {
      if (is_cold) cache.clear();
      const bench::ChildTimes times = bench::in_new_process(resnet_child);
      whole.push_back(times.until_told);
      building.push_back(times.told);
    }
    const std::string name =
        is_cold ? "resnet50, first result, empty cache" : "resnet50, first result, from the cache";
    bench::print_row(
        name, bench::median(whole),
        sd::detail::message("of which build() takes ", bench::median(building) / 1e6, " s"));
    bench::Json one = bench::timed_case(name, {bench::median(whole), 1});
    one["problem"] = {{"op", "first_result"}};
    bench::report_ratio(is_cold ? "cold_start_vs_torch" : "warm_start_vs_torch", {one});
  }
}

const bench::Benchmark models_benchmark("models", models,
                                        {"models_vs_torch", "models_worst_vs_torch"});
const bench::Benchmark ampere_benchmark("as_ampere", models_as_ampere,
                                        {"models_sm80_vs_eager", "models_sm80_worst_vs_eager"});
const bench::Benchmark start_benchmark("resnet_start_up", resnet_start_up,
                                       {"cold_start_vs_torch", "warm_start_vs_torch"});
const bench::Benchmark child_benchmark(resnet_child, start_resnet, {}, /*is_hidden=*/true);

}  // namespace
