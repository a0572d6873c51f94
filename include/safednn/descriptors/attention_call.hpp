#pragma once

// cuDNN's multi-head attention, with its descriptors checked against each other.

#include "safednn/core/function_ref.hpp"
#include "safednn/descriptors/attention_descriptor.hpp"
#include "safednn/descriptors/attention_reserve.hpp"
#include "safednn/descriptors/described_sequences.hpp"
#include "safednn/descriptors/packed_attention_weights.hpp"
#include "safednn/descriptors/scaling.hpp"

namespace safednn {
namespace detail {

/// What all three calls are given.
struct AttentionCall {
  const Handle& handle;
  const AttentionSetup& attention;
  AnyView weights;
  const DescribedSequences &query, &key, &value;
  const DescribedSequences& output;  ///< Backward, its gradient.
  const Reserve* reserve;
  const NamedValues& extras;
};

void run_attention_forward(const AttentionCall& call);

void run_attention_backward_data(const AttentionCall& call, const DescribedSequences& d_query,
                                 const DescribedSequences& d_key,
                                 const DescribedSequences& d_value);

void run_attention_backward_weights(const AttentionCall& call, const AnyView& gradients,
                                    FunctionRef<void()> require_set);

}  // namespace detail

/// `cudnnMultiHeadAttnForward` for all queries, with the spec's window, residual and dropout. Past
/// a sequence's length the inputs may hold anything, and the output is zero. `extras` has an
/// `sd::workspace`, and may have an `sd::on_stream`.
/// Throws `InvalidArgument` for unset weights, for weights or descriptors that do not belong
/// together, and for memory that is short, unwritten, overlapping or on another device. Throws
/// `Unsupported` for lengths that cuDNN's windows cannot follow.
template <class T>
void multi_head_attention_forward(const Handle& handle, const AttentionDescriptor<T>& attention,
                                  const PackedAttentionWeights<T>& weights,
                                  const DescribedSequences& query, const DescribedSequences& key,
                                  const DescribedSequences& value, const DescribedSequences& output,
                                  const Extras<void>& extras = {}) {
  detail::with_error_prefix("multi_head_attention_forward", [&] {
    detail::run_attention_forward({handle, attention,
                                   detail::PackedAccess::weights_for(attention, weights), query,
                                   key, value, output, nullptr, extras});
  });
}

/// The same for training: it also fills `reserve`.
template <class T>
void multi_head_attention_forward(const Handle& handle, const AttentionDescriptor<T>& attention,
                                  const PackedAttentionWeights<T>& weights,
                                  const DescribedSequences& query, const DescribedSequences& key,
                                  const DescribedSequences& value, const DescribedSequences& output,
                                  AttentionReserve<T>& reserve, const Extras<void>& extras = {}) {
  detail::with_error_prefix("multi_head_attention_forward", [&] {
    detail::run_attention_forward({handle, attention,
                                   detail::PackedAccess::weights_for(attention, weights), query,
                                   key, value, output, &reserve, extras});
  });
}

/// `cudnnMultiHeadAttnBackwardData`, from the weights, the inputs and the reserve of a forward
/// call. Unlike that, it includes the residual's share in `d_query`. Gradients that are given the
/// same memory are summed, as self attention needs. Past a sequence's length `d_output` may hold
/// anything, and the gradients are zero.
template <class T>
void multi_head_attention_backward_data(
    const Handle& handle, const AttentionDescriptor<T>& attention,
    const PackedAttentionWeights<T>& weights, const DescribedSequences& query,
    const DescribedSequences& key, const DescribedSequences& value, AttentionReserve<T>& reserve,
    const DescribedSequences& d_output, const DescribedSequences& d_query,
    const DescribedSequences& d_key, const DescribedSequences& d_value,
    const Extras<void>& extras = {}) {
  detail::with_error_prefix("multi_head_attention_backward_data", [&] {
    detail::run_attention_backward_data(
        {handle, attention, detail::PackedAccess::weights_for(attention, weights), query, key,
         value, d_output, &reserve, extras},
        d_query, d_key, d_value);
  });
}

/// `cudnnMultiHeadAttnBackwardWeights`. It comes after the call above, and takes the same
/// `d_output`. It overwrites `gradients`, or with `sd::beta(1)` adds to them.
template <class T>
void multi_head_attention_backward_weights(
    const Handle& handle, const AttentionDescriptor<T>& attention,
    const PackedAttentionWeights<T>& weights, const DescribedSequences& query,
    const DescribedSequences& key, const DescribedSequences& value, AttentionReserve<T>& reserve,
    const DescribedSequences& d_output, PackedAttentionWeights<T>& gradients,
    const Extras<void>& extras = {}) {
  using detail::PackedAccess;
  detail::with_error_prefix("multi_head_attention_backward_weights", [&] {
    PackedAccess::require_suited("gradients", gradients, attention);
    PackedAccess::set_by(gradients, [&](const AnyView& buffer, const auto& require_set) {
      detail::run_attention_backward_weights(
          {handle, attention, PackedAccess::weights_for(attention, weights), query, key, value,
           d_output, &reserve, extras},
          buffer, require_set);
    });
  });
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/attention_call-inl.hpp"
#endif
