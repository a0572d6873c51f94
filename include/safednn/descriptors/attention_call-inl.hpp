#pragma once

#include "safednn/descriptors/attention_call.hpp"
#include "safednn/detail/cudnn/checked_attention.hpp"

namespace safednn::detail {

inline CheckedAttention checked(const AttentionCall& call, CheckedCall::Factors factors) {
  return {CheckedCall(call.handle, call.attention.spec().type(), call.extras, factors),
          call.attention,
          call.weights,
          {&call.query, &call.key, &call.value, &call.output},
          call.reserve};
}

SAFEDNN_INLINE void run_attention_forward(const AttentionCall& call) {
  checked(call, CheckedCall::Factors::none).forward();
}

SAFEDNN_INLINE void run_attention_backward_data(const AttentionCall& call,
                                                const DescribedSequences& d_query,
                                                const DescribedSequences& d_key,
                                                const DescribedSequences& d_value) {
  checked(call, CheckedCall::Factors::none).backward_data({&d_query, &d_key, &d_value});
}

SAFEDNN_INLINE void run_attention_backward_weights(const AttentionCall& call,
                                                   const AnyView& gradients,
                                                   FunctionRef<void()> require_set) {
  checked(call, CheckedCall::Factors::beta).backward_weights(gradients, require_set);
}

}  // namespace safednn::detail
