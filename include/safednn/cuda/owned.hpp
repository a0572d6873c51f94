#pragma once

#include <memory>
#include <type_traits>

#include "safednn/core/config.hpp"

namespace safednn::detail {

/// From then on, owners leave their handles to the system.
bool is_exiting() noexcept;

/// Destroys a C handle and ignores the status: nothing can be done about it.
template <auto destroy>
struct Destroyer {
  template <class Handle>
  void operator()(Handle handle) const noexcept {
    if (!is_exiting()) static_cast<void>(destroy(handle));
  }
};

/// The only owner of a C handle.
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<destroy>>;

/// A C handle that lives while anything needs it. A lent one has a deleter that does nothing.
template <class Handle>
using Shared = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// `destroy` is called as a `Destroyer`'s is.
template <class Handle, class Destroy>
Shared<Handle> shared(Handle handle, Destroy destroy) {
  return Shared<Handle>(handle, [destroy](Handle finished) {
    if (!is_exiting()) destroy(finished);
  });
}

template <class Handle>
Shared<Handle> lent(Handle handle) {
  return Shared<Handle>(handle, [](Handle) {});
}

}  // namespace safednn::detail

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/cuda/owned-inl.hpp"
#endif
