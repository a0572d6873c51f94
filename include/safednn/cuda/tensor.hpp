#pragma once

#include "safednn/core/layout.hpp"
#include "safednn/core/overlap.hpp"
#include "safednn/cuda/allocator.hpp"
#include "safednn/cuda/view.hpp"

namespace safednn {

/// A move-only tensor in device memory, freed in stream order. Converts to its views.
template <class T>
class Tensor : public detail::Owner<T> {
 public:
  /// Unwritten: nothing reads it until something has written it. Throws `OutOfMemory`, or
  /// `InvalidArgument` if the strides overlap.
  Tensor(const Allocator& allocator, const Layout& layout)
      : detail::Owner<T>(allocator, (detail::require_writable("a tensor", layout), layout)) {}

  [[nodiscard]] const Layout& layout() const { return this->any().layout(); }
  [[nodiscard]] const Shape& shape() const { return layout().shape(); }
};

}  // namespace safednn
