// Every pass of each shape in a CSV file, untuned and tuned, for compare.py to time PyTorch on.

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "../examples/autotune/shapes.hpp"
#include "problem.hpp"

namespace {

/// What PyTorch allows by default.
sd::Policy as_in_torch() { return sd::Policy().allow_tf32().allow_reduced_precision_sums(); }

/// That the pass has to read or write.
double bytes_of(const ConvolutionShape& shape, const std::string& pass, bool half) {
  const sd::ConvolutionSpec spec = shape.builder<float>(false).spec();
  const auto count = [](const sd::Layout& layout) {
    return static_cast<double>(layout.element_count());
  };
  // Windows that skip pixels need not read them, but the data gradient writes them all.
  const auto used = [](std::int64_t size, std::int64_t stride) {
    return std::min(1.0, static_cast<double>(size) / static_cast<double>(stride));
  };
  const double of_x =
      pass == "backward_data" ? 1 : used(shape.r, shape.stride_h) * used(shape.s, shape.stride_w);
  return (half ? 2 : 4) *
         (of_x * count(spec.input()) + count(spec.filter()) + count(spec.output()));
}

/// Calls `visit(problem, its case)` for each pass, in half with its channels last and in float with
/// them first.
template <class Visit>
void for_each_pass(const sd::Context& shared, const sd::Policy& policy, const Visit& visit) {
  sd::Context gpu = shared.share();
  gpu.use_cache(sd::PlanCache());  // The three passes share their plans.
  const std::string file = bench::environment("SAFEDNN_BENCH_SHAPES");
  for (const ConvolutionShape& shape :
       ShapeFile::read(file.empty() ? "benchmarks/conv-shapes.csv" : file)) {
    for (const std::string type : {"half", "float"}) {
      for (const std::string pass : {"forward", "backward_data", "backward_filter"}) {
        const bool half = type == "half";
        const bench::Problem problem(
            gpu,
            {{"name", sd::detail::message(shape.name(), ' ', type, ' ', pass)},
             {"op", "convolution"},
             {"type", type},
             {"last", half},
             {"x", {shape.n, shape.c, shape.h, shape.w}},
             {"w", {shape.k, shape.c / shape.groups, shape.r, shape.s}},
             {"padding", {shape.pad_h, shape.pad_w}},
             {"stride", {shape.stride_h, shape.stride_w}},
             {"groups", shape.groups},
             {"training", true},
             {"pass", pass},
             {"torch", {{"benchmark", true}, {"tf32", true}}}},
            policy);
        bench::Json one = problem.measure();
        one.update({{"bytes", bytes_of(shape, pass, half)}, {"unit", half ? "half" : "tf32"}});
        visit(problem, one);
      }
    }
  }
}

void untuned(const sd::Context& gpu) {
  std::vector<bench::Json> warm, cold;
  for_each_pass(gpu, as_in_torch(), [&](const bench::Problem& problem, const bench::Json& one) {
    warm.push_back(one);
    cold.push_back(one);
    cold.back().update(bench::timed_case(one["name"], bench::time_cold(gpu, problem.call())));
    cold.back()["cold"] = true;
  });
  bench::report_ratio("conv_default_vs_torch", warm, "conv_default_worst_vs_torch");
  bench::report_ratio("conv_default_cold_vs_torch", cold);
}

void tuned(const sd::Context& gpu) {
  std::vector<bench::Json> cases;
  for_each_pass(
      gpu, as_in_torch().tuned(),
      [&](const bench::Problem& /*problem*/, const bench::Json& one) { cases.push_back(one); });
  bench::report_ratio("conv_vs_torch", cases, "conv_worst_vs_torch");
}

const bench::Benchmark untuned_benchmark("convolution_default", untuned,
                                         {"conv_default_vs_torch", "conv_default_worst_vs_torch",
                                          "conv_default_cold_vs_torch"});
const bench::Benchmark tuned_benchmark("convolution_tuned", tuned,
                                       {"conv_vs_torch", "conv_worst_vs_torch"});

}  // namespace
