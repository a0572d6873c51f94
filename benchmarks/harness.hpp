#pragma once

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iostream>
#include <limits>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "safednn/safednn.hpp"

namespace sd = safednn;

namespace bench {

/// A named benchmark. Defining one at namespace scope adds it to the program.
struct Benchmark {
  Benchmark(const char* its_name, void (*its_body)(const sd::Context&),
            std::vector<std::string> its_ratios = {}, bool is_hidden = false)
      : name(its_name), run(its_body), ratios(std::move(its_ratios)), hidden(is_hidden) {
    all().push_back(this);
  }

  static std::vector<const Benchmark*>& all() {
    static std::vector<const Benchmark*> benchmarks;
    return benchmarks;
  }

  [[nodiscard]] bool matches(const std::string& filter) const {
    const auto has = [&](const std::string& text) {
      return text.find(filter) != std::string::npos;
    };
    if (hidden) return filter == name;
    return has(name) || std::any_of(ratios.begin(), ratios.end(), has);
  }

  std::string name;
  void (*run)(const sd::Context&);
  std::vector<std::string> ratios;  ///< Those that it reports.
  bool hidden;                      ///< A part of another, which only its whole name runs.
};

inline std::string environment(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// For `scripts/bench --reports`.
inline void keep_report(const sd::Report& report) {
  if (const std::string file = environment("SAFEDNN_BENCH_REPORTS"); !file.empty())
    std::ofstream(file, std::ios::app) << report << '\n';
}

/// What making this process's `sd::Context` took, once CUDA's own was live.
inline double& context_microseconds() {
  static double microseconds = 0;
  return microseconds;
}

inline double microseconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

/// Normally distributed values: a GPU runs faster on zeros.
template <class T>
sd::Tensor<T> random_tensor(const sd::Context& gpu, const sd::Layout& layout, unsigned seed = 1,
                            float deviation = 1) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<T> values(static_cast<std::size_t>(layout.span()));
  const std::size_t period = std::min<std::size_t>(values.size(), 1'000'003);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = i < period ? sd::element_cast<T>(normal(engine)) : values[i - period];
  }
  sd::Tensor<T> tensor = gpu.uninitialized<T>(layout);
  const sd::Shape flat{layout.span()};
  gpu.upload_into(sd::HostTensor<T>(flat, std::move(values)), tensor.view().as(flat));
  return tensor;
}

/// The GPU time of one call, and how many calls were timed together.
struct Timing {
  double microseconds;
  int calls;
};

inline constexpr std::chrono::milliseconds usual_rest{100};

/// Times `enqueue`, which launches `calls` calls: a rest, because a GPU throttles under sustained
/// load, a warm-up, and the best of five. compare.py does the same.
inline Timing best_of_five(const sd::Context& gpu, int calls, const std::function<void()>& enqueue,
                           std::chrono::milliseconds rest = usual_rest) {
  gpu.stream().synchronize();
  std::this_thread::sleep_for(rest);
  enqueue();
  double best = std::numeric_limits<double>::infinity();
  for (int repeat = 0; repeat < 5; ++repeat) {
    const sd::Event start(gpu.stream());
    enqueue();
    best = std::min(best, sd::Event(gpu.stream()).since(start).count() / calls);
  }
  return {best, calls};
}

/// Times replays of a graph of `calls` calls.
inline Timing time_graph(const sd::Context& gpu, int calls, const std::function<void()>& enqueue,
                         std::chrono::milliseconds rest = usual_rest) {
  const sd::CudaGraph graph(gpu, [&] {
    for (int i = 0; i < calls; ++i) enqueue();
  });
  return best_of_five(
      gpu, calls, [&] { graph.replay(); }, rest);
}

/// The same with 20 calls, or with 5 if one takes over a millisecond.
inline Timing time_graph(const sd::Context& gpu, const std::function<void()>& enqueue) {
  enqueue();
  const sd::Event start(gpu.stream());
  enqueue();
  const bool slow = sd::Event(gpu.stream()).since(start) > std::chrono::milliseconds(1);
  return time_graph(gpu, slow ? 5 : 20, enqueue);
}

inline double microseconds(const sd::Context& gpu, const std::function<void()>& enqueue) {
  return time_graph(gpu, enqueue).microseconds;
}

inline void print_row(const std::string& name, double time, const std::string& remark) {
  std::cout << "  " << std::left << std::setw(52) << name << std::right << std::fixed
            << std::setprecision(time < 20 ? 2 : 1) << std::setw(9) << time << " us  " << remark
            << '\n';
}

}  // namespace bench
