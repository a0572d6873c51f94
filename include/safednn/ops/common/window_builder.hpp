#pragma once

#include <optional>

#include "safednn/ops/common/result_builder.hpp"
#include "safednn/specs/window.hpp"

namespace safednn::detail {

/// The setters of operations that slide a window over an input (N, C, spatial...).
template <class Derived, class Built>
class WindowBuilder : public UnaryBuilder<Derived, Built> {
  using Arguments = typename Built::Arguments;

 public:
  using UnaryBuilder<Derived, Built>::UnaryBuilder;
  using UnaryBuilder<Derived, Built>::input;
  using UnaryBuilder<Derived, Built>::output;

  template <class T>
  [[nodiscard]] Derived input(const TensorDescriptor<T>& descriptor) const {
    return input(this->layout_of(descriptor));
  }
  [[nodiscard]] Derived input(const AnyTensorDescriptor& descriptor) const {
    return input(this->layout_of(descriptor));
  }
  template <class T>
  [[nodiscard]] Derived output(const TensorDescriptor<T>& descriptor) const {
    return output(this->layout_of(descriptor));
  }

  [[nodiscard]] Derived stride(const PerAxis& stride) const {
    return this->with(&Arguments::stride, stride);
  }
  [[nodiscard]] Derived dilation(const PerAxis& dilation) const {
    return this->with(&Arguments::dilation, dilation);
  }
  [[nodiscard]] Derived padding(const PerAxis& both) const { return padding(both, both); }
  [[nodiscard]] Derived padding(const PerAxis& before, const PerAxis& after) const {
    return this->with(&Arguments::padding, PaddingArgument{before, after, std::nullopt});
  }
  [[nodiscard]] Derived padding(Padding same) const {
    return this->with(&Arguments::padding, PaddingArgument{0, 0, same});
  }
};

}  // namespace safednn::detail
