#pragma once

#include <initializer_list>

#include "safednn/planning/operation.hpp"

namespace safednn {

/// What the backward pass of an `Op` needs from its forward pass. `forward` fills it, and
/// `backward` refuses one that is empty, another operation's, or from a forward call on other
/// tensors. Use one for each forward pass in flight. Move-only.
template <class Op>
class Saved : public detail::SavedMemory {
 public:
  /// Allocates `operation.saved_bytes()`.
  explicit Saved(const Op& operation)
      : Saved(operation,
              operation.allocate(DataType::uint8, Layout{operation.saved_bytes()}).view) {}

  /// In the caller's `memory`: at least `operation.saved_bytes()` bytes, aligned to 16; or a packed
  /// tensor of exactly the statistics, for an attention or an RMS norm.
  Saved(const Op& operation, const AnyView& memory)
      : Saved(detail::SavedState::empty, operation, {memory}) {}

  /// In the caller's packed tensors, for any other norm.
  Saved(const Op& operation, const AnyView& means, const AnyView& inverse_deviations)
      : Saved(detail::SavedState::empty, operation, {means, inverse_deviations}) {}

  // clang-format off
  template <class U, class... More>
  Saved(const Op&, U*, More...) = delete;  // A pointer has no size: pass sd::view(pointer, {count}).
  // clang-format on

 private:
  template <class Adopter, class... Memory>
  friend Saved<Adopter> adopt_saved(const Adopter& operation, Memory&&... memory);

  Saved(detail::SavedState state, const Op& operation, std::initializer_list<AnyView> memory)
      : SavedMemory(operation.saved_parts_in(memory), operation.state_, state) {}
};

/// A `Saved` for a backward call, in `memory` that some forward call of the same problem has
/// filled. It takes what the constructors take, and no object need be kept between the two calls.
template <class Op, class... Memory>
[[nodiscard]] Saved<Op> adopt_saved(const Op& operation, Memory&&... memory) {
  static_assert(sizeof...(Memory) == 1 || sizeof...(Memory) == 2,
                "safednn: give adopt_saved() the memory that the forward call's Saved had.");
  return {detail::SavedState::adopted, operation, {AnyView(memory)...}};
}

}  // namespace safednn
