#pragma once

#include <cstddef>
#include <cstdint>

#include "safednn/descriptors/dropout_descriptor.hpp"
#include "safednn/detail/cuda/work.hpp"
#include "safednn/ops/dropout/spec.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn {

SAFEDNN_INLINE DropoutDescriptor::DropoutDescriptor(const Handle& handle,
                                                    const Allocator& allocator, double probability,
                                                    std::uint64_t seed)
    : probability_(detail::valid_probability("probability", probability, {seed})),
      state_(allocator, state_bytes(handle)) {
  detail::require_same_device("the allocator", allocator.device(), handle);
  detail::require(static_cast<float>(probability) < 1, [&] {
    return detail::message("cuDNN takes the probability as a float, and would round this one to ",
                           "1. Give one of at most 0.9999999, or use build().");
  });
  const auto scope = handle.stream().scope();
  const AnyView state = state_;
  const detail::Work work(handle.current_stream());
  work.before(state, detail::Use::write);
  safednn::check(
      cudnnSetDropoutDescriptor(get(), handle.get(), static_cast<float>(probability),
                                detail::ViewAccess::address(state), state_.size_bytes(), seed),
      "cudnnSetDropoutDescriptor");
  work.after(state, detail::Use::write);
}

SAFEDNN_INLINE std::size_t DropoutDescriptor::state_bytes(const Handle& handle) {
  std::size_t bytes = 0;
  safednn::check(cudnnDropoutGetStatesSize(handle.get(), &bytes), "cudnnDropoutGetStatesSize");
  return bytes;
}

}  // namespace safednn

SAFEDNN_END_DEPRECATED_CALLS
