#pragma once

#include <cstddef>
#include <memory>

#include "safednn/descriptors/attention_descriptor.hpp"

namespace safednn {
namespace detail {

struct ReserveState;

/// An `AttentionReserve` of any element type.
class Reserve {
 public:
  Reserve(const Allocator& allocator, const AttentionSetup& attention);
  Reserve(Reserve&&) noexcept = default;
  Reserve& operator=(Reserve&&) noexcept = default;
  ~Reserve() = default;

  /// The address, for raw cuDNN calls. The checked backward calls then refuse the reserve, until a
  /// checked forward call has filled it again.
  [[nodiscard]] void* mutable_data();
  [[nodiscard]] std::size_t size_bytes() const;

 private:
  friend class CheckedAttention;

  [[nodiscard]] ReserveState& state() const { return *alive(state_, "AttentionReserve"); }

  std::shared_ptr<ReserveState> state_;
};

}  // namespace detail

/// cuDNN's reserve space: what an attention's forward call leaves for its two backward calls. It
/// knows how far that has got, and the calls refuse it out of turn. Use one for each forward pass
/// in flight. Move-only.
template <class T>
class AttentionReserve : public detail::Reserve {
 public:
  /// Throws `InvalidArgument` unless the descriptor's builder had `training()`.
  AttentionReserve(const Allocator& allocator, const AttentionDescriptor<T>& attention)
      : Reserve(allocator, attention) {}
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/attention_reserve-inl.hpp"
#endif
