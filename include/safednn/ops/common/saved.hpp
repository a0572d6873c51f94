#pragma once

#include <cstddef>

#include "safednn/planning/operation.hpp"

namespace safednn {

namespace detail {

/// The first `bytes` of the caller's `memory`.
inline AnyView memory_to_save_in(const AnyView& memory, std::size_t bytes) {
  require(
      memory.type() == DataType::uint8 && memory.layout().is_dense() && span_bytes(memory) >= bytes,
      [&] {
        return message("Saved: the memory is ", memory.type(), ' ', memory.layout(), ", but ",
                       bytes,
                       " bytes are needed. Give a view of std::byte with saved_bytes() of them.");
      });
  return memory.as({bytes});
}

}  // namespace detail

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

  /// In the caller's bytes: at least `operation.saved_bytes()` of them, aligned to 16.
  Saved(const Op& operation, const AnyView& memory)
      : SavedMemory(detail::memory_to_save_in(memory, operation.saved_bytes()),
                    detail::alive(operation.state_, "operation")) {}
};

}  // namespace safednn
