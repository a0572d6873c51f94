// Runs the benchmarks that have the argument in their name, or all of them.

#include <iostream>
#include <string>

#include "harness.hpp"

int main(int argc, char** argv) try {
  const std::string filter = argc > 1 ? argv[1] : "";
  std::vector<const bench::Benchmark*> chosen;
  for (const bench::Benchmark* benchmark : bench::Benchmark::all()) {
    if (benchmark->name.find(filter) != std::string::npos) chosen.push_back(benchmark);
  }
  if (chosen.empty()) {
    std::cerr << "no benchmark has \"" << filter << "\" in its name. There are:\n";
    for (const bench::Benchmark* benchmark : bench::Benchmark::all())
      std::cerr << "  " << benchmark->name << '\n';
    return 2;
  }
  const sd::Context gpu;
  std::cout << sd::GpuProfile::of_device(gpu.device()).name() << ", cuDNN " << cudnnGetVersion()
            << '\n';
  for (const bench::Benchmark* benchmark : chosen) {
    std::cout << benchmark->name << '\n';
    benchmark->run(gpu);
  }
} catch (const sd::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
