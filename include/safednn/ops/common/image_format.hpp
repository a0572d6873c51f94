#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "safednn/descriptors/common.hpp"
#include "safednn/detail/planner/route.hpp"
#include "safednn/specs/rules.hpp"

namespace safednn::detail {

/// One of the two layouts that cuDNN's fast engines take.
class ImageFormat {
 public:
  explicit ImageFormat(bool channels_last) noexcept : channels_last_(channels_last) {}

  /// The format that takes less copying. In a tie, what tensor cores want if they are certain.
  [[nodiscard]] static ImageFormat nearest(std::initializer_list<TensorRef> tensors) {
    const ImageFormat usual(is_16_bit_float(tensors.begin()->type));
    return usual.other().copied(tensors) < usual.copied(tensors) ? usual.other() : usual;
  }

  [[nodiscard]] ImageFormat other() const noexcept { return ImageFormat(!channels_last_); }
  [[nodiscard]] bool is_channels_last() const noexcept { return channels_last_; }
  [[nodiscard]] Layout layout(const Shape& shape) const {
    return image_layout(shape, channels_last_);
  }
  [[nodiscard]] bool matches(const TensorRef& tensor) const {
    return tensor.layout == layout(tensor.shape());
  }

  /// How the fast engines need `tensor` to lie.
  [[nodiscard]] Placement of(const TensorRef& tensor) const {
    return {layout(tensor.shape()), default_alignment};
  }
  [[nodiscard]] bool holds(const TensorRef& tensor) const { return of(tensor).holds(tensor); }
  [[nodiscard]] bool holds_all(std::initializer_list<TensorRef> tensors) const {
    return std::all_of(tensors.begin(), tensors.end(), [&](const auto& one) { return holds(one); });
  }

  [[nodiscard]] std::string route_name(std::initializer_list<TensorRef> tensors) const {
    return message("cuDNN, ", holds_all(tensors) ? "" : "repacked ",
                   channels_last_ ? "channels last" : "channels first");
  }

  /// `tensor` as a cuDNN graph wants to be told of it: 2-D at least, with tidy strides.
  [[nodiscard]] TensorRef for_cudnn(const TensorRef& tensor) const {
    return tensor.as(with_tidy_strides(lifted(tensor.layout, 2), channels_last_));
  }

 private:
  [[nodiscard]] std::int64_t copied(std::initializer_list<TensorRef> tensors) const {
    std::int64_t elements = 0;
    for (const TensorRef& tensor : tensors)
      elements += matches(tensor) ? 0 : tensor.layout.element_count();
    return elements;
  }

  bool channels_last_;
};

}  // namespace safednn::detail
