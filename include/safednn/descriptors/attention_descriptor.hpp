#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "safednn/descriptors/attention_setup.hpp"
#include "safednn/descriptors/handle.hpp"

namespace safednn {
namespace detail {

inline std::size_t room_for(DataType type, const Layout& layout) {
  return round_up(span_bytes(type, layout), allocation_alignment);
}

/// cuDNN's workspace, then room for copies of the key and the value.
std::size_t checked_workspace_bytes(const AttentionSetup& setup);

AttentionSetup set_up_attention(const Handle& handle, const Allocator& allocator, DataType type,
                                const MultiHeadAttentionSpec& spec, const Policy& policy,
                                std::optional<std::uint64_t> seed);

}  // namespace detail

/// A move-only attention descriptor, which owns and attaches the dropout descriptors that its spec
/// calls for. Made by `multi_head_attention<T>()...descriptor(gpu)`. Throws `Unsupported` for what
/// cuDNN's multi-head API cannot express.
template <class T>
class AttentionDescriptor : public detail::AttentionSetup {
 public:
  /// A `seed` replaces the spec's.
  AttentionDescriptor(const Handle& handle, const Allocator& allocator,
                      const MultiHeadAttentionSpec& spec, const Policy& policy = {},
                      std::optional<std::uint64_t> seed = std::nullopt)
      : AttentionSetup(
            detail::set_up_attention(handle, allocator, data_type_of<T>, spec, policy, seed)) {}

  /// What `multi_head_attention_forward` needs, which is enough for a raw call too.
  [[nodiscard]] std::size_t workspace_bytes() const {
    return detail::checked_workspace_bytes(*this);
  }

 private:
  using AttentionSetup::enqueue;  // Unchecked: call multi_head_attention_forward.
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/attention_descriptor-inl.hpp"
#endif
