#pragma once

#include <optional>
#include <string>
#include <vector>

#include "safednn/detail/kernels/activation.hpp"
#include "safednn/detail/kernels/map.hpp"
#include "safednn/detail/kernels/window.hpp"

namespace safednn::detail {

/// What happens to a sum on its way to the result: `activation(sum + residual + bias)`, or else
/// it is added to what the result holds.
struct Epilogue {
  bool accumulates = false;
  std::optional<TensorRef> residual{};  ///< May be the result itself.
  std::optional<TensorRef> bias{};      ///< It broadcasts to the result.
  Activation activation = Activation::identity();

  [[nodiscard]] bool empty() const noexcept {
    return !accumulates && !residual && !bias && activation.is_identity();
  }

  /// The tensors that are added to the sum.
  [[nodiscard]] std::vector<TensorRef> addends(const TensorRef& result) const {
    std::vector<TensorRef> tensors;
    if (accumulates) tensors.push_back(result);
    if (residual) tensors.push_back(*residual);
    if (bias) tensors.push_back(bias->broadcast_to(result.shape()));
    return tensors;
  }
};

inline KernelCall epilogue_kernel(const Epilogue& epilogue, const TensorRef& sum,
                                  const TensorRef& result) {
  std::vector<TensorRef> inputs{sum};
  std::string total = "x0";
  for (const TensorRef& addend : epilogue.addends(result)) {
    total += message(" + x", inputs.size());
    inputs.push_back(addend);
  }
  return map_kernel(result, activated(epilogue.activation, total), inputs);
}

/// For a `window_kernel`: `finish(a, place, sum)` gives what to store at that place of `result`.
inline void define_finish(KernelCall& call, const Epilogue& epilogue, const TensorRef& result) {
  std::string total = "sum";
  int count = 0;
  for (const TensorRef& addend : epilogue.addends(result)) {
    const std::string name = message("addend", count++);
    add_image(call, name, addend);
    total += message(" + widen(a.", name, "[place.offset(a.", name, "_stride)])");
  }
  call.define(
      message("T finish(const Arguments& a, Position<5> place, Real sum) { return narrow<T>(",
              activated(epilogue.activation, total), "); }"));
}

}  // namespace safednn::detail
