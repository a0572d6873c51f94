#pragma once

#include <algorithm>
#include <cstddef>

#include "safednn/core/layout.hpp"
#include "safednn/core/overlap.hpp"
#include "safednn/descriptors/common.hpp"
#include "safednn/specs/rules.hpp"

namespace safednn {
namespace detail {

/// `layout` as the descriptor API takes it: of rank 4 at least, and within `int`.
inline Layout describable(const char* descriptor, Layout layout) {
  const Layout given = layout;
  require<Unsupported>(!layout.shape().empty() && layout.span() <= int_limit, [&] {
    return message(descriptor, ": a cuDNN descriptor holds 1 to ", int_limit, " elements, but ",
                   given, " spans ", given.span(), ". Use the operation's build() instead.");
  });
  require<Unsupported>(!overlaps_itself(layout), [&] {
    return message(descriptor, ": in ", given, " several elements share one address, which a ",
                   "cuDNN descriptor cannot express. Use the operation's build() instead.");
  });
  while (layout.rank() < 4) layout = layout.unsqueezed(layout.rank());
  return with_tidy_strides(layout, has_channels_innermost(layout).value_or(false));
}

}  // namespace detail

/// A move-only tensor descriptor whose element type is known at run time. Below rank 4, cuDNN is
/// told of trailing axes of extent 1. Throws `Unsupported` for a layout that is empty, overlaps
/// itself or spans 2^31 elements.
class AnyTensorDescriptor
    : public detail::Descriptor<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor,
                                cudnnDestroyTensorDescriptor> {
 public:
  AnyTensorDescriptor(DataType type, const Layout& layout) : type_(type), layout_(layout) {
    const Layout told = detail::describable("TensorDescriptor", layout);
    Integers strides = told.strides();
    for (std::size_t axis = 0; axis < told.rank(); ++axis) {  // Only an unused one can be past it.
      strides[axis] = std::min(strides[axis], detail::int_limit);
    }
    safednn::check(
        cudnnSetTensorNdDescriptor(get(), detail::to_cudnn(type), static_cast<int>(told.rank()),
                                   detail::to_ints(told.shape().extents()).data(),
                                   detail::to_ints(strides).data()),
        "cudnnSetTensorNdDescriptor");
  }

  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  [[nodiscard]] const Shape& shape() const noexcept { return layout_.shape(); }

 private:
  DataType type_;
  Layout layout_;
};

/// An `AnyTensorDescriptor` whose element type the compiler checks.
template <class T>
class TensorDescriptor : public AnyTensorDescriptor {
 public:
  static constexpr DataType element_type = data_type_of<T>;

  explicit TensorDescriptor(const Layout& layout) : AnyTensorDescriptor(data_type_of<T>, layout) {}
};

}  // namespace safednn
