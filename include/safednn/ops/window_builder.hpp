#pragma once

#include <optional>

#include "safednn/ops/builder.hpp"
#include "safednn/specs/window.hpp"

namespace safednn::detail {

/// The setters of operations that slide a window over an input (N, C, spatial...).
template <class Derived, class Built>
class WindowBuilder : public Builder<Derived, Built> {
  using Arguments = typename Built::Arguments;

 public:
  using Builder<Derived, Built>::Builder;

  [[nodiscard]] Derived input(const Layout& layout) const {
    return this->with(&Arguments::input, layout);
  }
  template <class T>
  [[nodiscard]] Derived input(const TensorDescriptor<T>& descriptor) const {
    return input(this->layout_of(descriptor));
  }
  [[nodiscard]] Derived input(const AnyTensorDescriptor& descriptor) const {
    return input(this->layout_of(descriptor));
  }

  /// Needed only to choose the output's strides: its shape follows from the rest.
  [[nodiscard]] Derived output(const Layout& layout) const {
    return this->with(&Arguments::output, layout);
  }
  template <class T>
  [[nodiscard]] Derived output(const TensorDescriptor<T>& descriptor) const {
    return output(this->layout_of(descriptor));
  }

  /// Plans the gradients too.
  [[nodiscard]] Derived training(bool on = true) const {
    return this->with(&Arguments::training, on);
  }

  /// Needed only if it is not laid out as the input is.
  [[nodiscard]] Derived input_gradient(const Layout& layout) const {
    return this->with(&Arguments::input_gradient, layout);
  }

  /// Needed only if it is not laid out as the output is. It may be a broadcast.
  [[nodiscard]] Derived output_gradient(const Layout& layout) const {
    return this->with(&Arguments::output_gradient, layout);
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
