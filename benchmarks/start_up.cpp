// How long a new process takes to build an attention, with an empty plan cache and with a full one.

#include <chrono>
#include <vector>

#include "new_process.hpp"
#include "operands.hpp"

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
  bench::tell_parent(bench::microseconds_since(start));
}

void start_up(const sd::Context& /*gpu*/) {
  const bench::TemporaryCache cache;
  std::vector<double> cold;
  std::vector<double> cached;
  for (int round = 0; round < 3; ++round) {
    cache.clear();
    cold.push_back(bench::in_new_process(child_name).told);
    cached.push_back(bench::in_new_process(child_name).told);
    bench::print_row("half [8,12,1024,64], causal, from the cache", cached.back(),
                     sd::detail::message("cold: ", cold.back(), " us"));
  }
  bench::report_ratio("cached_attention_vs_cold",
                      {bench::peer_case("build and first result", bench::median(cached),
                                        "an empty cache", bench::median(cold))});
}

const bench::Benchmark start_up_benchmark("start_up", start_up, {"cached_attention_vs_cold"});
const bench::Benchmark child(child_name, build_attention, {}, /*is_hidden=*/true);

}  // namespace
