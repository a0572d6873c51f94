// How long a new process takes to build an attention, with an empty plan cache and with a full one.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <gsl/util>
#include <string>
#include <vector>

#include "figures.hpp"
#include "harness.hpp"

namespace {

constexpr const char* child_name = "attention_in_a_new_process";

/// From a live context to the first result.
void build_attention(const sd::Context& shared) {
  sd::Context gpu = shared.share();
  const auto q = bench::random_tensor<sd::half>(gpu, {8, 12, 1024, 64});
  auto o = gpu.zeros<sd::half>(q.layout());
  gpu.synchronize();
  const auto start = std::chrono::steady_clock::now();
  gpu.use_cache(sd::PlanCache::from_environment());
  const auto attention = sd::attention<sd::half>()
                             .query(q.layout())
                             .key(q.layout())
                             .value(q.layout())
                             .causal()
                             .build(gpu);
  attention.forward(q, q, q, o);
  gpu.synchronize();
  std::cout << "microseconds " << bench::microseconds_since(start) << '\n';
}

/// CUDA's own disk cache is off, or the first process would warm it for the next.
double in_new_process() {
  const std::string command = sd::detail::message("CUDA_CACHE_DISABLE=1 /proc/", getpid(), "/exe ",
                                                  child_name, " | sed -n 's/^microseconds //p'");
  const sd::detail::Owned<FILE*, pclose> output(popen(command.c_str(), "r"));
  double microseconds = 0;
  if (!output || std::fscanf(output.get(), "%lf", &microseconds) != 1)
    throw sd::Error("the new process failed");
  return microseconds;
}

void start_up(const sd::Context& /*gpu*/) {
  std::string file = std::filesystem::temp_directory_path() / "safednn-XXXXXX";
  close(mkstemp(file.data()));
  setenv("SAFEDNN_PLAN_CACHE", file.c_str(), 1);
  const auto clean_up = gsl::finally([&] { std::remove(file.c_str()); });
  std::vector<double> cold;
  std::vector<double> cached;
  for (int round = 0; round < 3; ++round) {
    std::filesystem::resize_file(file, 0);
    cold.push_back(in_new_process());
    cached.push_back(in_new_process());
    bench::print_row("half [8,12,1024,64], causal, from the cache", cached.back(),
                     sd::detail::message("cold: ", cold.back(), " us"));
  }
  std::sort(cold.begin(), cold.end());
  std::sort(cached.begin(), cached.end());
  bench::report_ratio(
      "cached_attention_vs_cold",
      {bench::peer_case("build and first result", cached[1], "an empty cache", cold[1])});
}

const bench::Benchmark start_up_benchmark("start_up", start_up, {"cached_attention_vs_cold"});
const bench::Benchmark child(child_name, build_attention, {}, /*is_hidden=*/true);

}  // namespace
