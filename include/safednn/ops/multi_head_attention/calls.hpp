#pragma once

// The calls of an attention layer: their operands, and their routes.

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include "safednn/ops/common/call_list.hpp"
#include "safednn/ops/multi_head_attention/cudnn_route.hpp"
#include "safednn/ops/multi_head_attention/routes.hpp"

namespace safednn {

/// For `Policy().only_route(...)`: a layer on `cudnnMultiHeadAttnForward`. Forward only, and slow.
inline constexpr const char* cudnn_multi_head_route = "cuDNN's multi-head API";

namespace detail {

inline std::size_t multi_head_saved_bytes(const MultiHeadAttentionSpec& spec) {
  Arena arena(0, 0);
  const AttentionMemory attention(arena, spec);
  const MultiHeadMemory layer(arena, spec);
  return arena.used();
}

inline WeightRefs declare_weights(CallDefinition& call, const MultiHeadAttentionSpec& spec,
                                  bool gradients) {
  using Names = std::array<const char*, 5>;  // The packed tensor's is last.
  constexpr std::array<Names, 4> names{
      {{"the query weight", "the key weight", "the value weight", "the output weight",
        "the packed weight"},
       {"the query bias", "the key bias", "the value bias", "the output bias", "the packed bias"},
       {"the query weight's gradient", "the key weight's gradient", "the value weight's gradient",
        "the output weight's gradient", "the packed weight's gradient"},
       {"the query bias's gradient", "the key bias's gradient", "the value bias's gradient",
        "the output bias's gradient", "the packed bias's gradient"}}};
  const std::vector<Shape> shapes = spec.stored_weights();
  WeightRefs refs;
  for (const bool bias : {false, true}) {
    for (std::size_t i = 0; i < shapes.size() && (!bias || spec.has_projection_bias()); ++i) {
      const char* const name =
          names.at((gradients ? 2U : 0U) + (bias ? 1U : 0U)).at(spec.packs_weights() ? 4 - i : i);
      const Shape shape = bias ? Shape{shapes[i][0]} : shapes[i];
      (bias ? refs.biases : refs.weights)
          .push_back(gradients ? declare_parameter_gradient(call, name,
                                                            spec.parameter_gradient_type(), shape)
                               : call.input(name, shape));
    }
  }
  return refs;
}

inline void add_cudnn_multi_head_route(CallDefinition& call, const MultiHeadPass& pass) {
  call.last_resort(cudnn_multi_head_route, [=](Route& route) {
    const auto input = [&](Projection projection) {
      return pass.inputs[pass.spec.source_of(projection)];
    };
    const auto linear = [&](std::size_t i) {
      return linear_of(pass.spec, pass.weights, projections.at(i), projections.at(i));
    };
    write_cudnn_multi_head(
        route, pass.spec,
        {input(Projection::query), input(Projection::key), input(Projection::value)},
        {linear(0).weight, linear(1).weight, linear(2).weight, linear(3).weight},
        {linear(0).bias, linear(1).bias, linear(2).bias, linear(3).bias}, *pass.y);
  });
}

inline CallDefinition multi_head_call(const MultiHeadAttentionSpec& spec, bool saving,
                                      bool backward) {
  constexpr std::array names{"query", "key", "value"};
  constexpr std::array gradient_names{"the query's gradient", "the key's gradient",
                                      "the value's gradient"};
  CallDefinition call(backward ? "backward"
                      : saving ? "forward (saving)"
                               : "forward",
                      spec.type(), spec.alignment());
  MultiHeadPass pass{spec, {}, declare_weights(call, spec, false)};
  for (std::size_t i = 0; i < spec.input_count(); ++i) {
    pass.inputs.push_back(declare_rows(call, spec, rows_of_input(spec, i), names.at(i),
                                       spec.input(projections.at(i)), names.at(i)));
  }
  if (saving)
    pass.saved =
        declare_saved(call, backward ? Access::read : Access::write, multi_head_saved_bytes(spec));
  if (backward) {
    pass.gradients = {call.input("dy", spec.output_gradient(), "output_gradient"),
                      {},
                      declare_weights(call, spec, true)};
    for (std::size_t i = 0; i < spec.input_count(); ++i) {
      pass.gradients->inputs.push_back(call.result(
          gradient_names.at(i), SequenceSpec::gradient_of(spec.input(projections.at(i)))));
    }
  } else {
    pass.y = call.result("y", spec.output(), "output");
    if (spec.has_dropout()) pass.named.random = declare_generator(call);
  }
  declare_named_operands(call, spec.scores(), pass.named);

  if (spec.output().shape().empty()) {
    call.route(empty_route, [=](Route& route) {
      if (!backward) return;
      for (const auto* tensors :
           {&pass.gradients->weights.weights, &pass.gradients->weights.biases}) {
        for (const TensorRef& gradient : *tensors)
          route.add(kernel_step("clear", zero_kernel(gradient)));
      }
    });
    return call;
  }
  add_attention_routes(
      call, spec.scores(), needs_head_padding(spec.head_size(), spec.value_head_size()),
      [=](Route& route, AttentionWriter attend) { MultiHeadWriter::write(route, pass, attend); });
  if (!saving) add_cudnn_multi_head_route(call, pass);
  return call;
}

/// Forward; then, for training, forward with a `Saved`, and backward.
inline std::vector<CallDefinition> multi_head_calls(const MultiHeadAttentionSpec& spec) {
  if (!spec.trains()) return {multi_head_call(spec, false, false)};
  return {multi_head_call(spec, false, false), multi_head_call(spec, true, false),
          multi_head_call(spec, true, true)};
}

}  // namespace detail
}  // namespace safednn
