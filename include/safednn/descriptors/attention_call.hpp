#pragma once

// cuDNN's multi-head attention, with its descriptors checked against each other.

#include <optional>
#include <utility>

#include "safednn/cuda/extras.hpp"
#include "safednn/descriptors/attention_descriptor.hpp"
#include "safednn/descriptors/described.hpp"
#include "safednn/descriptors/dropout_descriptor.hpp"
#include "safednn/descriptors/packed_attention_weights.hpp"
#include "safednn/descriptors/seq_data_descriptor.hpp"

namespace safednn {

/// `{descriptor, memory}`, as `Described` is. It keeps what it needs of both alive.
class DescribedSequences : public Described {
 public:
  template <class T, class Memory>
  DescribedSequences(const SeqDataDescriptor<T>& descriptor, Memory&& memory)
      : Described(descriptor, std::forward<Memory>(memory)),
        descriptor_(static_cast<const detail::SeqData&>(descriptor)),
        device_lengths_(descriptor.device_lengths()) {}

  [[nodiscard]] const detail::SeqData& descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] const AnyView& device_lengths() const noexcept { return device_lengths_; }

 private:
  detail::SeqData descriptor_;
  AnyView device_lengths_;
};

namespace detail {

void checked_attention(const Handle& handle, const AttentionSetup& attention,
                       const AnyView& weights, const DescribedSequences& query,
                       const DescribedSequences& key, const DescribedSequences& value,
                       const DescribedSequences& output,
                       const std::optional<Extra<void>>& workspace);

}  // namespace detail

/// `cudnnMultiHeadAttnForward` for all queries, with the spec's window, residual and dropout. Past
/// a sequence's length the inputs may hold anything, and the output is zero.
/// Throws `InvalidArgument` for unset weights, for weights or descriptors that do not belong
/// together, and for memory that is short, unwritten, overlapping or on another device. Throws
/// `Unsupported` for lengths that cuDNN's windows cannot follow.
template <class T>
void multi_head_attention_forward(const Handle& handle, const AttentionDescriptor<T>& attention,
                                  const PackedAttentionWeights<T>& weights,
                                  const DescribedSequences& query, const DescribedSequences& key,
                                  const DescribedSequences& value, const DescribedSequences& output,
                                  const std::optional<Extra<void>>& workspace = {}) {
  detail::with_error_prefix("multi_head_attention_forward", [&] {
    static_cast<void>(attention.get());  // Throws if it was moved from.
    detail::require(weights.suits(attention), [&] {
      return detail::message("the weights were packed for ", weights.spec(), "; but this is ",
                             attention.spec(), ". Make them from this descriptor.");
    });
    detail::checked_attention(handle, attention, weights.view(), query, key, value, output,
                              workspace);
  });
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/attention_call-inl.hpp"
#endif
