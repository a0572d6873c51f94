// Every pass of each shape in a CSV file, tuned, for compare.py to time PyTorch on.

#include <array>
#include <chrono>
#include <fstream>
#include <string>
#include <vector>

#include "../examples/autotune/shapes.hpp"
#include "figures.hpp"
#include "harness.hpp"

namespace {

/// What PyTorch allows by default.
sd::Policy as_in_torch() {
  return sd::Policy().tuned().allow_tf32().allow_reduced_precision_sums();
}

template <class T>
void time_passes(const sd::Context& gpu, const ConvolutionShape& shape, bool channels_last,
                 std::vector<bench::Json>& cases) {
  const auto conv = shape.builder<T>(channels_last).training().policy(as_in_torch()).build(gpu);
  const sd::ConvolutionSpec& spec = conv.spec();
  const sd::Report report = conv.explain();
  bench::keep_report(report);

  const auto x = bench::random_tensor<T>(gpu, spec.input(), 1);
  const auto w = bench::random_tensor<T>(gpu, spec.filter(), 2);
  const auto dy = bench::random_tensor<T>(gpu, spec.output(), 3);
  auto y = gpu.uninitialized<T>(spec.output());
  auto dx = gpu.uninitialized<T>(spec.input());
  auto dw = gpu.uninitialized<T>(spec.filter());
  const auto count = [](const sd::Layout& layout) {
    return static_cast<double>(layout.element_count());
  };
  const double flop =
      2 * count(spec.output()) * count(spec.filter()) / static_cast<double>(shape.k);

  const auto add = [&](const std::string& pass, const std::function<void()>& call) {
    const std::string name = shape.name() + (channels_last ? " half " : " float ") + pass;
    const bench::Timing timing = bench::time_graph(gpu, call);
    const auto plan = std::find_if(report.plans.begin(), report.plans.end(),
                                   [&](const sd::PlanReport& one) { return one.call == pass; });
    bench::print_row(name, timing.microseconds, plan->route);
    // Windows that skip pixels need not read them, but the data gradient writes them all.
    const auto used = [](std::int64_t size, std::int64_t stride) {
      return std::min(1.0, static_cast<double>(size) / static_cast<double>(stride));
    };
    const double of_x =
        pass == "backward_data" ? 1 : used(shape.r, shape.stride_h) * used(shape.s, shape.stride_w);
    const bench::Json arguments =
        bench::Json()
            .with("x", std::vector{shape.n, shape.c, shape.h, shape.w})
            .with("w", std::vector{shape.k, shape.c / shape.groups, shape.r, shape.s})
            .with("padding", std::vector{shape.pad_h, shape.pad_w})
            .with("stride", std::vector{shape.stride_h, shape.stride_w})
            .with("groups", shape.groups)
            .with("half", channels_last)
            .with("call", pass);
    cases.push_back(bench::timed_case(name, timing)
                        .with("torch", "convolution")
                        .with("arguments", arguments)
                        .with("flop", flop)
                        .with("bytes", sizeof(T) * (of_x * count(spec.input()) +
                                                    count(spec.filter()) + count(spec.output())))
                        .with("unit", channels_last ? "half" : "tf32"));
  };
  add("forward", [&] { conv.forward(x, w, y); });
  add("backward_data", [&] { conv.backward_data(dy, w, dx); });
  add("backward_filter", [&] { conv.backward_filter(x, dy, dw); });
}

void convolution(const sd::Context& gpu) {
  const std::string file = bench::environment("SAFEDNN_BENCH_SHAPES");
  const auto start = std::chrono::steady_clock::now();
  std::vector<bench::Json> cases;
  for (const ConvolutionShape& shape :
       ShapeFile::read(file.empty() ? "benchmarks/conv-shapes.csv" : file)) {
    time_passes<sd::half>(gpu, shape, /*channels_last=*/true, cases);
    time_passes<float>(gpu, shape, /*channels_last=*/false, cases);
  }
  std::cout << "  " << cases.size() << " cases tuned and timed in "
            << bench::microseconds_since(start) / 1e6 << " s\n";
  bench::report_ratio("conv_vs_torch", cases, "conv_worst_vs_torch");
}

const bench::Benchmark convolution_benchmark("convolution", convolution,
                                             {"conv_vs_torch", "conv_worst_vs_torch"});

}  // namespace
