// What a paged cache costs decoding attention.

#include <algorithm>
#include <cmath>
#include <vector>

#include "problem.hpp"

namespace {

/// Within the tolerance that operands.py has for bfloat16.
bool outputs_agree(const bench::Json& one, const bench::Json& other) {
  const std::vector<double> a = one["results"]["y"]["values"], b = other["results"]["y"]["values"];
  double largest = 0;
  for (const double value : b) largest = std::max(largest, std::abs(value));
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [&](double x, double y) { return std::abs(x - y) < 0.04 * largest; });
}

void paged_attention(const sd::Context& gpu) {
  std::vector<bench::Json> cases;
  for (bench::Json problem : bench::read_problems("decode_attention")) {
    const bench::Json contiguous = bench::Problem(gpu, problem).measure();
    problem.update({{"label", "paged"}, {"page", 16}});
    const bench::Json paged = bench::Problem(gpu, problem).measure();
    if (!outputs_agree(paged, contiguous)) throw sd::Error("the paged cache gives another output");
    cases.push_back(bench::peer_case(paged["name"], paged["microseconds"], "contiguous",
                                     contiguous["microseconds"]));
  }
  bench::report_ratio("paged_vs_contiguous", cases, "paged_worst_vs_contiguous");
}

const bench::Benchmark paged_benchmark("paged_attention", paged_attention,
                                       {"paged_vs_contiguous", "paged_worst_vs_contiguous"});

}  // namespace
