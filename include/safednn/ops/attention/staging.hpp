#pragma once

// Tensor cores take heads that lie in whole, aligned words of 16 bytes. Others are padded in a
// copy.

#include <cstdint>
#include <vector>

#include "safednn/descriptors/common.hpp"
#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/detail/planner/route.hpp"
#include "safednn/ops/attention/row_kernels.hpp"

namespace safednn::detail {

class StagedHeads {
 public:
  struct Needs {
    bool clean_queries = false, clean_keys = false;  ///< Their unused rows must be finite.
    bool no_broadcast = false;
  };

  /// Adds the steps that copy the inputs.
  StagedHeads(Route& route, const AttentionPass& given, const Needs& needs)
      : pass(given), route_(route), given_(given), needs_(needs) {
    std::vector<KernelCall> copies;
    const auto stage = [&](const TensorRef& tensor, Rows rows) {
      const bool clean = rows == Rows::keys ? needs.clean_keys : needs.clean_queries;
      if (!clean || given.unused_rows_are_zero || !has_unused(given.scores, rows))
        return gathered(tensor);
      const TensorRef copy = padded_scratch(tensor);
      copies.push_back(used_rows_kernel(given, rows, tensor, copy));
      return copy;
    };
    pass.q = stage(given.q, Rows::queries);
    pass.k = stage(given.k, Rows::keys);
    pass.v = stage(given.v, Rows::keys);
    pass.o = given.gradients ? gathered(given.o) : stand_in(given.o);
    if (const auto& d = given.gradients)
      pass.gradients = {stage(d->d_o, Rows::queries), stand_in(d->dq), stand_in(d->dk),
                        stand_in(d->dv)};
    if (!copies.empty()) route.add(kernel_step("copy the used rows", side_by_side(copies)));
  }

  /// Adds those that bring the results back.
  void unpack() const {
    if (!pass.gradients) return scatter(pass.o, given_.o);
    scatter(pass.gradients->dq, given_.gradients->dq);
    scatter(pass.gradients->dk, given_.gradients->dk);
    scatter(pass.gradients->dv, given_.gradients->dv);
  }

  AttentionPass pass;

 private:
  static std::int64_t word_of(const TensorRef& tensor) {
    return 16 / Integer(size_of(tensor.type));
  }

  [[nodiscard]] bool suits(const TensorRef& tensor) const {
    return widest_pack(tensor, tensor.shape().extents(), tensor.layout.strides(), 3) ==
               word_of(tensor) &&
           !(needs_.no_broadcast && overlaps_itself(tensor.layout));
  }

  [[nodiscard]] TensorRef stand_in(const TensorRef& tensor) const {
    if (!suits(tensor)) return padded_scratch(tensor);
    return needs_.no_broadcast ? tensor.as(with_tidy_strides(tensor.layout, false)) : tensor;
  }

  [[nodiscard]] TensorRef padded_scratch(const TensorRef& tensor) const {
    return route_.scratch(tensor.type,
                          tensor.shape().with(3, round_up(tensor.shape()[3], word_of(tensor))));
  }

  [[nodiscard]] TensorRef gathered(const TensorRef& tensor) const {
    const TensorRef result = stand_in(tensor);
    if (result.shape() != tensor.shape())
      route_.add(kernel_step("clear the padding", zero_kernel(result)));
    if (!suits(tensor)) route_.copy("repack", tensor, result.narrowed(3, 0, tensor.shape()[3]));
    return result;
  }

  void scatter(const TensorRef& staged, const TensorRef& tensor) const {
    if (!suits(tensor)) route_.copy("unpack", staged.narrowed(3, 0, tensor.shape()[3]), tensor);
  }

  Route& route_;
  const AttentionPass& given_;
  Needs needs_;
};

}  // namespace safednn::detail
