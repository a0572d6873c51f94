#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/core/philox.hpp"
#include "safednn/ops/dropout/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace detail {

/// `state` if given, or else where an operation built with `seed` makes its first call.
inline RandomState starting_state(const std::optional<RandomState>& state,
                                  const std::optional<std::uint64_t>& seed) {
  require(state || seed, [] {
    return "reference: the operation draws from a Generator. Pass its state() from before the "
           "call.";
  });
  return state ? *state : RandomState{*seed, 0};
}

/// What each element of `layout` is multiplied by, in row-major order: 0 or `1 / (1 -
/// probability)`.
inline std::vector<double> dropout_factors(double probability, const RandomState& state,
                                           const Layout& layout) {
  std::vector<double> factors;
  for_each_offset(layout.dense(), [&](std::size_t position) {
    const bool kept = philox(state.seed, state.offset + position) >= drop_threshold(probability);
    factors.push_back(kept ? 1 / (1 - probability) : 0);
  });
  return factors;
}

/// A dropped element becomes 0 even if it was NaN.
inline void apply_factors(std::vector<double>& values, const std::vector<double>& factors) {
  for (std::size_t i = 0; i < factors.size(); ++i)
    values[i] = factors[i] == 0 ? 0 : values[i] * factors[i];
}

}  // namespace detail

namespace reference {

/// `state` is the generator's before the call, and defaults to the start of the spec's seed. The
/// gradient is the same function, of the output's gradient, with the same state.
template <class T>
[[nodiscard]] HostTensor<T> forward(const DropoutSpec& spec, const HostTensor<T>& input,
                                    const std::optional<RandomState>& state = {}) {
  std::vector<double> values = detail::exact_values("input", input, spec.input());
  if (spec.probability() > 0) {
    detail::apply_factors(
        values, detail::dropout_factors(spec.probability(),
                                        detail::starting_state(state, spec.seed()), spec.output()));
  }
  return detail::rounded<T>(spec.output(), std::move(values));
}

}  // namespace reference
}  // namespace safednn
