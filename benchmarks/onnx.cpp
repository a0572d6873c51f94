// Networks from the ONNX files that onnx_models.py exports, in half, under the default policy.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <safednn/onnx.hpp>
#include <string>
#include <utility>
#include <vector>

#include "../examples/resnet/network.hpp"
#include "new_process.hpp"
#include "operands.hpp"

namespace onnx_benchmarks {

std::filesystem::path path_of(const std::string& model) {
  return std::filesystem::path(bench::environment("SAFEDNN_BENCH_ONNX")) / (model + ".onnx");
}

sd::Graph graph_of(const std::string& model) {
  return sd::OnnxModel(path_of(model)).precision(sd::DataType::float16).graph();
}

std::vector<sd::AnyView> inputs_of(const sd::Context& gpu, const sd::Graph& graph,
                                   bench::Operands& operands) {
  std::vector<sd::AnyView> inputs;
  for (const sd::VariableInput& input : graph.inputs()) {
    sd::Integers extents;
    for (const sd::Dimension& one : input.shape) extents.push_back(one.extent());
    const sd::Shape shape(extents);
    if (input.type != sd::DataType::int64) {
      inputs.push_back(operands.input(input.name, input.type, shape));
      continue;
    }
    sd::HostTensor<std::int64_t> tokens(shape);
    std::int64_t position = 0;
    for (std::int64_t& token : tokens.values()) {
      token = input.name == "ids"                      ? 7919 * position % 30522
              : position % shape[1] < shape[1] * 7 / 8 ? 1
                                                       : 0;
      ++position;
    }
    inputs.push_back(gpu.upload(tokens).view());
  }
  return inputs;
}

bench::Json measure(const sd::Context& gpu, const std::string& model, int batch) {
  const sd::Graph graph = graph_of(model).at({{"batch", batch}});
  const sd::FusedGraph network = graph.build(gpu);
  bench::Operands operands(gpu);
  const std::vector<sd::AnyView> inputs = inputs_of(gpu, graph, operands);
  std::vector<sd::AnyTensor> outputs = network.outputs_for(inputs);
  operands.add_result("y", outputs[0].view());
  bench::Json one = bench::measured_case(
      gpu, sd::detail::message(model, ", batch ", batch),
      {{"op", "model"}, {"from", "onnx"}, {"type", "half"}, {"model", model}, {"batch", batch}},
      operands, [&] { network.forward(inputs, outputs); });
  bench::print_row(one["name"], one["microseconds"], network.explain().problem);
  if (!bench::environment("SAFEDNN_BENCH_REPORTS").empty())
    bench::keep_report(network.time_pieces());
  return one;
}

double handwritten_resnet(const sd::Context& gpu) {
  const sd::Layout images = sd::Layout::channels_last({32, 3, 224, 224});
  const sd::FusedGraph network =
      resnet::Network::graph({{3, 4, 6, 3}, /*bottleneck=*/true}, bench::named_weights, images)
          .build(gpu);
  const sd::AnyTensor x = bench::random_tensor<sd::half>(gpu, images);
  sd::AnyTensor y = network(x);
  if (!bench::environment("SAFEDNN_BENCH_REPORTS").empty())
    bench::keep_report(network.time_pieces());
  return bench::microseconds(gpu, [&] { network.forward(x, y); });
}

void models(const sd::Context& gpu) {
  std::vector<bench::Json> cases;
  for (const auto& [model, batch] : {std::pair{"resnet50", 32},
                                     {"efficientnet_b0", 32},
                                     {"convnext_tiny", 32},
                                     {"vit_b_16", 32},
                                     {"unet", 8},
                                     {"detector", 8},
                                     {"bert", 32},
                                     {"whisper", 8}})
    cases.push_back(measure(gpu, model, batch));
  bench::report_ratio("onnx_vs_handwritten",
                      {bench::peer_case(cases[0]["name"], cases[0]["microseconds"],
                                        "examples/resnet", handwritten_resnet(gpu))});
  bench::report_ratio("onnx_vs_torch", cases, "onnx_worst_vs_torch");
}

/// From a live context, and the file.
void first_result(const sd::Context& shared) {
  sd::Context gpu = shared.share();
  const sd::AnyTensor x = bench::random_tensor<float>(gpu, {32, 3, 224, 224});
  gpu.synchronize();
  const auto start = std::chrono::steady_clock::now();
  gpu.use_cache(sd::PlanCache::from_environment());
  sd::Dynamic<sd::FusedGraph> network = sd::dynamic(gpu, graph_of("resnet50"));
  const sd::AnyTensor y = network(x);
  gpu.synchronize();
  bench::tell_parent(bench::microseconds_since(start));
}

/// Tells the growth of the peak of host memory, up to the end of the upload.
void memory_for(const sd::Context& gpu, const std::string& model) {
  const double before = bench::process_bytes("VmRSS:");
  graph_of(model).at({{"batch", 32}}).upload(gpu);
  bench::tell_parent(bench::process_bytes("VmHWM:") - before);
}

void loading(const sd::Context& gpu) {
  {
    const bench::TemporaryCache cache;
    std::vector<double> cold, cached;
    for (int round = 0; round < 3; ++round) {
      cache.clear();
      cold.push_back(bench::in_new_process("onnx_first_result").told);
      cached.push_back(bench::in_new_process("onnx_first_result").told);
    }
    bench::print_row("resnet50, first result, empty cache", bench::median(cold), "");
    bench::print_row("resnet50, first result, from the cache", bench::median(cached), "");
  }
  for (const std::string model : {"resnet50", "large"}) {
    const auto weights = static_cast<double>(std::filesystem::file_size(path_of(model) += ".data"));
    const double growth = bench::in_new_process(("onnx_memory_of_" + model).c_str()).told;
    std::cout << "  " << model << ": host memory grows by " << std::setprecision(2)
              << growth / weights << " times its " << std::setprecision(0) << weights / 1e6
              << " MB of weights\n";
  }

  sd::Dynamic<sd::FusedGraph> network = sd::dynamic(gpu, graph_of("resnet50"));
  static_cast<void>(network.at({{"batch", 32}}));
  std::vector<double> times;
  for (int batch = 16; batch <= 64; ++batch) {
    const auto start = std::chrono::steady_clock::now();
    static_cast<void>(network.at({{"batch", batch}}));
    if (batch != 32) times.push_back(bench::microseconds_since(start));
  }
  bench::print_row(
      "resnet50, each batch of 16 to 64 after 32, the median", bench::median(times),
      sd::detail::message("at most ", std::llround(*std::max_element(times.begin(), times.end())),
                          " us"));
}

const bench::Benchmark models_benchmark("onnx_models", models,
                                        {"onnx_vs_torch", "onnx_worst_vs_torch",
                                         "onnx_vs_handwritten"});
const bench::Benchmark loading_benchmark("onnx_loading", loading);
const bench::Benchmark first_child("onnx_first_result", first_result, {}, /*is_hidden=*/true);
const bench::Benchmark small_child(
    "onnx_memory_of_resnet50", [](const sd::Context& gpu) { memory_for(gpu, "resnet50"); }, {},
    /*is_hidden=*/true);
const bench::Benchmark large_child(
    "onnx_memory_of_large", [](const sd::Context& gpu) { memory_for(gpu, "large"); }, {},
    /*is_hidden=*/true);

}  // namespace onnx_benchmarks
