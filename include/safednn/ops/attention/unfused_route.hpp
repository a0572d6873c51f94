#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "safednn/detail/planner/route.hpp"
#include "safednn/ops/attention/direct_kernel.hpp"
#include "safednn/ops/common/blas_product.hpp"

namespace safednn::detail {

/// Matrix products around a softmax kernel, on as many queries at a time as the workspace holds.
class UnfusedAttention {
 public:
  static void write(Route& route, const AttentionPass& pass) {
    require<Unsupported>(!pass.scores.is_packed() && !pass.pages,
                         [] { return "it takes no packed sequences and no pages"; });
    const UnfusedAttention unfused(route, pass);
    pass.gradients ? unfused.backward() : unfused.forward();
  }

 private:
  UnfusedAttention(Route& route, const AttentionPass& pass)
      : route_(route),
        pass_(pass),
        wide_(accumulator_of(pass.q.type)),
        k_(pass.gradients ? of_keys(pass.k) : route.packed(pass.k)),
        v_(of_keys(pass.v)),
        gains_(choose_gains()) {}

  /// Among many keys, probabilities and the gradients of scores are too small for half. They are
  /// multiplied by as much as is sure not to overflow, and the sums are divided again in float.
  [[nodiscard]] Gains choose_gains() const {
    const Scores& scores = pass_.scores;
    if (pass_.q.type != DataType::float16 || scores.shape()[3] <= 1024) return {};
    const double room = 0x1p15 * (1 - scores.dropout());
    const double gain = std::exp2(std::floor(std::log2(room)));
    if (!pass_.gradients) return {gain};

    // A score's gradient is at most scale |dO| |V| / 2, with the longest row of each.
    const TensorRef both = route_.scratch(wide_, {2, k_.shape()[0], k_.shape()[1]});
    const Shape per_head{k_.shape()[0], k_.shape()[1], 1, 1};
    const TensorRef of_d_o = both.as(per_head);
    const TensorRef of_v = both.narrowed(0, 1, 1).as(per_head);
    route_.add(kernel_step("clear", zero_kernel(both)));
    route_.add(kernel_step("measure dO",
                           longest_row_kernel(pass_, Rows::queries, pass_.gradients->d_o, of_d_o)));
    route_.add(kernel_step("measure V", longest_row_kernel(pass_, Rows::keys, v_, of_v)));
    const int exponent = std::ilogb(room / std::clamp(std::abs(scores.scale()), 0x1p-20, 0x1p20));
    const TensorRef gains = route_.scratch(wide_, per_head);
    route_.add(kernel_step("choose gains",
                           map_kernel(gains,
                                      message("exp2(fmin(fmax(floor(", exponent,
                                              " - (log2(x0) + log2(x1)) / 2), 0.0f), 60.0f))"),
                                      {of_d_o, of_v})));
    return {gain, gains};
  }

  /// `result = sums / gains_.probabilities`.
  void store_weighted(const char* name, const TensorRef& sums, const TensorRef& result) const {
    if (gains_.probabilities == 1) return route_.copy(name, sums, result);
    const std::string quotient = message("ldexp(x0, ", -std::ilogb(gains_.probabilities), ')');
    route_.add(kernel_step(name, map_kernel(result, quotient, {sums})));
  }

  /// `result = sums / gains_.gradients`, with either number of heads.
  void store_gradient(const char* name, const TensorRef& sums, const TensorRef& result) const {
    if (!gains_.gradients) return route_.copy(name, sums, result);
    const auto grouped = [&](const TensorRef& tensor) {
      const Shape& shape = tensor.shape();
      const Integers& strides = tensor.layout.strides();
      const std::int64_t group = shape[1] / k_.shape()[1];
      return tensor.as(
          Layout::strided({shape[0], k_.shape()[1], group, shape[2], shape[3]},
                          {strides[0], group * strides[1], strides[1], strides[2], strides[3]}));
    };
    route_.add(kernel_step(
        name, map_kernel(grouped(result), "x0 / x1", {grouped(sums), grouped(*gains_.gradients)})));
  }

  void forward() const {
    for_each_part(1, [&](std::int64_t first, std::int64_t count) {
      const ScoreBlock scores = products("Q K'", of_queries(pass_.q, first, count), k_);
      route_.add(
          kernel_step("softmax", softmax_kernel(pass_, first, scores, std::nullopt, gains_)));
      const TensorRef o = part(pass_.o, first, count);
      if (gains_.probabilities == 1) return multiply_into("P V", scores.narrow, v_, o);
      store_weighted("store O", wide_product("P V", scores.narrow, v_), o);
    });
  }

