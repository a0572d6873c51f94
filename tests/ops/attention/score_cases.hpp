#pragma once

// The settings and named operands that the cases of attention and of the whole layer share.

#include <cstdint>
#include <optional>
#include <string>

#include "reference/cases.hpp"
#include "safednn/ops/attention/reference.hpp"

namespace reference_cases {

template <class Builder>
Builder with_score_settings(Builder builder, const Case& problem) {
  if (problem.has("scale")) builder = builder.scale(std::stod(problem.settings.at("scale")));
  if (problem.has("causal")) {
    const bool top_left = problem.settings.at("causal") == "top_left";
    builder = builder.causal(top_left ? sd::Diagonal::top_left : sd::Diagonal::bottom_right);
  }
  if (problem.has("window")) {
    const sd::Integers window = problem.integers("window");
    builder = builder.sliding_window(window[0], window[1]);
  }
  for (const auto& [name, tensor] : problem.tensors) {
    if (name == "bias") builder = builder.bias(tensor.shape());
    if (name == "boolean_mask") builder = builder.mask(tensor.shape());
    if (name == "additive_mask") builder = builder.template mask<double>(tensor.shape());
  }
  return builder.query_lengths(problem.has("query_lengths"))
      .key_lengths(problem.has("key_lengths"));
}

inline sd::reference::ScoreOperands score_operands(const Case& problem) {
  const auto lengths = [&](const char* name) -> std::optional<sd::HostTensor<std::int32_t>> {
    if (!problem.has(name)) return std::nullopt;
    const sd::Integers given = problem.integers(name);
    return sd::HostTensor<std::int32_t>({given.size()}, {given.begin(), given.end()});
  };
  sd::reference::ScoreOperands operands;
  operands.query_lengths = lengths("query_lengths");
  operands.key_lengths = lengths("key_lengths");
  for (const auto& [name, tensor] : problem.tensors) {
    if (name == "bias") operands.bias = tensor;
    if (name == "boolean_mask" || name == "additive_mask") operands.mask = tensor;
  }
  return operands;
}

}  // namespace reference_cases
