// What a new size costs a norm. What one costs a convolution on cuDNN when it borrows a choice, and
// what that choice costs to run.

#include <chrono>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "../examples/autotune/shapes.hpp"
#include "operands.hpp"

namespace {

constexpr std::int64_t batches = 128;

class Layer {
 public:
  Layer(const sd::Context& gpu, const ConvolutionShape& shape) : gpu_(gpu), shape_(shape) {}

  /// A new object meets each batch size in turn. The sizes that choose for themselves count too.
  [[nodiscard]] sd::Dynamic<sd::Convolution<sd::half>> plan_all(const sd::DynamicOptions& options,
                                                                double& microseconds_each) const {
    auto conv = sd::dynamic(
        gpu_,
        [shape = shape_](const sd::Layout& x) {
          ConvolutionShape resized = shape;
          resized.n = x.shape()[0];
          return resized.builder<sd::half>(true).policy(sd::Policy().only_route("cuDNN"));
        },
        options);
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t n = 1; n <= batches; ++n) static_cast<void>(conv.at(input(n)));
    microseconds_each = bench::microseconds_since(start) / batches;
    return conv;
  }

  [[nodiscard]] sd::Layout input(std::int64_t n) const {
    return sd::Layout::channels_last({n, shape_.c, shape_.h, shape_.w});
  }

 private:
  const sd::Context& gpu_;
  ConvolutionShape shape_;
};

void compare(const sd::Context& gpu, const ConvolutionShape& shape,
             const sd::DynamicOptions& borrowing, std::vector<bench::Json>& planning,
             std::vector<bench::Json>& running) {
  const Layer layer(gpu, shape);
  double choosing_time = 0;
  double borrowing_time = 0;
  static_cast<void>(layer.plan_all({}, choosing_time));  // Loads cuDNN's kernels for both.
  auto chosen = layer.plan_all({}, choosing_time);
  auto borrowed = layer.plan_all(borrowing, borrowing_time);

  const auto x = bench::random_tensor<sd::half>(gpu, layer.input(batches));
  const auto largest = chosen.at(x.layout());
  const auto w = bench::random_tensor<sd::half>(gpu, largest->spec().filter(), "w");
  auto y = gpu.uninitialized<sd::half>(largest->spec().output());
  double log_chosen = 0;
  double log_borrowed = 0;
  double worst = 0;
  int planned_shapes = 0;
  for (std::int64_t n = 1; n <= batches; ++n) {
    const auto time = [&](auto& conv) {
      const auto call = [&] { conv.forward(x.view().slice(0, 0, n), w, y.view().slice(0, 0, n)); };
      return bench::time_graph(gpu, 10, call).microseconds;
    };
    const double theirs = time(chosen);
    const double ours = time(borrowed);
    log_chosen += std::log(theirs) / batches;
    log_borrowed += std::log(ours) / batches;
    worst = std::max(worst, ours / theirs);
    planned_shapes += borrowed.at(layer.input(n))->explain().origin == sd::Origin::borrowed ? 0 : 1;
  }
  const std::string name = "N" + shape.name().substr(1);
  bench::print_row(name, borrowing_time,
                   sd::detail::message("to plan; ", planned_shapes,
                                       " sizes chose for themselves; the worst kernel takes ",
                                       worst, " times as long"));
  planning.push_back(bench::peer_case(name, borrowing_time, "heuristics", choosing_time));
  running.push_back(
      bench::peer_case(name, std::exp(log_borrowed), "heuristics", std::exp(log_chosen)));
}

void new_token_counts(const sd::Context& gpu) {
  std::vector<double> times;
  for (std::int64_t tokens = 1; tokens <= 1000; ++tokens) {
    const auto start = std::chrono::steady_clock::now();
    static_cast<void>(sd::layer_norm<sd::half>().input({tokens, 768}).build(gpu));
    times.push_back(bench::microseconds_since(start));
  }
  const auto compiled =
      std::count_if(times.begin(), times.end(), [](double time) { return time > 2e4; });
  bench::print_row("a layer norm of 1 to 1,000 tokens", bench::median(times),
                   sd::detail::message("to build; ", compiled, " took over 20 ms"));
}

void new_shape(const sd::Context& gpu) {
  new_token_counts(gpu);
  std::vector<bench::Json> planning;
  std::vector<bench::Json> running;
  for (const ConvolutionShape& shape : {ConvolutionShape{1, 64, 56, 56, 64, 3, 3, 1, 1},
                                        ConvolutionShape{1, 512, 28, 28, 128, 1, 1},
                                        ConvolutionShape{1, 256, 14, 14, 256, 3, 3, 1, 1},
                                        ConvolutionShape{1, 512, 7, 7, 2048, 1, 1}}) {
    compare(gpu, shape, sd::DynamicOptions().borrow_nearest(), planning, running);
  }
  bench::report_ratio("new_shape_vs_heuristic", planning);
  bench::report_ratio("borrowed_kernel_vs_heuristic", running);
}

const bench::Benchmark new_shape_benchmark("new_shape", new_shape,
                                           {"new_shape_vs_heuristic",
                                            "borrowed_kernel_vs_heuristic"});

}  // namespace
