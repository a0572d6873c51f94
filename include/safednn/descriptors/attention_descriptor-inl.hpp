#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "safednn/descriptors/attention_descriptor.hpp"
#include "safednn/detail/cuda/device_queries.hpp"

namespace safednn::detail {

inline void require_sequence_layouts(const MultiHeadAttentionSpec& spec) {
  const auto all_are = [&](bool time_major) {
    const auto is = [&](const Layout& layout) {
      return layout == sequence_layout(layout.shape(), time_major);
    };
    return is(spec.query()) && is(spec.key()) && is(spec.value()) && is(spec.output());
  };
  require<Unsupported>(all_are(false) || all_are(true), [&] {
    return message("cuDNN's sequences are all packed or all time major, but query is ",
                   spec.query(), ", key ", spec.key(), ", value ", spec.value(), " and output ",
                   spec.output(), ". Lay them out alike, or use build() instead of descriptor().");
  });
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

SAFEDNN_INLINE std::size_t checked_workspace_bytes(const AttentionSetup& setup) {
  const MultiHeadAttentionSpec& spec = setup.spec();
  return round_up(setup.workspace_bytes(), allocation_alignment) +
         room_for(spec.type(), spec.key()) + room_for(spec.type(), spec.value());
}

SAFEDNN_INLINE AttentionSetup set_up_attention(const Handle& handle, const Allocator& allocator,
                                               DataType type, const MultiHeadAttentionSpec& spec,
                                               const Policy& policy,
                                               std::optional<std::uint64_t> seed) {
  require_same_type("the spec", spec.type(), "the descriptor", type);
  require_cudnn_multi_head(spec);
  require_sequence_layouts(spec);
  const DeviceScope scope(handle.device());
  const Scores& scores = spec.scores();
  if (!seed) seed = scores.seed();
  AttentionSetup setup(
      handle.get(), spec, policy,
      {dropout_for(handle, allocator, scores.dropout(), seed, 0),
       dropout_for(handle, allocator, spec.output_dropout(), seed, 0x9e3779b97f4a7c15)});
  const std::size_t bytes = checked_workspace_bytes(setup);
  require<Unsupported>(bytes <= policy.max_workspace(), [&] {
    return message("cuDNN's multi-head API needs ", bytes, " bytes of workspace, but the limit is ",
                   policy.max_workspace(), ". Raise it, or use build() instead of descriptor().");
  });
  return setup;
}

}  // namespace safednn::detail
