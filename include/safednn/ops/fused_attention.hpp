#pragma once

// Attention on cuDNN's flash kernel: what it takes, and the steps that get a problem there.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "safednn/ops/attention_graphs.hpp"
#include "safednn/planning/graph_step.hpp"
#include "safednn/planning/route.hpp"

namespace safednn::detail {

/// Whether each head of a 16-bit tensor starts on 16 bytes, and is a run of whole such words.
inline bool has_heads_in_words(const TensorRef& tensor) {
  return widest_pack(tensor, tensor.shape().extents(), tensor.layout.strides(), 3) == 8;
}

class FusedAttention {
 public:
  /// Heads are padded with zeros to a multiple of this.
  static constexpr std::int64_t head_multiple = 8;

  /// Throws `Unsupported` for what the kernel cannot do. cuDNN itself accepts some of it, and then
  /// crashes or gives wrong values.
  static void write(Route& route, const AttentionPass& pass) {
    const std::string objection = objection_to(pass);
    if (!objection.empty()) throw Unsupported(objection);
    const FusedAttention fused(route, pass);
    pass.gradients ? fused.backward() : fused.forward();
  }

 private:
  FusedAttention(Route& route, const AttentionPass& pass)
      : route_(route), given_(pass), staged_(pass) {
    staged_.q = gathered(pass.q);
    staged_.k = gathered(pass.k);
    staged_.v = gathered(pass.v);
    staged_.bias = one_bias();
    // The backward kernel gives wrong values for one row that serves all queries, but takes stride
    // 0.
    if (staged_.bias && pass.gradients)
      staged_.bias = staged_.bias->broadcast_to(staged_.bias->shape().with(2, rows()[2]));
    staged_.mask.reset();
    if (!needs_lengths(pass)) return;
    // cuDNN wants both, and would go out of bounds for a length that is.
    staged_.query_lengths = route.scratch(DataType::int32, {rows()[0]});
    staged_.key_lengths = route.scratch(DataType::int32, {rows()[0]});
    route.add(
        kernel_step("lengths", lengths_kernel(pass, *staged_.query_lengths, *staged_.key_lengths)));
  }

  static std::string objection_to(const AttentionPass& pass) {
    const Scores& scores = pass.scores;
    const std::int64_t head = round_up(pass.q.shape()[3], head_multiple);
    const std::int64_t value = round_up(pass.v.shape()[3], head_multiple);
    const bool banded = scores.keys_before() || scores.keys_after();
    if (size_of(pass.q.type) != 2) return "it takes only 16-bit types";
    if (std::max(head, value) > 256) return "it takes heads of up to 256";
    if (scores.shape()[3] == 1) return "it needs more than one key";
    if (std::max(scores.shape()[2], scores.shape()[3]) > 1 << 24)
      return "it takes up to 2^24 positions";
    if (std::max({pass.q.layout.span(), pass.k.layout.span(), pass.v.layout.span(),
                  pass.o.layout.span()}) > int_limit)
      return "it is given no tensor of over 2^31 elements";
    if (!(scores.scale() > 0)) return "it needs a positive scale";
    if (banded && scores.shifts_diagonal() && (pass.bias || pass.mask || scores.dropout() > 0)) {
      return "it does not combine a bottom-right diagonal with a bias, a mask or dropout";
    }
    if (pass.gradients && scores.shape()[2] == 1)
      return "its backward pass needs more than one query";
    if (pass.gradients && head != value && std::max(head, value) > 128) {
      return "its backward pass needs equal heads above 128";
    }
    const bool plain =
        !needs_lengths(pass) && !pass.bias && !pass.mask && !scores.shifts_diagonal();
    return is_attention_known_wrong(cudnnGetVersion(), scores.keys_before().has_value(), plain)
               ? "known to give wrong results in this cuDNN"
               : "";
  }

  static bool has_blind_queries(const Scores& scores) {
    const Shape& all = scores.shape();
    const auto is_blind = [&](std::int64_t row) {
      const Scores::Range range = scores.visible(row, all[2], all[3]);
      return range.end <= range.first;
    };
    return scores.has_lengths() || is_blind(0) || is_blind(all[2] - 1);
  }

  static bool has_unseen_keys(const Scores& scores) {
    const Shape& all = scores.shape();
    return scores.has_lengths() || scores.visible(0, all[2], all[3]).first > 0 ||
           scores.visible(all[2] - 1, all[2], all[3]).end < all[3];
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

  void forward() const {
    AttentionPass pass = staged_;
    const bool may_be_blind = has_blind_queries(pass.scores) || pass.bias;
    if (may_be_blind && !pass.statistics)
      pass.statistics = route_.scratch(DataType::float32, rows());
    pass.o = stand_in(given_.o);
    route_.add(graph_step("forward", AttentionGraph::forward(pass)));
    scatter(pass.o, given_.o);
    if (may_be_blind)
      route_.add(kernel_step("clear unused queries", clear_blind_kernel(pass, given_.o)));
  }

  void backward() const {
    const AttentionPass::Gradients& given = *given_.gradients;
    AttentionPass pass = staged_;
    pass.o = gathered(given_.o);
    pass.gradients = {gathered(given.d_o), stand_in(given.dq), stand_in(given.dk),
                      stand_in(given.dv)};
    std::optional<TensorRef> dq_total;
    if (!route_.policy().is_deterministic())
      dq_total = route_.scratch(DataType::float32, pass.q.shape());
    route_.add(graph_step(
        "backward",
        AttentionGraph::backward(pass, route_.scratch(DataType::float32, rows()), dq_total)));
    scatter(pass.gradients->dq, given.dq);
    scatter(pass.gradients->dk, given.dk);
    scatter(pass.gradients->dv, given.dv);
    if (has_blind_queries(pass.scores)) {
      route_.add(kernel_step("clear unused queries", clear_blind_kernel(pass, given.dq)));
    }
    if (!has_unseen_keys(pass.scores)) return;
    route_.add(kernel_step("clear unused keys", clear_unseen_kernel(pass, given.dk)));
    route_.add(kernel_step("clear unused values", clear_unseen_kernel(pass, given.dv)));
  }

  [[nodiscard]] Shape rows() const { return given_.scores.shape().with(3, 1); }

  static bool suits(const TensorRef& tensor) {
    return has_heads_in_words(tensor) && !overlaps_itself(tensor.layout);
  }

  [[nodiscard]] TensorRef stand_in(const TensorRef& tensor) const {
    if (suits(tensor)) return tensor.as(with_tidy_strides(tensor.layout, false));
    return route_.scratch(tensor.type,
                          tensor.shape().with(3, round_up(tensor.shape()[3], head_multiple)));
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
  AttentionPass staged_;
};

}  // namespace safednn::detail
