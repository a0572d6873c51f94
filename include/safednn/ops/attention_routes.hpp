#pragma once

// The ways to compute one pass of an attention.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "safednn/kernels/attention.hpp"
#include "safednn/kernels/short_attention.hpp"
#include "safednn/ops/fused_attention.hpp"
#include "safednn/planning/matmul_step.hpp"
#include "safednn/planning/problem.hpp"

namespace safednn::detail {

/// Matrix products around a softmax kernel, on as many queries at a time as the workspace holds.
class UnfusedAttention {
 public:
  static void write(Route& route, const AttentionPass& pass) {
    const UnfusedAttention unfused(route, pass);
    pass.gradients ? unfused.backward() : unfused.forward();
  }

 private:
  UnfusedAttention(Route& route, const AttentionPass& pass)
      : route_(route),
        pass_(pass),
        wide_(accumulator_of(pass.q.type)),
        k_(pass.gradients ? of_keys(pass.k) : route.packed(pass.k)),
        v_(of_keys(pass.v)) {}

  void forward() const {
    for_each_part(1, [&](std::int64_t first, std::int64_t count) {
      const ScoreBlock scores = products("Q K'", of_queries(pass_.q, first, count), k_);
      route_.add(kernel_step("softmax", softmax_kernel(pass_, first, scores, std::nullopt)));
      multiply_into("P V", scores.narrow, v_, part(pass_.o, first, count));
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
      route_.add(kernel_step("softmax", softmax_kernel(pass_, first, p, ds)));
      route_.add(matmul_step("P' dO",
                             {transposed(folded(p.narrow)), folded(d_o), folded(dv), folded(dv)}));
      route_.add(
          matmul_step("dS' Q", {transposed(folded(ds.narrow)), folded(q), folded(dk), folded(dk)}));
      multiply_into("dS K", ds.narrow, k_, part(gradients.dq, first, count));
    });
    route_.copy("store dK", dk, gradients.dk);
    route_.copy("store dV", dv, gradients.dv);
  }

  /// Each part has `blocks` `ScoreBlock`s, and three tensors with a row for each of its queries.
  void for_each_part(std::size_t blocks,
                     FunctionRef<void(std::int64_t, std::int64_t)> write_part) const {
    const Shape& all = pass_.scores.shape();
    const DataType type = pass_.q.type;
    const std::size_t score_bytes = size_of(wide_) + (type == wide_ ? 0 : size_of(type));
    const auto count = [](std::int64_t value) { return static_cast<std::size_t>(value); };
    const std::size_t query_bytes =
        count(all[0] * all[1]) * (blocks * count(all[3]) * score_bytes +
                                  count(2 * k_.shape()[3] + v_.shape()[3]) * size_of(type));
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
    return without_padding(part(tensor, first, count), pass_.query_lengths, first);
  }
  [[nodiscard]] TensorRef of_keys(const TensorRef& tensor) const {
    return without_padding(tensor, pass_.key_lengths, 0);
  }

  /// Packed, with zeros past the lengths: whatever is there would turn a product with 0 into NaN.
  [[nodiscard]] TensorRef without_padding(const TensorRef& tensor,
                                          const std::optional<TensorRef>& lengths,
                                          std::int64_t first) const {
    if (!lengths) return route_.packed(tensor);
    const TensorRef copy = route_.scratch(tensor.type, tensor.shape());
    route_.copy("repack", tensor, copy);
    route_.add(
        kernel_step("clear the padding", clear_padding_kernel(pass_, *lengths, first, copy)));
    return copy;
  }

  [[nodiscard]] ScoreBlock products(const char* name, const TensorRef& rows,
                                    const TensorRef& keys) const {
    const Shape shape = rows.shape().with(3, keys.shape()[2]);
    const TensorRef wide = route_.scratch(wide_, shape);
    route_.add(matmul_step(name, {folded(rows), transposed(folded(keys)), folded(wide)}));
    return {wide, rows.type == wide_ ? wide : route_.scratch(rows.type, shape)};
  }

  void multiply_into(const char* name, const TensorRef& weights, const TensorRef& keys,
                     const TensorRef& result) const {
    route_.write_through(result, {result.shape()}, [&](const TensorRef& packed) {
      route_.add(matmul_step(name, {folded(weights), folded(keys), folded(packed)}));
    });
  }

  Route& route_;
  const AttentionPass& pass_;
  DataType wide_;
  TensorRef k_, v_;
};

inline void write_short_attention(Route& route, const AttentionPass& pass) {
  const auto suits = [](const TensorRef& tensor) {
    return size_of(tensor.type) == 2 && tensor.shape()[3] <= 64 && has_heads_in_words(tensor);
  };
  require<Unsupported>(!pass.gradients && pass.scores.dropout() == 0 && pass.k.shape()[2] <= 512,
                       [] { return "it takes a forward pass without dropout, on up to 512 keys"; });
  require<Unsupported>(suits(pass.q) && suits(pass.k) && suits(pass.v) && suits(pass.o), [] {
    return "it takes 16-bit heads of up to 64, in aligned multiples of 8";
  });
  route.add(kernel_step("forward", short_attention_kernel(pass)));
}

inline void write_direct_attention(Route& route, const AttentionPass& pass) {
  const auto add = [&](const char* name, AttentionResult result) {
    route.add(kernel_step(name, direct_attention_kernel(pass, result)));
  };
  if (!pass.gradients) return add("forward", AttentionResult::output);
  add("dQ", AttentionResult::query_gradient);
  add("dK and dV", AttentionResult::key_and_value_gradients);
}

using AttentionWriter = void (*)(Route&, const AttentionPass&);

/// Adds a route for each way to do the attention itself, which `write` puts its own steps around.
inline void add_attention_routes(Problem& problem, const Scores& scores, bool pads_heads,
                                 const std::function<void(Route&, AttentionWriter)>& write) {
  const auto add = [&](const char* name, AttentionWriter attend, bool fused) {
    // cuDNN's dropout draws other numbers than the generic kernels', and backward must repeat them.
    const char* const family = scores.dropout() == 0 ? nullptr
                               : fused               ? "cuDNN's dropout"
                                                     : "generic dropout";
    problem.routes().push_back({name, [=](Route& route) { write(route, attend); }, !fused, family});
  };
  add(pads_heads ? "flash attention, heads padded" : "flash attention", FusedAttention::write,
      true);
  add("short sequences", write_short_attention, true);
  add("matrix products", UnfusedAttention::write, false);
  add("direct", write_direct_attention, false);
}

inline bool needs_head_padding(std::int64_t head_size, std::int64_t value_size) noexcept {
  return head_size % FusedAttention::head_multiple != 0 ||
         value_size % FusedAttention::head_multiple != 0;
}

/// Declares the operands that are named at the call, which come last.
inline void declare_named_operands(Problem& call, const Scores& scores, ScoreTensors& pass) {
  const Layout lengths{scores.shape()[0]};
  if (scores.bias()) pass.bias = call.input("bias", *scores.bias(), "bias");
  if (scores.mask())
    pass.mask = call.operand({"mask", Access::read, scores.mask_type(), *scores.mask(), 1, "mask"});
  if (scores.has_query_lengths())
    pass.query_lengths = call.operand({"query_lengths", Access::read, DataType::int32, lengths, 1});
  if (scores.has_key_lengths())
    pass.key_lengths = call.operand({"key_lengths", Access::read, DataType::int32, lengths, 1});
}

}  // namespace safednn::detail
