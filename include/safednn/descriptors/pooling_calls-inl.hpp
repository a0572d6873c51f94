#pragma once

#include "safednn/descriptors/pooling_calls.hpp"
#include "safednn/detail/cudnn/checked_call.hpp"
#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/detail/kernels/ptx_pooling.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn {

SAFEDNN_INLINE void pooling_forward(const Handle& handle, const PoolingDescriptor& pooling,
                                    const Described& x, const Described& y,
                                    const Extras<void>& extras) {
  using detail::CheckedCall, detail::CheckedOperand;
  detail::with_error_prefix("pooling_forward", [&] {
    const PoolingSpec& spec = pooling.spec();
    const CheckedCall call(handle, spec.type(), extras, CheckedCall::Factors::both);
    const auto enqueue = [&](const CheckedCall::Launch& on) {
      // A result that is blended cannot be mended afterwards.
      const bool by_cudnn =
          call.blend() == detail::Blend() &&
          detail::find_erratum(detail::Platform::of_device(handle.device()),
                               detail::PoolingJob{spec.mode(), spec.window(),
                                                  /*may_overflow=*/false}) == nullptr;
      if (by_cudnn) {
        safednn::check(detail::enqueue_pooling(handle.get(), pooling, on.memory[0], on.memory[1]),
                       "cudnnPoolingForward");
        if (!detail::sums_may_overflow(spec.type())) return;
      }
      detail::PtxPooling(spec).enqueue(on.memory[0], on.memory[1], on.work.stream(), by_cudnn,
                                       call.blend());
    };
    call.run(0, enqueue, CheckedOperand{"x", spec.input(), x},
             CheckedOperand{"y", spec.output(), y});
  });
}

SAFEDNN_INLINE void pooling_backward(const Handle& handle, const PoolingDescriptor& pooling,
                                     const Described& x, const Described& y, const Described& dy,
                                     const Described& dx, const Extras<void>& extras) {
  using detail::CheckedCall, detail::CheckedOperand;
  detail::with_error_prefix("pooling_backward", [&] {
    const PoolingSpec& spec = pooling.spec();
    const CheckedCall call(handle, spec.type(), extras, CheckedCall::Factors::both);
    const auto enqueue = [&](const CheckedCall::Launch& on) {
      auto* const in = pooling.input().get();
      auto* const out = pooling.output().get();
      safednn::check(cudnnPoolingBackward(handle.get(), pooling.get(), call.alpha().get(), out,
                                          on.memory[1], out, on.memory[2], in, on.memory[0],
                                          call.beta().get(), in, on.memory[3]),
                     "cudnnPoolingBackward");
    };
    call.run(0, enqueue, CheckedOperand{"x", spec.input(), x},
             CheckedOperand{"y", spec.output(), y}, CheckedOperand{"dy", spec.output(), dy},
             CheckedOperand{"dx", spec.input(), dx});
  });
}

}  // namespace safednn

SAFEDNN_END_DEPRECATED_CALLS
