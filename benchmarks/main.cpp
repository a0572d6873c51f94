// Usage: safednn_bench [FILTER [FILE]] | --probe
// Runs the benchmarks that have FILTER in their name or in a ratio's, or all of them, and writes
// FILE for compare.py. --probe only tells, by its status, whether the loaded cuDNN is usable.

#include <iostream>
#include <safednn/detail/cuda/device_queries.hpp>
#include <string>
#include <vector>

#include "figures.hpp"
#include "harness.hpp"

int main(int argc, char** argv) try {
  const std::string filter = argc > 1 ? argv[1] : "";
  if (filter == "--probe") {
    const sd::Context gpu;
    return 0;
  }
  std::vector<const bench::Benchmark*> chosen;
  for (const bench::Benchmark* benchmark : bench::Benchmark::all()) {
    if (benchmark->matches(filter)) chosen.push_back(benchmark);
  }
  if (chosen.empty()) {
    std::cerr << "no benchmark or ratio has \"" << filter << "\" in its name. There are:\n";
    for (const bench::Benchmark* benchmark : bench::Benchmark::all()) {
      if (benchmark->hidden) continue;
      std::cerr << "  " << benchmark->name << '\n';
      for (const std::string& ratio : benchmark->ratios) std::cerr << "    " << ratio << '\n';
    }
    std::cerr << "  compile_vs_frontend\n";
    return 2;
  }
  if (argc > 2) {
    bench::figure_file().open(argv[2]);
    if (!bench::figure_file()) {
      std::cerr << "cannot write " << argv[2] << '\n';
      return 2;
    }
  }
  const sd::Context gpu;
  // Not from a `GpuProfile`, which would load cuDNN's engines before a start-up is timed.
  std::cout << std::unitbuf << sd::detail::device_name(gpu.device()) << ", cuDNN "
            << cudnnGetVersion() << '\n';
  int status = 0;
  for (const bench::Benchmark* benchmark : chosen) {
    std::cout << benchmark->name << '\n';
    try {
      benchmark->run(gpu);
    } catch (const sd::Error& error) {
      std::cerr << error.what() << '\n';
      status = 1;
    }
  }
  return status;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
