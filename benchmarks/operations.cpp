// Single operations under the default policy against PyTorch's.

#include <cmath>
#include <string>
#include <vector>

#include "problem.hpp"

namespace {

/// `torch` says what PyTorch is allowed, for torch_problems.py.
std::vector<bench::Json> measure_all(const sd::Context& gpu, std::vector<bench::Json> problems,
                                     const bench::Json& torch) {
  for (bench::Json& problem : problems) {
    problem["torch"] = torch;
    problem = bench::Problem(gpu, problem).measure();
  }
  return problems;
}

void survey(const sd::Context& gpu) {
  std::vector<bench::Json> cases =
      measure_all(gpu, bench::read_problems("survey"), bench::Json::object());
  std::vector<bench::Json> depthwise;
  for (bench::Json& one : cases) {
    const bench::Json& problem = one["problem"];
    one["in_worst"] = problem.value("label", "") != "decode";
    if (problem["op"] != "convolution" || problem.value("groups", 0) != problem["x"][1]) continue;
    depthwise.push_back(one);
    depthwise.back()["problem"]["torch"]["benchmark"] = true;
  }
  bench::report_ratio("survey_vs_torch", cases, "survey_worst_vs_torch");
  bench::report_ratio("depthwise_vs_torch", depthwise);
}

void layers(const sd::Context& gpu) {
  bench::report_ratio(
      "layers_vs_torch",
      measure_all(gpu, bench::read_problems("layers"), {{"benchmark", true}, {"every_way", true}}),
      "layers_worst_vs_torch");
}

void attention(const sd::Context& gpu) {
  bench::report_ratio("attention_vs_torch",
                      measure_all(gpu, bench::read_problems("attention"), {{"every_way", true}}));
}

void decode_attention(const sd::Context& gpu) {
  bench::report_ratio(
      "decode_attention_vs_torch",
      measure_all(gpu, bench::read_problems("decode_attention"), {{"every_way", true}}),
      "decode_attention_worst_vs_torch");
}

void grid_sample(const sd::Context& gpu) {
  bench::report_ratio("grid_sample_vs_torch",
                      measure_all(gpu, bench::read_problems("grid_sample"), bench::Json::object()),
                      "grid_sample_worst_vs_torch");
}

void multi_head_attention(const sd::Context& gpu) {
  const bench::Json problem{{"op", "multi_head_attention"},
                            {"type", "half"},
                            {"x", {8, 512, 768}},
                            {"heads", 12},
                            {"pass", "forward"}};
  bench::report_ratio("mha_vs_torch", measure_all(gpu, {problem}, {{"every_way", true}}));
}

/// The other operations, beside their routes on cuDNN.
void elementwise(const sd::Context& gpu) {
  const auto x = bench::random_tensor<sd::half>(gpu, {32, 256, 56, 56});
  const auto row = [&](const char* name, const auto& builder, const auto&... operands) {
    const auto time = [&](const char* route) {
      const auto op = builder.policy(sd::Policy().only_route(route)).build(gpu);
      auto y = op(operands...);
      return bench::microseconds(gpu, [&] { op.forward(operands..., y); });
    };
    bench::print_row(name, time(""),
                     sd::detail::message("on cuDNN: ", std::lround(time("cuDNN")), " us"));
  };
  row("relu", sd::activation<sd::half>(sd::Activation::relu()).input(x.layout()), x);
  row("add", sd::arithmetic<sd::half>(sd::Operator::add).left(x.layout()).right(x.layout()), x, x);
  row("mean of each image's channels",
      sd::reduction<sd::half>(sd::Reducer::mean).input(x.layout()).axes({2, 3}), x);
}

const bench::Benchmark survey_benchmark("survey", survey,
                                        {"survey_vs_torch", "survey_worst_vs_torch",
                                         "depthwise_vs_torch"});
const bench::Benchmark layers_benchmark("layers", layers,
                                        {"layers_vs_torch", "layers_worst_vs_torch"});
const bench::Benchmark attention_benchmark("attention", attention, {"attention_vs_torch"});
const bench::Benchmark decode_attention_benchmark("decode_attention", decode_attention,
                                                  {"decode_attention_vs_torch",
                                                   "decode_attention_worst_vs_torch"});
const bench::Benchmark grid_benchmark("grid_sample", grid_sample,
                                      {"grid_sample_vs_torch", "grid_sample_worst_vs_torch"});
const bench::Benchmark layer_benchmark("multi_head_attention", multi_head_attention,
                                       {"mha_vs_torch"});
const bench::Benchmark elementwise_benchmark("elementwise", elementwise);

}  // namespace
