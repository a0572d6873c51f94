#pragma once

#include <algorithm>
#include <functional>
#include <iomanip>
#include <iostream>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "safednn/safednn.hpp"

namespace sd = safednn;

namespace bench {

/// A named benchmark. Defining one at namespace scope adds it to the program.
struct Benchmark {
  Benchmark(const char* its_name, void (*its_body)(const sd::Context&))
      : name(its_name), run(its_body) {
    all().push_back(this);
  }

  static std::vector<const Benchmark*>& all() {
    static std::vector<const Benchmark*> benchmarks;
    return benchmarks;
  }

  std::string name;
  void (*run)(const sd::Context&);
};

/// Normally distributed values: a GPU runs faster on zeros.
template <class T>
sd::Tensor<T> random_tensor(const sd::Context& gpu, const sd::Layout& layout) {
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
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

/// The GPU time of `enqueue` in microseconds: the best of five replays of a graph of 20 calls.
inline double microseconds(const sd::Context& gpu, const std::function<void()>& enqueue) {
  constexpr int calls = 20;
  const sd::CudaGraph graph(gpu, [&] {
    for (int i = 0; i < calls; ++i) enqueue();
  });
  graph.replay();
  double best = std::numeric_limits<double>::infinity();
  for (int replay = 0; replay < 5; ++replay) {
    const sd::Event start(gpu.stream());
    graph.replay();
    best = std::min(best, sd::Event(gpu.stream()).since(start).count() / calls);
  }
  return best;
}

inline void print_row(const std::string& name, double time, const std::string& remark) {
  std::cout << "  " << std::left << std::setw(52) << name << std::right << std::fixed
            << std::setprecision(1) << std::setw(9) << time << " us  " << remark << '\n';
}

}  // namespace bench
