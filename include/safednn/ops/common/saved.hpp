#pragma once

#include <cstddef>
#include <memory>

#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/planning/operation.hpp"

namespace safednn {

/// What the backward pass of an `Op` needs from its forward pass. `forward` fills it, and
/// `backward` refuses one that is empty, another operation's, or from a forward call on other
/// tensors. Use one for each forward pass in flight. Move-only.
template <class Op>
class Saved {
 public:
  /// Allocates `operation.saved_bytes()`.
  explicit Saved(const Op& operation)
      : Saved(operation, detail::ViewAccess::allocate(operation.allocator(), DataType::uint8,
                                                      Layout{operation.saved_bytes()})) {}

  /// In the caller's bytes: at least `operation.saved_bytes()` of them, aligned to 16.
  Saved(const Op& operation, const AnyView& memory)
      : memory_(sized(memory, operation.saved_bytes())), owner_(operation.identity()) {}

  Saved(Saved&&) noexcept = default;
  Saved& operator=(Saved&&) noexcept = default;

 private:
  friend Op;

  static AnyView sized(const AnyView& memory, std::size_t bytes) {
    detail::require(
        memory.type() == DataType::uint8 && memory.layout().is_dense() &&
            detail::span_bytes(memory) >= bytes,
        [&] {
          return detail::message(
              "Saved: the memory is ", memory.type(), ' ', memory.layout(), ", but ", bytes,
              " bytes are needed. Give a view of std::byte with saved_bytes() of them.");
        });
    return memory.as({bytes});
  }

  [[nodiscard]] const AnyView& for_forward(const Op& operation) const {
    detail::require(owner_.lock() == operation.identity(), [&] {
      return detail::message(operation.name(),
                             ": this Saved was made for another operation, or moved from. Make one "
                             "with sd::Saved(operation).");
    });
    return memory_;
  }

  [[nodiscard]] const AnyView& for_backward(const Op& operation) const {
    const AnyView& memory = for_forward(operation);
    detail::require(filled_, [&] {
      return detail::message(
          operation.name(),
          ".backward: no forward pass has filled this Saved. Pass it to forward() first.");
    });
    return memory;
  }

  AnyView memory_;
  std::weak_ptr<const void> owner_;
  bool filled_ = false;
};

namespace detail {

/// Declares a call's `Saved` of `bytes`, and returns what lays tensors out in it.
inline Arena declare_saved(CallDefinition& call, Access access, std::size_t bytes) {
  constexpr auto alignment = static_cast<std::size_t>(default_alignment);
  return Arena(call.operand({saved_name, access, DataType::uint8, {bytes}, alignment}).buffer,
               alignment);
}

inline TensorRef declare_generator(CallDefinition& call) {
  return call.operand({"the generator", Access::accumulate, DataType::int64, {2}, 16});
}

}  // namespace detail
}  // namespace safednn
