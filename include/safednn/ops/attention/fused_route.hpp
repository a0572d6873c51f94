#pragma once

// Attention on cuDNN's flash kernel: what it takes, and the steps that get a problem there.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "safednn/detail/planner/graph_step.hpp"
#include "safednn/detail/planner/route.hpp"
#include "safednn/ops/attention/cudnn_graphs.hpp"
#include "safednn/ops/attention/row_kernels.hpp"
#include "safednn/ops/attention/short_kernel.hpp"
#include "safednn/ops/attention/staging.hpp"
#include "safednn/ops/attention/swamped_kernels.hpp"

namespace safednn::detail {

class FusedAttention {
 public:
  /// Heads are padded with zeros to a multiple of this.
  static constexpr std::int64_t head_multiple = 8;

  /// Throws `Unsupported` for what the kernel cannot do. cuDNN itself accepts some of it, and then
  /// crashes or gives wrong values.
  static void write(Route& route, const AttentionPass& pass) {
    const std::string objection = objection_to(pass);
    if (!objection.empty()) throw Unsupported(objection);
    route.set_handicap(handicap(route, pass));
    FusedAttention fused(route, pass);
    pass.gradients ? fused.backward() : fused.forward();
  }

 private:
  /// cuDNN's grids have the batch and the heads along axes that CUDA limits to this.
  static constexpr std::int64_t grid_limit = 65535;

  FusedAttention(Route& route, const AttentionPass& pass)
      : route_(route), given_(pass), heads_(route, pass, needs_of(pass)), staged_(heads_.pass) {
    if (const auto& statistics = pass.statistics) {
      staged_.statistics = pass.gradients ? route.gathered(*statistics, aligned_rows())
                                          : route.stand_in(*statistics, aligned_rows());
    }
  }

  static StagedHeads::Needs needs_of(const AttentionPass& pass) {
    // A forward pass is mended afterwards instead, which costs far less than a copy of a cache.
    const bool cleans = pass.gradients || pass.scores.dropout() > 0;
    return {cleans && (pass.scores.has_fine_mask() ||
                       (pass.gradients && mixes_blind_queries(pass.scores))),
            cleans, /*no_broadcast=*/true};
  }

  /// cuDNN compiles for each shape, and never frees all of that. Inference meets new shapes all the
  /// time, and training seldom. Its deterministic backward pass keeps every score, and with dropout
  /// the forward pass commits to that.
  static Route::Handicap handicap(const Route& route, const AttentionPass& pass) {
    if (route.policy().is_deterministic() && (pass.gradients || pass.scores.dropout() > 0))
      return {1000};
    if (route.platform().shapes_vary) return {10};
    return pass.statistics ? Route::Handicap{} : Route::Handicap{1.15, 2};
  }

  static std::string objection_to(const AttentionPass& pass) {
    const Scores& scores = pass.scores;
    const std::int64_t head = round_up(pass.q.shape()[3], head_multiple);
    const std::int64_t value = round_up(pass.v.shape()[3], head_multiple);
    const bool banded = scores.keys_before() || scores.keys_after();
    if (!is_16_bit_float(pass.q.type)) return "it takes only 16-bit types";
    if (scores.is_packed() || scores.pages()) return "it is given no packed sequences and no pages";
    if (scores.soft_cap() || scores.has_alibi() || scores.has_sinks() || pass.bias_gradient)
      return "it is given no soft cap, ALiBi, sinks or gradient of the bias";
    if (std::max(head, value) > 256) return "it takes heads of up to 256";
    if (scores.shape()[3] == 1) return "it needs more than one key";
    if (std::max(scores.shape()[2], scores.shape()[3]) > 1 << 24)
      return "it takes up to 2^24 positions";
    if (std::max({pass.q.layout.span(), pass.k.layout.span(), pass.v.layout.span(),
                  pass.o.layout.span()}) > int_limit)
      return "it is given no tensor of over 2^31 elements";
    if (scores.shape()[1] > grid_limit) return "it takes up to 65,535 heads";
    if (scores.shape()[0] > grid_limit && scores.dropout() > 0)
      return "it takes a batch of up to 65,535 with dropout";
    if (!(scores.scale() > 0)) return "it needs a positive scale";
    if (banded && scores.shifts_diagonal() && (pass.bias || pass.mask || scores.dropout() > 0)) {
      return "it does not combine a bottom-right diagonal with a bias, a mask or dropout";
    }
    if (pass.gradients && scores.shape()[2] == 1)
      return "its backward pass needs more than one query";
    if (pass.gradients && head != value && std::max(head, value) > 128) {
      return "its backward pass needs equal heads above 128";
    }
    return "";
  }

