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

/// The generic kernels of every route, as a GPU of that `architecture` would have them.
inline std::vector<sd::detail::KernelCall> kernels_of(
    const std::vector<sd::detail::CallDefinition>& calls, int architecture,
    const sd::Policy& policy = {}) {
  using sd::detail::Gpus;
  std::vector<sd::detail::KernelCall> all;
  for (const sd::detail::CallDefinition& call : calls) {
    for (const auto& option : call.routes()) {
      sd::detail::Route route(policy, {architecture, 64});
      if (!sd::detail::Planner::failure_of([&] { option.write(route); }).empty()) continue;
      for (const auto& step : route.steps()) {
        const auto* const kernel = dynamic_cast<const sd::detail::KernelStep*>(step.get());
        if (kernel == nullptr) continue;
        sd::detail::KernelCall one = kernel->call();
        if (one.gpus() == Gpus::hopper ? architecture == 90
                                       : one.gpus() == Gpus::all || architecture >= 80)
          all.push_back(std::move(one));
      }
    }
  }
  return all;
}

/// Compiles those for Hopper, but for the ones whose source is in `compiled`.
inline void compile_kernels(const std::vector<sd::detail::CallDefinition>& calls,
                            std::set<std::string>& compiled) {
  for (const sd::detail::KernelCall& call : kernels_of(calls, 90)) {
    const std::string source = call.source();
    if (compiled.insert(source).second)
      CHECK_THAT(sd::detail::Compiler().compile(source, 90), StartsWith("\177ELF"));
  }
}

}  // namespace test
