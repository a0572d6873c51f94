#pragma once

// The calls of an attention layer: their operands, and their routes.

#include <array>
#include <cstddef>
#include <vector>

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/multi_head_attention/cudnn_route.hpp"
#include "safednn/ops/multi_head_attention/routes.hpp"

namespace safednn {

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
      const std::size_t place = spec.packs_weights() ? 4 - i : i;
      const char* const name = names.at(bias ? 1 : 0).at(place);
      const Shape shape = bias ? Shape{shapes[i][0]} : shapes[i];
      (bias ? refs.biases : refs.weights)
          .push_back(gradients ? declare_gradient(call, names.at(bias ? 3 : 2).at(place), name,
                                                  spec.parameter_gradient_type(), shape)
                               : call.held(call.parameter(name, Access::read, shape)));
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

inline void describe_multi_head_call(CallDefinition& call, const MultiHeadAttentionSpec& spec) {
  constexpr std::array names{"query", "key", "value"};
  constexpr std::array gradient_names{"the query's gradient", "the key's gradient",
                                      "the value's gradient"};
  const bool saving = call.variant().call != Call::forward;
  const bool backward = call.variant().call == Call::backward;
  MultiHeadPass pass{spec, {}, declare_weights(call, spec, false)};
  for (std::size_t i = 0; i < spec.input_count(); ++i) {
    pass.inputs.push_back(call.operand(rows_parameter(spec, rows_of_input(spec, i), names.at(i),
                                                      spec.input(projections.at(i)), names.at(i))));
  }
  if (saving)
    pass.saved =
        declare_saved(call, backward ? Access::read : Access::write, multi_head_saved_bytes(spec));
  if (backward) {
    pass.gradients = {declare_dy(call, spec), {}, declare_weights(call, spec, true)};
    for (std::size_t i = 0; i < spec.input_count(); ++i) {
      const Access access = gradient_access(call.variant().adds_to_others);
      const Layout layout = SequenceSpec::gradient_of(spec.input(projections.at(i)));
      pass.gradients->inputs.push_back(
          call.operand_gradient(names.at(i), call.parameter(gradient_names.at(i), access, layout)));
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
    return;
  }
  add_attention_routes(
      call, spec.type(), spec.scores(), spec.head_size(), spec.value_head_size(),
      [=](Route& route, AttentionWriter attend) { MultiHeadWriter::write(route, pass, attend); });
  if (!saving) add_cudnn_multi_head_route(call, pass);
}

}  // namespace detail
}  // namespace safednn