  /// Whether a blind query may share its sequence with one that sees. Where all are blind, all the
  /// gradients are cleared in the end.
  static bool mixes_blind_queries(const Scores& scores) {
    return scores.has_query_lengths() || scores.keys_before() ||
           (scores.keys_after() && scores.shifts_diagonal());
  }

  /// Without lengths, cuDNN wants no more queries than keys under a band. Its backward pass also
  /// lets the keys that fill its last tile overflow, when a row's statistic is very negative; and
  /// before 9.15.1 it is wrong under graph replay, with such a last tile. Lengths cure both.
  static bool needs_lengths(const AttentionPass& pass) {
    const Scores& scores = pass.scores;
    const Shape& all = scores.shape();
    const bool shifted = scores.keys_before() || scores.shifts_diagonal();
    return scores.has_lengths() || (shifted && all[2] > all[3]) ||
           (pass.gradients && all[3] % 128 != 0);
  }

  void forward() {
    const Scores& scores = staged_.scores;
    const bool may_be_wrong =
        scores.has_addend() ||
        (scores.has_unseen_keys() && !given_.unused_rows_are_zero && scores.dropout() == 0);
    const bool may_be_blind = scores.has_blind_queries() || scores.mask();
    if ((may_be_wrong || may_be_blind) && !staged_.statistics)
      staged_.statistics = route_.scratch(DataType::float32, rows());
    for_each_part([&](const AttentionPass& part) {
      route_.add(graph_step("forward", AttentionGraph::forward(part)));
    });
    if (may_be_wrong) {
      route_.add(kernel_step("mend rows", mend_rows_kernel(staged_)));
    } else if (may_be_blind) {
      route_.add(kernel_step("clear unused queries", clear_blind_kernel(staged_)));
    }
    heads_.unpack();
    if (given_.statistics && !aligned_rows().holds(*given_.statistics))
      route_.copy("unpack", *staged_.statistics, *given_.statistics);
  }

  void backward() const {
    for_each_part([&](const AttentionPass& part) {
      std::optional<TensorRef> dq_total;
      if (!route_.policy().is_deterministic())
        dq_total = route_.scratch(DataType::float32, part.q.shape());
      const TensorRef row_means = route_.scratch(DataType::float32, part.statistics->shape());
      route_.add(graph_step("backward", AttentionGraph::backward(part, row_means, dq_total)));
    });
    if (staged_.swamped) route_.add(kernel_step("swamped rows", swamped_gradients_kernel(staged_)));
    const AttentionPass::Gradients& given = *given_.gradients;
    heads_.unpack();
    // cuDNN may leave them unwritten.
    if (const auto clear = clear_unused_kernel(given_, {given.dq}, {given.dk, given.dv}))
      route_.add(kernel_step("clear unused rows", *clear));
  }

