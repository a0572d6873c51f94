#pragma once

// What the tests of the tiled kernels share.

#include <safednn/detail/kernels/convolution.hpp>

#include "ops/exercises.hpp"
#include "ops/random_problems.hpp"

namespace test {

inline void require_large_tiles() { require_ampere("large tiles"); }

inline sd::detail::Capacity h100() { return sd::GpuProfile::h100().capacity(); }

/// Checks every call of `builder` that has a route with `name` in its own, on that route, with its
/// best tiling or a random other one. Returns how many there were.
template <class Builder>
int check_tiled_routes(const sd::Context& gpu, const Builder& builder, const sd::Policy& policy,
                       const std::string& name, Random& random) {
  using namespace sd::detail;  // NOLINT(google-build-using-namespace)
  const auto spec = builder.spec();
  INFO(spec << ", under " << policy);
  const std::vector<CallDefinition> calls = calls_of(spec);
  const Target target{gpu.state()->handle.get(), &gpu.state()->kernels};
  const bool adds = random.one_in(3);
  Trials trials(gpu);
  int count = 0;
  for (const CallDefinition& call : calls) {
    std::vector<const RouteOption*> routes;
    for (const RouteOption& option : call.routes()) {
      if (option.name.find(name) != std::string::npos) routes.push_back(&option);
    }
    if (routes.empty() || (call.accumulates() != adds && &call != calls.data())) continue;
    const RouteOption* const option =
        routes[static_cast<std::size_t>(random.between(0, sd::Integer(routes.size()) - 1))];
    Route route(policy, target.platform());
    if (!Planner::failure_of([&] { option->write(route); }).empty() ||
        route.scratch_bytes() > policy.max_workspace())
      continue;
    Recipe recipe{option->name, {}, {}};
    for (const SharedStep& step : route.steps()) {
      const auto& tilings = dynamic_cast<const KernelStep&>(*step).tilings();
      if (tilings.empty()) continue;
      const std::int64_t rank =
          random.one_in(3) ? 0 : random.between(0, sd::Integer(tilings.size()) - 1);
      recipe.engines.push_back(tilings[static_cast<std::size_t>(rank)].id);
    }
    trials.add(call, exercise_of(spec, {call, policy, random}),
               {Planner(target, policy, call).recall(recipe, sd::Origin::cache)});
    ++count;
  }
  if (count > 0) trials.check(name);
  return count;
}

/// A square convolution in half, and the tiling that it should get.
template <int Batch>
struct TileCase {
  int side, channels, filters, size;
  sd::Integers tiling;

  [[nodiscard]] sd::Layout x() const { return nhwc({Batch, channels, side, side}); }
  [[nodiscard]] sd::Layout w() const { return nhwc({filters, channels, size, size}); }
  [[nodiscard]] auto builder() const {
    return sd::convolution<sd::half>().input(x()).filter(w()).padding(size / 2);
  }

  [[nodiscard]] sd::detail::ConvolutionPass pass() const {
    const sd::ConvolutionSpec spec = builder().spec();
    const auto ref = [](const sd::Layout& layout) {
      return sd::detail::TensorRef{0, sd::DataType::float16, layout, 16};
    };
    return {sd::detail::Pass::forward,
            {spec.window(), 1, false},
            ref(x()),
            ref(w()),
            ref(spec.output())};
  }
};

template <class Builder>
Builder with_random_epilogue(Random& random, Builder builder) {
  builder = builder.bias(random.one_in(2)).residual(random.one_in(2));
  return random.one_in(2) ? builder.activation(random_activation(random)) : builder;
}

}  // namespace test
