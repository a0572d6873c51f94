#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "safednn/descriptors/attention_descriptor.hpp"
#include "safednn/detail/cuda/device_queries.hpp"

namespace safednn::detail {

SAFEDNN_INLINE std::optional<Beams> take_beams(MultiHeadAttentionArguments& arguments) {
  const Layout query = given(arguments.query, "query"), key = arguments.key.value_or(query);
  const Beams beams{query, key, arguments.value.value_or(key), arguments.output};
  const std::array inputs{query.shape(), key.shape(), beams.value.shape()};
  const auto count_of_rank = [&](std::size_t rank) {
    return std::count_if(inputs.begin(), inputs.end(),
                         [&](const Shape& shape) { return shape.rank() == rank; });
  };
  if (count_of_rank(4) == 0 || count_of_rank(3) + count_of_rank(4) < 3) return std::nullopt;

  const auto& [q, k, v] = inputs;
  const auto shapes = [&] {
    return message("the query is ", inputs[0], ", the key ", inputs[1], " and the value ",
                   inputs[2]);
  };
  require(q[0] == k[0] && k[0] == v[0],
          [&] { return shapes() + ", as (B,beam,S,E). Give them one batch."; });
  require<Unsupported>(beam_of(k) == 1 && beam_of(v) == 1, [&] {
    return shapes() +
           ", but in cuDNN a beam shares one key and one value. Give .key(...) a beam "
           "of 1; or, for keys of their own, describe all as (B * beam,S,E).";
  });
  for (std::optional<Layout>* layout : {&arguments.query, &arguments.key, &arguments.value}) {
    if (!*layout) continue;
    const Shape shape = (*layout)->shape();
    *layout = Shape{q[0] * beam_of(q), shape[shape.rank() - 2], shape[shape.rank() - 1]};
  }
  arguments.output.reset();
  return beams;
}

/// Throws `Unsupported` unless all four are in one of cuDNN's orders.
inline SequenceLayouts sequence_layouts(const MultiHeadAttentionSpec& spec,
                                        const std::optional<Beams>& beams) {
  SequenceLayouts all = layouts_of(spec);
  if (beams) {
    const Shape& query = beams->query.shape();
    const Layout usual = beams->query.dense(query.with(query.rank() - 1, spec.output().shape()[2]));
    all = {beams->query, beams->key, beams->value, layout_or("output", beams->output, usual)};
  }
  SeqOrder order = batch_major;
  do {
    const auto follows = [&](const Layout& layout) {
      return layout == sequence_layout(layout.shape(), order);
    };
    if (std::all_of(all.begin(), all.end(), follows)) return all;
  } while (std::next_permutation(order.begin(), order.end()));
  throw Unsupported(message("cuDNN's sequences have no gaps and share one order, such as batch ",
                            "major or time major, but query is ", all[0], ", key ", all[1],
                            ", value ", all[2], " and output ", all[3],
                            ". Lay them out alike, or use build() instead of descriptor()."));
}

/// `salt` keeps the numbers of two dropouts with one seed apart.
inline std::optional<DropoutDescriptor> dropout_for(const Handle& handle,
                                                    const Allocator& allocator, double probability,
                                                    const std::optional<std::uint64_t>& seed,
                                                    std::uint64_t salt) {
  if (probability == 0) return std::nullopt;
  if (!seed) {
    throw Unsupported(
        "a cuDNN dropout descriptor has a state of its own, and cannot share a Generator. Call "
        ".seed(n), or use build() instead of descriptor().");
  }
  return DropoutDescriptor(handle, allocator, probability, *seed ^ salt);
}

SAFEDNN_INLINE std::size_t room_offset(const AttentionSetup& setup, std::size_t which) {
  constexpr std::array<std::size_t, 6> laid_out_as{0, 1, 2, 3, 1, 2};
  std::size_t offset = round_up(setup.workspace_bytes(), allocation_alignment);
  for (std::size_t i = 0; i < which; ++i) {
    if (!setup.spec().trains() && i != 1 && i != 2) continue;
    offset += round_up(span_bytes(setup.spec().type(), setup.layouts().at(laid_out_as.at(i))),
                       allocation_alignment);
  }
  return offset;
}

SAFEDNN_INLINE AttentionSetup set_up_attention(const Handle& handle, const Allocator& allocator,
                                               DataType type, const MultiHeadAttentionSpec& spec,
                                               const Policy& policy,
                                               std::optional<std::uint64_t> seed,
                                               const std::optional<Beams>& beams) {
  require_same_type("the spec", spec.type(), "the descriptor", type);
  require_cudnn_multi_head(spec);
  require<Unsupported>(
      spec.output_gradient() == spec.output() && spec.parameter_gradient_type() == type, [] {
        return "cuDNN's multi-head API lays each gradient out as its tensor, and in its type. "
               "Leave "
               "out output_gradient() and float_parameter_gradients(), or use build().";
      });
  const SequenceLayouts layouts = sequence_layouts(spec, beams);
  const DeviceScope scope(handle.device());
  const Scores& scores = spec.scores();
  if (!seed) seed = scores.seed();
  AttentionSetup setup(
      handle.get(), spec, layouts, policy, spec.trains(),
      {dropout_for(handle, allocator, scores.dropout(), seed, 0),
       dropout_for(handle, allocator, spec.output_dropout(), seed, 0x9e3779b97f4a7c15)});
  const std::size_t bytes = room_offset(setup, 6);
  require<Unsupported>(bytes <= policy.max_workspace(), [&] {
    return message("cuDNN's multi-head API needs ", bytes, " bytes of workspace, but the limit is ",
                   policy.max_workspace(), ". Raise it, or use build() instead of descriptor().");
  });
  return setup;
}

}  // namespace safednn::detail
