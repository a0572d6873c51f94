#pragma once

// Operands that are named at the call: `conv.forward(x, w, y, {sd::workspace(bytes)})`.

#include <cstddef>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "safednn/cuda/any_view.hpp"
#include "safednn/cuda/view.hpp"

namespace safednn {

/// A named operand of an operation on `T`. `Extra<void>` suits any, and is checked at the call.
template <class T>
class Extra {
 public:
  Extra(const char* name, AnyView view) noexcept : name_(name), view_(std::move(view)) {}

  template <class U = T, std::enable_if_t<!std::is_void_v<U>, int> = 0>
  Extra(const Extra<void>& extra) noexcept : Extra(extra.name(), extra.view()) {}

  [[nodiscard]] const char* name() const noexcept { return name_; }
  [[nodiscard]] const AnyView& view() const noexcept { return view_; }

 private:
  const char* name_;
  AnyView view_;
};

template <class T>
using Extras = std::initializer_list<Extra<T>>;

/// The caller's scratch memory for one call, used instead of the context's. It needs
/// `workspace_bytes()` bytes, aligned to 256.
[[nodiscard]] inline Extra<void> workspace(AnyView memory) {
  return {"workspace", std::move(memory)};
}

[[nodiscard]] inline Extra<void> workspace(void* memory, Integer bytes) {
  return workspace(AnyView(memory, DataType::uint8, {bytes}));
}

}  // namespace safednn