  void backward() const {
    const AttentionPass::Gradients& gradients = *pass_.gradients;
    const TensorRef dk = route_.scratch(wide_, k_.shape());
    const TensorRef dv = route_.scratch(wide_, v_.shape());
    route_.add(kernel_step("clear", zero_kernel(dk)));
    route_.add(kernel_step("clear", zero_kernel(dv)));
    for_each_part(2, [&](std::int64_t first, std::int64_t count) {
      const TensorRef q = of_queries(pass_.q, first, count);
      const TensorRef d_o = of_queries(gradients.d_o, first, count);
      const ScoreBlock p = products("Q K'", q, k_);
      const ScoreBlock ds = products("dO V'", d_o, v_);
      route_.add(kernel_step("softmax", softmax_kernel(pass_, first, p, ds, gains_)));
      multiply(route_, "P' dO",
               {transposed(folded(p.narrow)), folded(d_o), folded(dv), folded(dv)});
      multiply(route_, "dS' Q", {transposed(folded(ds.narrow)), folded(q), folded(dk), folded(dk)});
      const TensorRef dq = part(gradients.dq, first, count);
      if (!gains_.gradients) return multiply_into("dS K", ds.narrow, k_, dq);
      store_gradient("store dQ", wide_product("dS K", ds.narrow, k_), dq);
    });
    store_gradient("store dK", dk, gradients.dk);
    store_weighted("store dV", dv, gradients.dv);
  }

  /// Each part has `blocks` `ScoreBlock`s, and three tensors with a row for each of its queries.
  void for_each_part(std::size_t blocks,
                     FunctionRef<void(std::int64_t, std::int64_t)> write_part) const {
    const Shape& all = pass_.scores.shape();
    const DataType type = pass_.q.type;
    const std::size_t score_bytes = size_of(wide_) + (type == wide_ ? 0 : size_of(type));
    const std::size_t row_bytes = size_of(gains_.probabilities == 1 ? type : wide_);
    const auto count = [](std::int64_t value) { return static_cast<std::size_t>(value); };
    const std::size_t query_bytes =
        count(all[0] * all[1]) * (blocks * count(all[3]) * score_bytes +
                                  count(2 * k_.shape()[3] + v_.shape()[3]) * row_bytes);
    const std::size_t rounding = 8 * allocation_alignment;
    const std::size_t room =
        std::min(route_.room(), std::max<std::size_t>(1 << 29, query_bytes + rounding));
    const std::int64_t fitting = Integer((room - std::min(room, rounding)) / query_bytes);
    require<Unsupported>(fitting > 0, [] {
      return "the scores of even one query per head exceed the workspace limit";
    });
    route_.in_parts(all[2], fitting, write_part);
  }

  static TensorRef part(const TensorRef& tensor, std::int64_t first, std::int64_t count) {
    return count == tensor.shape()[2] ? tensor : tensor.narrowed(2, first, count).stepping(2);
  }

  /// A packed (B, H, S, D) as one matrix for each key head, with the rows of all its query heads.
  [[nodiscard]] TensorRef folded(const TensorRef& tensor) const {
    const Shape& shape = tensor.shape();
    const std::int64_t key_heads = pass_.k.shape()[1];
    return tensor.as({shape[0] * key_heads, shape[1] / key_heads * shape[2], shape[3]});
  }

  [[nodiscard]] TensorRef of_queries(const TensorRef& tensor, std::int64_t first,
                                     std::int64_t count) const {
    const TensorRef rows = part(tensor, first, count);
    // A forward pass mixes no queries.
    return pass_.gradients ? used_rows(rows, Rows::queries, first) : route_.packed(rows);
  }
  [[nodiscard]] TensorRef of_keys(const TensorRef& tensor) const {
    return used_rows(tensor, Rows::keys, std::nullopt);
  }

  /// Packed, with zeros in the other rows.
  [[nodiscard]] TensorRef used_rows(const TensorRef& tensor, Rows rows,
                                    std::optional<std::int64_t> first) const {
    if (pass_.unused_rows_are_zero || !has_unused(pass_.scores, rows)) return route_.packed(tensor);
    const TensorRef copy = route_.scratch(tensor.type, tensor.shape());
    route_.add(
        kernel_step("copy the used rows", used_rows_kernel(pass_, rows, tensor, copy, first)));
    return copy;
  }

  [[nodiscard]] ScoreBlock products(const char* name, const TensorRef& rows,
                                    const TensorRef& keys) const {
    const Shape shape = rows.shape().with(3, keys.shape()[2]);
    const TensorRef wide = route_.scratch(wide_, shape);
    multiply(route_, name, {folded(rows), transposed(folded(keys)), folded(wide)});
    return {wide, rows.type == wide_ ? wide : route_.scratch(rows.type, shape)};
  }

  void multiply_into(const char* name, const TensorRef& weights, const TensorRef& keys,
                     const TensorRef& result) const {
    route_.write_through(result, {result.shape()}, [&](const TensorRef& packed) {
      multiply(route_, name, {folded(weights), folded(keys), folded(packed)});
    });
  }

  [[nodiscard]] TensorRef wide_product(const char* name, const TensorRef& weights,
                                       const TensorRef& keys) const {
    const TensorRef sums = route_.scratch(wide_, weights.shape().with(3, keys.shape()[3]));
    multiply_into(name, weights, keys, sums);
    return sums;
  }

  Route& route_;
  const AttentionPass& pass_;
  DataType wide_;
  TensorRef k_, v_;
  Gains gains_;
};

}  // namespace safednn::detail
