#pragma once

// The ways to compute one pass of an attention.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>

#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/attention/direct_kernel.hpp"
#include "safednn/ops/attention/fused_route.hpp"
#include "safednn/ops/attention/gradient_kernels.hpp"
#include "safednn/ops/attention/reference.hpp"
#include "safednn/ops/attention/short_kernel.hpp"
#include "safednn/ops/attention/unfused_route.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/specs/sequence_spec.hpp"

namespace safednn::detail {

/// For tensors whose heads are in words.
inline void attend_on_tensor_cores(Route& route, const AttentionPass& pass) {
  if (!pass.gradients) return route.add(kernel_step("forward", short_attention_kernel(pass)));
  const TensorRef means = route.scratch(DataType::float32, pass.statistics->shape());
  route.add(kernel_step("dQ", attention_gradient_kernel(pass, Rows::queries, means)));
  route.add(kernel_step("dK and dV", attention_gradient_kernel(pass, Rows::keys, means)));
}

inline void write_short_attention(Route& route, const AttentionPass& pass) {
  const auto suit = [](std::initializer_list<TensorRef> tensors) {
    return std::all_of(tensors.begin(), tensors.end(), [](const TensorRef& tensor) {
      return is_16_bit_float(tensor.type) && tensor.shape()[3] <= 64 && has_heads_in_words(tensor);
    });
  };
  const auto& d = pass.gradients;
  require<Unsupported>(pass.scores.dropout() == 0, [] { return "it takes no dropout"; });
  require<Unsupported>(
      suit({pass.q, pass.k, pass.v, pass.o}) && (!d || suit({d->d_o, d->dq, d->dk, d->dv})),
      [] { return "it takes 16-bit heads of up to 64, in aligned multiples of 8"; });
  require<Unsupported>(pass.k.shape()[2] <= 512, [] { return "it takes up to 512 keys"; });
  attend_on_tensor_cores(route, pass);
}

inline void write_float_attention(Route& route, const AttentionPass& given) {
  const std::int64_t head = given.q.shape()[3], value = given.v.shape()[3];
  require<Unsupported>(head % 4 == 0 && value % 4 == 0 && std::max(head, value) <= 128,
                       [] { return "it takes heads of up to 128, in multiples of 4"; });
  const auto place = [](const TensorRef& tensor) {
    return Placement{has_heads_in_words(tensor) ? tensor.layout : Layout(tensor.shape()),
                     default_alignment};
  };
  AttentionPass pass = given;
  for (TensorRef* source : {&pass.q, &pass.k, &pass.v})
    *source = route.gathered(*source, place(*source));
  if (!pass.gradients) {
    return route.write_through(given.o, place(given.o), [&](const TensorRef& o) {
      pass.o = o;
      attend_on_tensor_cores(route, pass);
    });
  }
  auto& [d_o, dq, dk, dv] = *pass.gradients;
  for (TensorRef* source : {&pass.o, &d_o}) *source = route.gathered(*source, place(*source));
  for (TensorRef* result : {&dq, &dk, &dv}) *result = route.stand_in(*result, place(*result));
  attend_on_tensor_cores(route, pass);
  using Gradients = AttentionPass::Gradients;
  for (const auto member : {&Gradients::dq, &Gradients::dk, &Gradients::dv}) {
    const TensorRef& result = *given.gradients.*member;
    if (!place(result).holds(result)) route.copy("unpack", *pass.gradients.*member, result);
  }
}

inline void write_direct_attention(Route& route, const AttentionPass& pass) {
  const auto add = [&](const char* name, AttentionResult result) {
    route.add(kernel_step(name, direct_attention_kernel(pass, result)));
  };
  if (!pass.gradients) return add("forward", AttentionResult::output);
  add("dQ", AttentionResult::query_gradient);
  add("dK and dV", AttentionResult::key_and_value_gradients);
}

using AttentionWriter = void (*)(Route&, const AttentionPass&);

/// Adds a route for each way to do the attention itself, which `write` puts its own steps around.
inline void add_attention_routes(CallDefinition& call, DataType type, const Scores& scores,
                                 bool pads_heads,
                                 const std::function<void(Route&, AttentionWriter)>& write) {
  const auto add = [&](const char* name, AttentionWriter attend, bool fused) {
    // cuDNN's dropout draws other numbers than the generic kernels', and backward must repeat them.
    const char* const family = scores.dropout() == 0 ? nullptr
                               : fused               ? "cuDNN's dropout"
                                                     : "generic dropout";
    call.routes().push_back({name, [=](Route& route) { write(route, attend); }, !fused, family});
  };
  add(pads_heads ? "flash attention, heads padded" : "flash attention", FusedAttention::write,
      true);
  add("short sequences", write_short_attention, true);
  call.mark_routes_as_rivals();
  const bool is_float = type == DataType::float32;
  if (is_float) {
    add("flash attention in float", write_float_attention, false);
    call.routes().back().last_resort = false;
  }
  // Few queries, or few keys backward, give the kernels in float too few blocks.
  add("matrix products", UnfusedAttention::write, false);
  call.routes().back().last_resort = !is_float;
  add("direct", write_direct_attention, false);
}

inline bool needs_head_padding(std::int64_t head_size, std::int64_t value_size) noexcept {
  return head_size % FusedAttention::head_multiple != 0 ||
         value_size % FusedAttention::head_multiple != 0;
}

/// An input with a row for each query or key. Where the lengths or a mask leave rows out,
/// as in a cache, those need never have been written.
inline Parameter rows_parameter(const SequenceSpec& spec, Rows rows, const char* name,
                                const Layout& layout, const char* setter) {
  Parameter parameter{name, Access::read, spec.type(), layout, spec.alignment(), setter};
  parameter.read_in_part = (rows == Rows::keys || spec.scores().has_query_lengths()) &&
                           (rows == Rows::queries || spec.scores().has_unseen_keys());
  return parameter;
}

/// What attention's forward pass keeps for backward, laid out in an arena.
struct AttentionMemory {
  AttentionMemory(Arena& arena, const SequenceSpec& spec)
      : random(arena.take(DataType::int64, {2})),
        statistics(arena.take(accumulator_of(spec.type()), spec.scores().shape().with(3, 1))) {
    if (spec.scores().has_offsets())
      swamped = arena.take(statistics.type, statistics.shape().with(3, 2));
  }

