#pragma once

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iostream>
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

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values.at(values.size() / 2);
}

inline double microseconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

/// A field of /proc/self/status.
inline double process_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  double kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == field) status >> kilobytes;
  }
  return 1024 * kilobytes;
}

/// The GPU time of one call, and how many calls were timed together.
struct Timing {
  double microseconds;
  int calls;
};

/// The GPU time of `enqueue`: the best of five, after a warm-up. A GPU throttles under sustained
/// load, so it first rests for 25 runs' time, up to 100 ms. compare.py does the same.
inline double best_of_five(const sd::Context& gpu, const std::function<void()>& enqueue) {
  const auto run = [&] {
    const sd::Event start(gpu.stream());
    enqueue();
    return sd::Event(gpu.stream()).since(start).count();
  };
  std::this_thread::sleep_for(std::chrono::duration<double, std::micro>(std::min(25 * run(), 1e5)));
  enqueue();
  return std::min({run(), run(), run(), run(), run()});
}

/// Times replays of a graph of `calls` calls.
inline Timing time_graph(const sd::Context& gpu, int calls, const std::function<void()>& enqueue) {
  const sd::CudaGraph graph(gpu, [&] {
    for (int i = 0; i < calls; ++i) enqueue();
  });
  return {best_of_five(gpu, [&] { graph.replay(); }) / calls, calls};
}

/// The same with 20 calls, or with 5 if one takes over a millisecond.
inline Timing time_graph(const sd::Context& gpu, const std::function<void()>& enqueue) {
  enqueue();
  const sd::Event start(gpu.stream());
  enqueue();
  const bool slow = sd::Event(gpu.stream()).since(start) > std::chrono::milliseconds(1);
  return time_graph(gpu, slow ? 5 : 20, enqueue);
}

/// What a call adds to the clearing of 128 MiB before it, which leaves none of its operands in the
/// L2 cache.
inline Timing time_cold(const sd::Context& gpu, const std::function<void()>& enqueue) {
  constexpr int calls = 10;
  constexpr std::size_t bytes = 128 << 20;
  sd::DeviceBuffer<std::byte> other(gpu, bytes);
  const auto evict = [&, memory = other.mutable_data()] {
    sd::check(cudaMemsetAsync(memory, 0, bytes, gpu.stream().get()), "cudaMemsetAsync");
  };
  const double alone = time_graph(gpu, calls, evict).microseconds;
  const Timing both = time_graph(gpu, calls, [&] {
    evict();
    enqueue();
  });
  return {both.microseconds - alone, calls};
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
