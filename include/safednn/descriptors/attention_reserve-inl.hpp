#pragma once

#include <cstddef>
#include <memory>

#include "safednn/descriptors/attention_reserve.hpp"
#include "safednn/detail/cudnn/reserve_state.hpp"

namespace safednn::detail {

SAFEDNN_INLINE Reserve::Reserve(const Allocator& allocator, const AttentionSetup& attention) {
  static_cast<void>(attention.get());  // Throws if it was moved from.
  require(attention.spec().trains(), [] {
    return "AttentionReserve: the descriptor is for inference. Call .training() before "
           "descriptor().";
  });
  state_ = std::make_shared<ReserveState>(
      ReserveState{ViewAccess::allocate(allocator, DataType::uint8, {attention.reserve_bytes()}),
                   ReserveState::problem_of(attention)});
}

SAFEDNN_INLINE void* Reserve::mutable_data() {
  state().stage = ReserveState::Stage::empty;
  return state().memory.mutable_data();
}

SAFEDNN_INLINE std::size_t Reserve::size_bytes() const { return span_bytes(state().memory); }

}  // namespace safednn::detail
