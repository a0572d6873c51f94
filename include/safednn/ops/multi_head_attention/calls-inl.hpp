#pragma once

#include <algorithm>
#include <cstddef>
#include <gsl/span>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/ops/multi_head_attention.hpp"
#include "safednn/ops/multi_head_attention/calls.hpp"
#include "safednn/ops/multi_head_attention/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void MultiHeadBuild::require_lengths_kept() const {
  const bool keys_are_padded = key ? key_is_padded : query_is_padded;
  const auto require_kept = [](bool padded, bool kept, const char* role) {
    require(!padded || kept, [&] {
      return message("the seq-data descriptor of the ", role, " has lengths, which a built layer ",
                     "takes at each call. Build with .", role, "_lengths(), and pass sd::", role,
                     "_lengths(descriptor.device_lengths()); or give descriptor.layout(), to ",
                     "attend to the padding too.");
    });
  };
  require_kept(query_is_padded, query_lengths, "query");
  require_kept(keys_are_padded || value_is_padded, key_lengths, "key");
}

SAFEDNN_INLINE AttentionWeights<void> MultiHeadBuild::place_weights(
    const Context& gpu, const MultiHeadAttentionSpec& spec) const {
  require_lengths_kept();
  AttentionWeights<void> tensors =
      given_weights ? *given_weights
                    : AttentionWeights<void>::upload(gpu, spec, host_weights(spec));
  if (!loads_weights_later) tensors.check_values(gpu, spec);
  return tensors;
}

SAFEDNN_INLINE void describe_calls(const MultiHeadAttentionSpec& spec, CallList& calls) {
  describe_multi_head_call(calls.add(Call::forward, spec), spec);
  if (!spec.trains()) return;
  describe_multi_head_call(calls.add(Call::forward_saving, spec), spec);
  describe_multi_head_call(calls.add(Call::backward, spec), spec);
  if (!spec.may_accumulate()) return;
  for (const auto& [to_weights, to_inputs] :
       {std::pair(true, false), {false, true}, {true, true}}) {
    calls.add({{Call::backward, to_weights, to_inputs}, spec.type(), spec.alignment(), "inputs"})
        .describe_through_temporaries(
            [&](CallDefinition& call) { describe_multi_head_call(call, spec); });
  }
}

SAFEDNN_INLINE void bind_operands(MultiHeadBuild& arguments, const GivenOperands& given) {
  require(arguments.given_weights || arguments.host_weights, [] {
    return "a layer without weights would return zeros. Call .weights(tensors) or "
           ".weights(sd::init::xavier(seed)).";
  });
  std::vector<std::optional<Layout>*> inputs{&arguments.query, &arguments.key, &arguments.value};
  const std::size_t declared = arguments.value ? 3 : arguments.key ? 2 : 1;
  inputs.resize(std::clamp<std::size_t>(given.count(), declared, 3));
  given.take(inputs, "the query, and for cross attention the key and the value");
  bind_scores(arguments, given);
  arguments.require_lengths_kept();
}

/// One projection's rows of the weights or the biases, which start at operand `first`.
inline HostTensor<double> stored_part(const MultiHeadAttentionSpec& spec, Projection projection,
                                      const HostOperands& given, std::size_t first) {
  if (!spec.packs_weights()) return given[first + index_of(projection)];
  if (projection == Projection::output) return given[first + 1];
  const HostTensor<double>& packed = given[first];
  const Shape part = packed.shape().with(0, spec.weight(projection)[0]);
  const double* const start =
      packed.values().data() + spec.packed_row(projection) * part.with(0, 1).element_count();
  return {part, {start, start + part.element_count()}};
}

SAFEDNN_INLINE HostResults on_host(const MultiHeadAttentionSpec& spec, const HostOperands& given) {
  const std::size_t stored = spec.stored_weights().size();
  const std::size_t first_input = spec.has_projection_bias() ? 2 * stored : stored;
  HostAttentionWeights<double> weights;
  for (const Projection projection : projections) {
    weights[projection].weight = stored_part(spec, projection, given, 0);
    if (spec.has_projection_bias())
      weights[projection].bias = stored_part(spec, projection, given, stored);
  }
  HostResults inputs;
  for (std::size_t i = 0; i < spec.input_count(); ++i) inputs.push_back(given[first_input + i]);
  return only_result(reference::forward(spec, weights, inputs, score_operands(given)));
}

SAFEDNN_INLINE std::vector<AnyView> weights_on(const MultiHeadBuild& arguments,
                                               const MultiHeadAttentionSpec& spec,
                                               const Context& gpu) {
  const AttentionWeights<void> tensors = arguments.place_weights(gpu, spec);
  std::vector<AnyView> all = tensors.weights();
  all.insert(all.end(), tensors.biases().begin(), tensors.biases().end());
  return all;
}

SAFEDNN_INLINE HostResults weights_on_host(const MultiHeadBuild& arguments,
                                           const MultiHeadAttentionSpec& spec) {
  if (arguments.given_weights) return {};
  const HostAttentionWeights<double> host = arguments.host_weights(spec);
  HostResults all;
  for (const bool biases : {false, true}) {
    const auto* next = projections.data();
    for (const Shape& weight : spec.stored_weights()) {
      if (biases && !spec.has_projection_bias()) break;
      const Shape shape = biases ? Shape{weight[0]} : weight;
      std::vector<double> values;
      for (; Integer(values.size()) < shape.element_count(); ++next) {
        const gsl::span<const double> part =
            (biases ? *host[*next].bias : host[*next].weight).values();
        values.insert(values.end(), part.begin(), part.end());
      }
      all.emplace_back(shape, std::move(values));
    }
  }
  return all;
}

}  // namespace safednn::detail
