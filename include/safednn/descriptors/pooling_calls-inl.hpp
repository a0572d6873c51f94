#pragma once

#include <optional>
#include <utility>

#include "safednn/descriptors/pooling_calls.hpp"
#include "safednn/detail/cudnn/checked_call.hpp"
#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/detail/kernels/ptx_pooling.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn {

SAFEDNN_INLINE void pooling_forward(const Handle& handle, const PoolingDescriptor& pooling,
                                    const Described& x, const Described& y) {
  const PoolingSpec& spec = pooling.spec();
  const auto enqueue = [&](const auto& memory, void*) {
    const auto platform = detail::Platform::of_device(handle.device());
    const detail::PoolingJob job{spec.mode(), spec.window(), /*may_overflow=*/false};
    const bool by_cudnn = detail::find_erratum(platform, job) == nullptr;
    if (by_cudnn) {
      safednn::check(detail::enqueue_pooling(handle.get(), pooling, memory[0], memory[1]),
                     "cudnnPoolingForward");
      if (!detail::sums_may_overflow(spec.type())) return;
    }
    detail::PtxPooling(spec).enqueue(memory[0], memory[1], handle.current_stream(), by_cudnn);
  };
  detail::with_error_prefix("pooling_forward", [&] {
    detail::checked_call(handle, spec.type(), std::make_index_sequence<2>(),
                         {{{"x", spec.input(), x}, {"y", spec.output(), y}}}, std::nullopt, 0,
                         enqueue);
  });
}

SAFEDNN_INLINE void pooling_backward(const Handle& handle, const PoolingDescriptor& pooling,
                                     const Described& x, const Described& y, const Described& dy,
                                     const Described& dx) {
  const PoolingSpec& spec = pooling.spec();
  const auto enqueue = [&](const auto& memory, void*) {
    auto* const in = pooling.input().get();
    auto* const out = pooling.output().get();
    safednn::check(
        cudnnPoolingBackward(handle.get(), pooling.get(), detail::scaling(true, spec.type()), out,
                             memory[1], out, memory[2], in, memory[0],
                             detail::scaling(false, spec.type()), in, memory[3]),
        "cudnnPoolingBackward");
  };
  detail::with_error_prefix("pooling_backward", [&] {
    detail::checked_call(handle, spec.type(), std::make_index_sequence<4>(),
                         {{{"x", spec.input(), x},
                           {"y", spec.output(), y},
                           {"dy", spec.output(), dy},
                           {"dx", spec.input(), dx}}},
                         std::nullopt, 0, enqueue);
  });
}

}  // namespace safednn

SAFEDNN_END_DEPRECATED_CALLS
