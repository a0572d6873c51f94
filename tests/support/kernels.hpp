#pragma once

#include <safednn/detail/planner/planner.hpp>
#include <set>
#include <string>
#include <vector>

#include "support/sweep.hpp"

namespace test {

/// For a `BuildRequest`, in place of the operation's own calls.
inline auto given_calls(const std::vector<sd::detail::CallDefinition>& calls) {
  return [&calls](sd::detail::CallList& list) {
    for (const sd::detail::CallDefinition& call : calls) list.add(call);
  };
}

/// Compiles the generic kernels of every route, but for those whose source is in `compiled`.
inline void compile_kernels(const std::vector<sd::detail::CallDefinition>& calls,
                            std::set<std::string>& compiled) {
  for (const sd::detail::CallDefinition& call : calls) {
    for (const auto& option : call.routes()) {
      sd::detail::Route route{sd::Policy()};
      if (!sd::detail::Planner::failure_of([&] { option.write(route); }).empty()) continue;
      for (const auto& step : route.steps()) {
        const auto* const kernel = dynamic_cast<const sd::detail::KernelStep*>(step.get());
        if (kernel == nullptr) continue;
        const std::string source = kernel->call().source();
        if (compiled.insert(source).second)
          CHECK_THAT(sd::detail::Compiler().compile(source, 90), StartsWith("\177ELF"));
      }
    }
  }
}

}  // namespace test
