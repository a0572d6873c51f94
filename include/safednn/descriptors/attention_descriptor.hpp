#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "safednn/descriptors/attention_setup.hpp"
#include "safednn/descriptors/handle.hpp"

namespace safednn {
namespace detail {

/// What the builder was given for a problem with a beam.
struct Beams {
  Layout query, key, value;
  std::optional<Layout> output;
};

/// If `arguments` have a beam, this checks it, and leaves them with each of its sequences as one of
/// the batch.
std::optional<Beams> take_beams(MultiHeadAttentionArguments& arguments);

/// Where the room for a copy of the query (0), the key, the value or the output's gradient starts
/// in a checked call's workspace; 4 and 5 are for the key's and the value's gradient, and 6 is the
/// end. cuDNN's own workspace comes first.
std::size_t room_offset(const AttentionSetup& setup, std::size_t which);

AttentionSetup set_up_attention(const Handle& handle, const Allocator& allocator, DataType type,
                                const MultiHeadAttentionSpec& spec, const Policy& policy,
                                std::optional<std::uint64_t> seed,
                                const std::optional<Beams>& beams);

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
                      std::optional<std::uint64_t> seed = std::nullopt,
                      const std::optional<detail::Beams>& beams = std::nullopt)
      : AttentionSetup(detail::set_up_attention(handle, allocator, data_type_of<T>, spec, policy,
                                                seed, beams)) {}

  /// What the checked calls need, which is enough for raw ones too.
  [[nodiscard]] std::size_t workspace_bytes() const { return detail::room_offset(*this, 6); }

 private:
  // Unchecked: call multi_head_attention_forward and its siblings.
  using AttentionSetup::backward_data;
  using AttentionSetup::backward_weights;
  using AttentionSetup::forward;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/attention_descriptor-inl.hpp"
#endif
