#pragma once

#include <utility>

#include "safednn/core/layout.hpp"
#include "safednn/core/overlap.hpp"
#include "safednn/cuda/allocator.hpp"
#include "safednn/cuda/view.hpp"

namespace safednn {

/// A move-only tensor in device memory, freed in stream order. Converts to its views.
template <class T>
class Tensor : public detail::Owner<T> {
 public:
  /// Unwritten: no element is read until something has written it. Throws `OutOfMemory`, or
  /// `InvalidArgument` if the strides overlap.
  Tensor(const Allocator& allocator, const Layout& layout)
      : Tensor(allocator, data_type_of<T>, layout) {}

  /// The same, for an `AnyTensor`.
  Tensor(const Allocator& allocator, DataType type, const Layout& layout)
      : detail::Owner<T>(allocator, type, (detail::require_writable("a tensor", layout), layout)) {}

  /// For the library.
  explicit Tensor(detail::Allocation allocation) noexcept
      : detail::Owner<T>(std::move(allocation)) {}

  [[nodiscard]] const Layout& layout() const { return this->any().layout(); }
  [[nodiscard]] const Shape& shape() const { return layout().shape(); }
};

/// A tensor whose element type is chosen at run time. Its views are `AnyView`s.
using AnyTensor = Tensor<void>;

}  // namespace safednn