  TensorRef random;
  TensorRef statistics;
  std::optional<TensorRef> swamped;
};

inline void bind_scores(ScoreArguments& arguments, const GivenOperands& given) {
  if (const GivenOperands::One* const bias = given.named("bias")) arguments.bias = bias->layout;
  if (const GivenOperands::One* const mask = given.named("mask")) {
    arguments.mask = mask->layout;
    arguments.mask_type = mask->type;
  }
  arguments.query_lengths = arguments.query_lengths || given.named("query_lengths") != nullptr;
  arguments.key_lengths = arguments.key_lengths || given.named("key_lengths") != nullptr;
}

inline reference::ScoreOperands score_operands(const HostOperands& given) {
  return {given.named("bias"), given.named("mask"), given.named<std::int32_t>("query_lengths"),
          given.named<std::int32_t>("key_lengths")};
}

/// Declares the operands that are named at the call, which come last.
inline void declare_named_operands(CallDefinition& call, const Scores& scores, ScoreTensors& pass) {
  const Layout lengths{scores.shape()[0]};
  if (scores.bias()) pass.bias = call.input("bias", *scores.bias(), "bias");
  if (scores.mask())
    pass.mask = call.operand({"mask", Access::read, scores.mask_type(), *scores.mask(), 1, "mask"});
  if (scores.has_query_lengths())
    pass.query_lengths = call.operand({"query_lengths", Access::read, DataType::int32, lengths, 1});
  if (scores.has_key_lengths())
    pass.key_lengths = call.operand({"key_lengths", Access::read, DataType::int32, lengths, 1});
}

}  // namespace safednn::detail
