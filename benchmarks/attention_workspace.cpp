// The workspace of attention's backward pass.

#include <algorithm>
#include <iostream>

#include "harness.hpp"

namespace {

void attention_workspace(const sd::Context& gpu) {
  for (const bool deterministic : {false, true}) {
    for (const int tokens : {1638, 16384}) {
      const sd::Shape shape{1, 16, tokens, 128};
      const sd::Report report = sd::attention<sd::bfloat16>()
                                    .query(shape)
                                    .key(shape)
                                    .value(shape)
                                    .training()
                                    .policy(sd::Policy().deterministic(deterministic))
                                    .check(gpu);
      std::cout << "  bfloat16 " << shape << (deterministic ? ", deterministic" : "") << ": ";
      if (!report.ok()) {
        std::cout << report;
        continue;
      }
      const auto largest = std::max_element(
          report.plans.begin(), report.plans.end(),
          [](const auto& a, const auto& b) { return a.workspace_bytes < b.workspace_bytes; });
      std::cout << largest->workspace_bytes << " bytes, for " << largest->call << " on route \""
                << largest->route << "\"\n";
    }
  }
}

const bench::Benchmark workspace_benchmark("attention_workspace", attention_workspace);

}  // namespace
