#pragma once

// Inputs that a forward call replaced with its result, for operations whose gradient needs them,
// and that have no `Saved` to tell by.

#include <cstdint>

#include "safednn/cuda/any_view.hpp"
#include "safednn/detail/cuda/storage.hpp"

namespace safednn::detail {

/// The bit of `Version::labels` for one function. Activations take the low half.
using Label = std::uint64_t;

/// After a forward call. One that leaves `input` alone makes it a rightful input again.
inline void note_forward(Label function, const AnyView& input, const AnyView& output) {
  const auto& storage = ViewAccess::storage(input);
  if (function == 0 || !storage || input.shape().empty()) return;
  storage->contents().set_labels(ViewAccess::place(input).hull(), function,
                                 ViewAccess::address(input) == ViewAccess::address(output));
}

[[nodiscard]] inline bool was_overwritten(Label function, const AnyView& input) {
  const auto& storage = ViewAccess::storage(input);
  return function != 0 && storage && !input.shape().empty() &&
         (storage->contents().labels(ViewAccess::place(input).hull()) & function) != 0;
}

}  // namespace safednn::detail
