#pragma once

// The ways to compute one pass of an attention.

#include <algorithm>
#include <cstdint>
#include <functional>

#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/attention/direct_kernel.hpp"
#include "safednn/ops/attention/fused_route.hpp"
#include "safednn/ops/attention/gradient_kernels.hpp"
#include "safednn/ops/attention/parameter_gradients.hpp"
#include "safednn/ops/attention/short_kernel.hpp"
#include "safednn/ops/attention/sm90_kernels.hpp"
#include "safednn/ops/attention/split_keys.hpp"
#include "safednn/ops/attention/unfused_route.hpp"

namespace safednn::detail {

/// Has `attend` work on heads that lie in whole words.
inline void on_tensor_cores(Route& route, const AttentionPass& pass, std::int64_t largest_head,
                            AttentionWriter attend, const StagedHeads::Needs& needs = {}) {
  require<Unsupported>(std::max(pass.q.shape()[3], pass.v.shape()[3]) <= largest_head,
                       [&] { return message("it takes heads of up to ", largest_head); });
  route.set_handicap({slowdown_of_products(pass.q.type, route.platform().architecture)});
  const StagedHeads staged(route, pass, needs);
  with_bias_gradient(route, staged.pass, attend);
  staged.unpack();
}

inline void attend_in_small_tiles(Route& route, const AttentionPass& pass) {
  if (!pass.gradients) return route.add(kernel_step("forward", short_attention_kernel(pass)));
  const TensorRef facts = route.scratch(DataType::float32, pass.statistics->shape().with(3, 4));
  route.add(kernel_step("dQ", attention_gradient_kernel(pass, Rows::queries, facts)));
  route.add(kernel_step("dK and dV", attention_gradient_kernel(pass, Rows::keys, facts)));
}

inline std::int64_t largest_small_head(const AttentionPass& pass) {
  return is_16_bit_float(pass.q.type) && !pass.gradients ? 256 : 128;
}

inline void write_small_tiles(Route& route, const AttentionPass& pass) {
  on_tensor_cores(route, pass, largest_small_head(pass), attend_in_small_tiles);
}

inline void write_large_tiles(Route& route, const AttentionPass& pass) {
  require<Unsupported>(route.platform().architecture == 90, [] { return "needs a Hopper GPU"; });
  const bool has_fine_mask = pass.scores.has_fine_mask();
  require<Unsupported>(!has_fine_mask || !pass.pages,
                       [] { return "with pages, it takes only a mask of whole keys"; });
  on_tensor_cores(route, pass, 256, attend_in_large_tiles, {false, /*clean_keys=*/has_fine_mask});
}

inline void write_split_keys(Route& route, const AttentionPass& pass) {
  require<Unsupported>(!pass.gradients, [] { return "it has no backward pass"; });
  const TypicalSequence typical(pass.scores);
  require<Unsupported>(typical.queries <= std::max(16.0, typical.keys / 16), [] {
    return "it takes up to 16 queries for each sequence, or one for every 16 keys";
  });
  on_tensor_cores(route, pass, 256, SplitKeys::write);
}

inline void write_matrix_products(Route& route, const AttentionPass& pass) {
  with_bias_gradient(route, pass, UnfusedAttention::write);
}

inline void write_direct_attention(Route& route, const AttentionPass& pass) {
  const auto add = [&](const char* name, AttentionResult result) {
    route.add(kernel_step(name, direct_attention_kernel(pass, result)));
  };
  if (!pass.gradients) return add("forward", AttentionResult::output);
  add("dQ", AttentionResult::query_gradient);
  add("dK and dV", AttentionResult::key_and_value_gradients);
  if (pass.bias_gradient) add("the bias's gradient", AttentionResult::bias_gradient);
}

/// The forward pass that would have come before the backward `pass`.
inline void write_forward_before(Route& route, const AttentionPass& pass) {
  AttentionPass forward = pass;
  forward.gradients.reset();
  forward.bias_gradient.reset();
  const bool has_tiles =
      pass.q.type != DataType::float64 &&
      std::max(pass.q.shape()[3], pass.v.shape()[3]) <= largest_small_head(forward);
  (has_tiles ? write_small_tiles : write_direct_attention)(route, forward);
}

/// Adds a route for each way to do the attention itself, which `write` puts its own steps around.
inline void add_attention_routes(CallDefinition& call, DataType type, const Scores& scores,
                                 std::int64_t head_size, std::int64_t value_size,
                                 const std::function<void(Route&, AttentionWriter)>& write) {
  const auto add = [&](const char* name, AttentionWriter attend, bool last_resort = false) {
    // cuDNN's dropout draws other numbers than the generic kernels', and backward must repeat them.
    const char* const family = scores.dropout() == 0             ? nullptr
                               : attend == FusedAttention::write ? "cuDNN's dropout"
                                                                 : "generic dropout";
    call.routes().push_back(
        {name, [=](Route& route) { write(route, attend); }, last_resort, family});
  };
  if (call.variant().call == Call::backward)
    call.primer = {"primer", [=](Route& route) { write(route, write_forward_before); }};
  call.mark_routes_as_rivals();
  const bool pads = head_size % FusedAttention::head_multiple != 0 ||
                    value_size % FusedAttention::head_multiple != 0;
  add(pads ? "flash attention, heads padded" : "flash attention", FusedAttention::write);
  const bool is_float = type == DataType::float32;
  if (is_16_bit_float(type)) {
    const bool is_short = scores.shape()[3] <= 512 && std::max(head_size, value_size) <= 64;
    add(is_short ? "short sequences" : "small tiles", write_small_tiles);
    add("large tiles", write_large_tiles);
  }
  if (is_float) add("flash attention in float", write_small_tiles);
  if (type != DataType::float64) add("split keys", write_split_keys);
  // Few keys backward give the kernels in float too few blocks.
  add("matrix products", write_matrix_products, /*last_resort=*/!is_float);
  // The others would pad a copy of the whole pool, however little of it is in use.
  add("direct", write_direct_attention, /*last_resort=*/!(pads && scores.pages()));
}

}  // namespace safednn::detail
