// What a new shape costs attention, in time and in host memory.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

#include "harness.hpp"

namespace {

sd::AttentionBuilder<sd::bfloat16> causal_attention(const sd::Layout& q, const sd::Layout& k) {
  return sd::attention<sd::bfloat16>().query(q).key(k).value(k).causal(sd::Diagonal::bottom_right);
}

/// Gives `build` each length from 1 to 5,000 once, out of order, in batches of 1 to 7. Prompts
/// alternate with single queries.
void time_builds(const std::string& name,
                 const std::function<void(const sd::Layout& q, const sd::Layout& k)>& build) {
  constexpr std::int64_t shapes = 5000;
  constexpr std::chrono::seconds cap(20);
  build({8, 32, 512, 64}, {8, 8, 512, 64});  // Loads the libraries.

  const double memory_before = bench::process_bytes("VmRSS:");
  const auto deadline = std::chrono::steady_clock::now() + cap;
  std::vector<double> times;
  for (std::int64_t i = 0; i < shapes && std::chrono::steady_clock::now() < deadline; ++i) {
    const std::int64_t batch = 1 + i % 7, keys = 1 + i * 1237 % shapes;
    const auto start = std::chrono::steady_clock::now();
    build({batch, 32, i % 2 == 0 ? keys : 1, 64}, {batch, 8, keys, 64});
    times.push_back(bench::microseconds_since(start));
  }
  const double growth = bench::process_bytes("VmRSS:") - memory_before;

  const std::int64_t built = sd::Integer(times.size());
  bench::print_row(
      sd::detail::message(name, ", the mean of ", built, " shapes"),
      std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(built),
      built < shapes ? sd::detail::message("stopped at the cap of ", cap.count(), " s") : "");
  bench::print_row("  the median", bench::median(times), "");
  const auto slow = std::count_if(times.begin(), times.end(), [](double t) { return t > 2e4; });
  bench::print_row("  the largest", *std::max_element(times.begin(), times.end()),
                   sd::detail::message(slow, " took over 20 ms"));
  std::cout << "    host memory grew by " << std::setprecision(1) << growth / 1e6 << " MB\n";
}

/// Each way has a context of its own, so that neither finds the other's kernels.
void attention_shapes(const sd::Context& /*gpu*/) {
  const sd::Context first, second;
  time_builds("build()", [&](const sd::Layout& q, const sd::Layout& k) {
    static_cast<void>(causal_attention(q, k).build(first));
  });
  auto dynamic = sd::dynamic(second, causal_attention);
  time_builds("sd::dynamic", [&](const sd::Layout& q, const sd::Layout& k) {
    static_cast<void>(dynamic.at(q, k));
  });
}

const bench::Benchmark shapes_benchmark("attention_shapes", attention_shapes);

}  // namespace
