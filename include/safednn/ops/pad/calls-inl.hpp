#pragma once

#include "safednn/ops/common/resampling_routes.hpp"
#include "safednn/ops/pad.hpp"
#include "safednn/reference/selection.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const PadSpec& spec, CallList& calls) {
  describe_selection(spec, calls);
}

SAFEDNN_INLINE HostResults on_host(const PadSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0]));
}

SAFEDNN_INLINE HostResults training_on_host(const PadSpec& spec, Call /*call*/,
                                            const HostOperands& given) {
  return only_result(reference::backward(spec, given[0]));
}

}  // namespace safednn::detail
