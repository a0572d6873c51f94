#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/cuda/tensor_ref.hpp"

namespace safednn::detail {

/// Pointwise work on a kernel's result, which that kernel can do before it stores it.
struct Sequel {
  std::string expression{};         ///< CUDA C++ over the result `x0`, and the inputs from `x1` on.
  std::vector<TensorRef> inputs{};  ///< Each broadcasts to the result.

  [[nodiscard]] bool empty() const noexcept { return expression.empty(); }

  /// Code for it, from that for the result and for each input.
  [[nodiscard]] std::string applied(const std::string& result,
                                    const std::vector<std::string>& values) const {
    if (empty()) return result;
    std::string parameters = "auto x0", arguments = result;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      parameters += message(", auto x", i + 1);
      arguments += ", " + values.at(i);
    }
    return message("[&](", parameters, ") { return ", expression, "; }(", arguments, ')');
  }

  /// For a kernel that sees the `result` under another shape, as `view`. Nothing if no strides can
  /// show it the inputs likewise.
  [[nodiscard]] std::optional<Sequel> seen_as(const Layout& result, const Layout& view) const {
    if (result == view) return *this;
    if (!result.is_dense() || !view.is_dense() || result.span() != view.span()) return std::nullopt;
    const Integers order = view.axis_order();

    Sequel other = *this;
    for (TensorRef& input : other.inputs) {
      const std::optional<Layout> in_memory =
          reshaped(input.layout.broadcast_to(result.shape()).permuted(result.axis_order()),
                   view.permuted(order).shape());
      if (!in_memory) return std::nullopt;
      input.layout = in_memory->permuted(inverse_of(order));
    }
    return other;
  }
};

}  // namespace safednn::detail
