#pragma once

#include "safednn/core/layout.hpp"
#include "safednn/descriptors/common.hpp"
#include "safednn/descriptors/tensor_descriptor.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS
namespace safednn {

/// A move-only descriptor of a filter (K, C / groups, spatial...). Throws `InvalidArgument` for
/// another rank, and `Unsupported` unless it is packed or channels last.
template <class T>
class FilterDescriptor
    : public detail::Descriptor<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor,
                                cudnnDestroyFilterDescriptor> {
 public:
  static constexpr DataType element_type = data_type_of<T>;

  /// A filter of one channel or one tap is packed and channels last at once. cuDNN still wants to
  /// be told the input's format, which `ConvolutionDescriptor::filter()` does by itself.
  explicit FilterDescriptor(const Layout& layout, bool prefer_channels_last = false)
      : layout_(layout) {
    detail::require(layout.rank() >= 3 && layout.rank() <= 5, [&] {
      return detail::message("FilterDescriptor: ", layout.shape(), " has rank ", layout.rank(),
                             ". Give (K,C/groups), then 1 to 3 spatial extents.");
    });
    const Layout told = detail::describable("FilterDescriptor", layout);
    detail::require<Unsupported>(layout.is_packed() || layout.is_channels_last(), [&] {
      return detail::message("FilterDescriptor: cuDNN takes a packed or a channels-last filter, ",
                             "but this is ", layout, ". Repack it, or use convolution's build().");
    });
    const bool last = layout.is_channels_last() && (prefer_channels_last || !layout.is_packed());
    safednn::check(cudnnSetFilterNdDescriptor(get(), detail::to_cudnn(type()),
                                              last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
                                              static_cast<int>(told.rank()),
                                              detail::to_ints(told.shape().extents()).data()),
                   "cudnnSetFilterNdDescriptor");
  }

  [[nodiscard]] static constexpr DataType type() noexcept { return element_type; }
  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  [[nodiscard]] const Shape& shape() const noexcept { return layout_.shape(); }

 private:
  Layout layout_;
};

}  // namespace safednn
SAFEDNN_END_DEPRECATED_CALLS
