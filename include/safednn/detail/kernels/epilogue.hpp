#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "safednn/core/changed.hpp"
#include "safednn/detail/kernels/activation.hpp"
#include "safednn/detail/kernels/map.hpp"
#include "safednn/detail/kernels/sequel.hpp"
#include "safednn/detail/kernels/window.hpp"

namespace safednn::detail {

/// What happens to a sum on its way to the result: `activation(sum + residual + bias)`, or else
/// it is added to what the result holds.
struct Epilogue {
  bool accumulates = false;
  std::optional<TensorRef> residual{};  ///< May be the result itself.
  std::optional<TensorRef> bias{};      ///< It broadcasts to the result.
  Activation activation = Activation::identity();

  /// Comes last. It is set only as a kernel is made, so no route has to look at it.
  Sequel sequel{};

  [[nodiscard]] bool empty() const noexcept {
    return !accumulates && !residual && !bias && activation.is_identity();
  }

  [[nodiscard]] Epilogue followed_by(const Sequel& more) const {
    return changed(*this, &Epilogue::sequel, more);
  }

  /// What it reads, in the shape of the result: first all that is added to the sum.
  [[nodiscard]] std::vector<TensorRef> inputs(const TensorRef& result) const {
    std::vector<TensorRef> tensors;
    if (accumulates) tensors.push_back(result);
    if (residual) tensors.push_back(*residual);
    if (bias) tensors.push_back(bias->broadcast_to(result.shape()));
    for (const TensorRef& input : sequel.inputs)
      tensors.push_back(input.broadcast_to(result.shape()));
    return tensors;
  }

  /// Code for it, from that for the sum and for each of the `inputs()`.
  [[nodiscard]] std::string formula(std::string sum, const std::vector<std::string>& values) const {
    const auto end = values.end() - Integer(sequel.inputs.size());
    std::for_each(values.begin(), end, [&](const std::string& addend) { sum += " + " + addend; });
    return sequel.applied(activated(activation, sum), {end, values.end()});
  }
};

inline KernelCall epilogue_kernel(const Epilogue& epilogue, const TensorRef& sum,
                                  const TensorRef& result) {
  std::vector<TensorRef> inputs{sum};
  std::vector<std::string> names;
  for (const TensorRef& input : epilogue.inputs(result)) {
    names.push_back(message('x', inputs.size()));
    inputs.push_back(input);
  }
  return map_kernel(result, epilogue.formula("x0", names), inputs);
}

/// Neighbours along one axis of an image, which start at a multiple of their count.
struct Run {
  std::size_t axis = 1;  ///< Of (N, C, D, H, W).
  std::int64_t count = 1;
};

/// The longest run along `axis` of (N, C, D, H, W) that one access can take from `image`.
inline std::int64_t widest_run(const TensorRef& image, std::size_t axis) {
  const TensorRef all = lifted(image, max_spatial_rank);
  return widest_pack(all, all.shape().extents(), all.layout.strides(), axis);
}

/// `finish(a, place, sums)` applies the epilogue to the sums of a `run` of the image `result`,
/// which starts at `place`. The source has a `Real`. If the kernel has `brought` one of the
/// `inputs()` itself, `finish` also takes the run of that.
inline void define_finish(KernelCall& call, const Epilogue& epilogue, const TensorRef& result,
                          const Run& run = {}, std::optional<std::size_t> brought = {}) {
  std::string loads;
  std::vector<std::string> values;
  for (const TensorRef& input : epilogue.inputs(result)) {
    if (brought == values.size()) {
      values.emplace_back("widen(brought[lane])");
      continue;
    }
    const std::string name = message("extra", values.size());
    add_image(call, name, input);
    const bool repeats = lifted(input.layout, max_spatial_rank).strides()[run.axis] == 0;
    const std::int64_t count = repeats ? 1 : run.count;
    loads += message("  const auto ", name, " = fetch<", count, ", ",
                     widest_run(input, run.axis) >= count, ">(a.", name, " + place.offset(a.", name,
                     "_stride), a.", name, "_stride[", run.axis, "]);\n");
    values.push_back(message("widen(", name, "[lane])"));
  }
  call.define(
      message("__forceinline__ void finish(const Arguments& a, Position<5> place, Real* sums",
              brought ? message(", const ", result.type, "* brought") : "", ") {\n", loads,
              "#pragma unroll\n  for (int lane = 0; lane < ", run.count,
              "; ++lane) sums[lane] = ", epilogue.formula("sums[lane]", values), ";\n}"));
}

}  // namespace safednn::detail