  /// Has `write` add cuDNN's step for as much of the batch at a time as its grid takes.
  void for_each_part(FunctionRef<void(const AttentionPass&)> write) const {
    const AttentionPass whole = for_cudnn();
    const std::int64_t batch = rows()[0];
    if (batch <= grid_limit) return write(whole);
    route_.in_parts(batch, (grid_limit + 1) / 2, [&](std::int64_t first, std::int64_t count) {
      AttentionPass part = whole;
      const auto narrow = [&](TensorRef& tensor) {
        if (tensor.shape()[0] > 1) tensor = tensor.narrowed(0, first, count).stepping(0);
      };
      for (TensorRef* tensor : {&part.q, &part.k, &part.v, &part.o}) narrow(*tensor);
      for (auto* tensor : {&part.bias, &part.query_lengths, &part.key_lengths, &part.statistics}) {
        if (*tensor) narrow(**tensor);
      }
      if (auto& d = part.gradients) {
        for (TensorRef* tensor : {&d->d_o, &d->dq, &d->dk, &d->dv}) narrow(*tensor);
      }
      write(part);
    });
  }

  /// With the named operands as cuDNN takes them.
  [[nodiscard]] AttentionPass for_cudnn() const {
    AttentionPass pass = staged_;
    pass.bias = one_bias();
    // The backward kernel gives wrong values for one row that serves all queries, but takes stride
    // 0.
    if (pass.bias && pass.gradients)
      pass.bias = pass.bias->broadcast_to(pass.bias->shape().with(2, rows()[2]));
    pass.mask.reset();
    if (!needs_lengths(given_)) return pass;
    // cuDNN wants both, and would go out of bounds for a length that is.
    pass.query_lengths = route_.scratch(DataType::int32, {rows()[0]});
    pass.key_lengths = route_.scratch(DataType::int32, {rows()[0]});
    route_.add(
        kernel_step("lengths", lengths_kernel(given_, *pass.query_lengths, *pass.key_lengths)));
    return pass;
  }

  [[nodiscard]] Shape rows() const { return given_.scores.shape().with(3, 1); }
  [[nodiscard]] Placement aligned_rows() const { return {rows(), default_alignment}; }

  /// The bias and the mask as one packed tensor that is added to the scores.
  [[nodiscard]] std::optional<TensorRef> one_bias() const {
    std::vector<TensorRef> parts;
    Shape shape = Shape{1, 1, 1, 1}.with(3, given_.scores.shape()[3]);
    for (const std::optional<TensorRef>& part : {given_.bias, given_.mask}) {
      if (!part) continue;
      parts.push_back(*part);
      const Layout spread = part->layout.broadcast_to(given_.scores.shape());
      for (std::size_t axis = 0; axis < 3; ++axis) {
        if (spread.strides()[axis] != 0) shape = shape.with(axis, spread.shape()[axis]);
      }
    }
    if (parts.empty()) return std::nullopt;
    const std::int64_t given = parts.front().layout.span() + parts.back().layout.span();
    require<Unsupported>(
        shape.element_count() <= std::min(int_limit, std::max<std::int64_t>(1 << 28, given)),
        [&] { return message("it would need the bias and the mask as one tensor of ", shape); });
    for (TensorRef& part : parts)
      part = part.as(
          Layout::strided(shape, part.layout.broadcast_to(given_.scores.shape()).strides()));

    const bool boolean = parts.back().type == DataType::uint8;
    const bool alone = parts.size() == 1;
    if (alone && !boolean && parts[0].layout.is_packed() && parts[0].alignment >= default_alignment)
      return parts[0].as(shape);
    const DataType type = boolean ? given_.q.type : alone ? parts[0].type : DataType::float32;
    const char* const hidden = "__int_as_float(0xff800000)";
    const std::string sum = boolean ? message(alone ? "x0 ? 0.0f : " : "x1 ? x0 : ", hidden)
                            : alone ? "x0"
                                    : "x0 + x1";
    const TensorRef result = route_.scratch(type, shape);
    route_.add(kernel_step("mask", map_kernel(result, sum, parts)));
    return result;
  }

  Route& route_;
  const AttentionPass& given_;
  StagedHeads heads_;
  AttentionPass staged_;
};

}  // namespace safednn::detail
