// What a build pays on a platform that no sweep has covered, to verify the libraries' plans.

#include <algorithm>
#include <chrono>
#include <safednn/detail/planner/context_state.hpp>
#include <vector>

#include "harness.hpp"

namespace {

/// The time of each of 36 builds on a new context. They run on cuDNN or cuBLASLt, in 12 windows and
/// epilogues.
std::vector<double> build_times(bool proves) {
  const sd::Context gpu;
  if (proves) gpu.state()->cublas = sd::detail::installed_cublas_version() + 1;
  std::vector<double> times;
  const auto build = [&](const auto& builder, const char* route) {
    const auto start = std::chrono::steady_clock::now();
    const auto built = builder.policy(sd::Policy().only_route(route)).build(gpu);
    times.push_back(bench::microseconds_since(start));
  };
  for (const int channels : {64, 128, 256}) {
    const int side = 3584 / channels;
    for (const bool has_bias : {false, true}) {
      for (const int size : {1, 3}) {
        for (const int stride : {1, 2}) {
          build(sd::convolution<sd::half>()
                    .input(sd::Layout::channels_last({32, channels, side, side}))
                    .filter(sd::Layout::channels_last({channels, channels, size, size}))
                    .stride(stride)
                    .padding(size / 2)
                    .bias(has_bias),
                "cuDNN");
        }
        build(sd::linear<sd::half>()
                  .input({8192, 4 * channels})
                  .weight({4 * size * channels, 4 * channels})
                  .bias(has_bias),
              "matrix product");
      }
    }
  }
  return times;
}

void proof(const sd::Context& /*gpu*/) {
  build_times(/*proves=*/false);  // Loads the libraries.
  const std::vector<double> without = build_times(false);
  std::vector<double> more = build_times(true);
  double total = 0;
  for (std::size_t i = 0; i < more.size(); ++i) total += more[i] -= without[i];
  bench::print_row("verifying 36 plans, in all", total, "over the same builds without it");
  bench::print_row("the first of them", more[0], "");
  bench::print_row("the median", bench::median(more), "");
  bench::print_row("the longest of the others", *std::max_element(more.begin() + 1, more.end()),
                   "");
}

const bench::Benchmark proof_benchmark("proof", proof);

}  // namespace
