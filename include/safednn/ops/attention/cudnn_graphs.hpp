#pragma once

// The graphs that cuDNN recognises as flash attention. It matches them by their exact form, so
// even steps that look idle, such as a product with 1, have to be there.

#include <cstdint>
#include <optional>

#include "safednn/detail/cudnn/cudnn_graph.hpp"
#include "safednn/ops/attention/score_kernels.hpp"

namespace safednn::detail {

/// `pass` has tensors that cuDNN takes as they lie, no mask but its bias, and both lengths or none.
/// Without dropout, they may be a part of its batch.
class AttentionGraph {
  using Value = CudnnGraph::Value;

 public:
  static CudnnGraph forward(const AttentionPass& pass) {
    AttentionGraph a(pass, /*deterministic=*/true);
    CudnnGraph& g = a.g_;
    const Value scores = a.mask_by_distance(a.scores());
    const Value most = g.maximum(scores, a.rows_);
    const Value exponentials = g.exp(g.subtract(scores, most));
    const Value total = g.sum(exponentials, a.rows_);
    const Value statistics = g.add(most, g.log(total));
    if (pass.statistics) g.output(statistics, *pass.statistics);
    const Value probabilities = a.rescaled(a.masked_at_random(g.divide(exponentials, total)));
    g.output(g.matmul(a.narrowed(probabilities), g.input(pass.v), {a.queries_, {}, a.keys_}),
             pass.o);
    return g;
  }

  /// `row_means` is a float temporary of the statistics' shape. With a float temporary for `dq`,
  /// cuDNN adds to it with atomics; without, it is deterministic, and keeps all the scores instead.
  static CudnnGraph backward(const AttentionPass& pass, const TensorRef& row_means,
                             const std::optional<TensorRef>& dq_total) {
    AttentionGraph a(pass, /*deterministic=*/!dq_total);
    CudnnGraph& g = a.g_;
    const AttentionPass::Gradients& gradients = *pass.gradients;
    const Value d_o = g.input(gradients.d_o);
    const Value mean = g.multiply(g.sum(g.multiply(d_o, g.input(pass.o)), a.rows_),
                                  a.real(1 - pass.scores.dropout()));
    g.output(mean, row_means);

    const Value p = g.exp(a.mask_by_distance(g.subtract(a.scores(), g.input(*pass.statistics))));
    a.store_for_keys(a.rescaled(a.masked_at_random(p)), d_o, gradients.dv);

    const Value dp =
        a.masked_at_random(g.matmul(d_o, g.input(transposed(pass.v)), {a.queries_, a.keys_, {}}));
    const Value ds = g.multiply(a.rescaled(g.multiply(g.subtract(dp, mean), p)), a.scale_);
    a.store_for_keys(ds, a.q_, gradients.dk);

    Value dq = g.matmul(ds, g.transposed(a.transposed_k_), {a.queries_, {}, a.keys_});
    if (dq_total) {
      g.output(dq, *dq_total);
      dq = g.identity(dq);
    }
    g.output(dq, gradients.dq);
    return g;
  }

 private:
  AttentionGraph(const AttentionPass& pass, bool deterministic)
      : pass_(pass),
        rows_(pass.q.shape().with(3, 1)),
        q_(g_.input(pass.q)),
        transposed_k_(g_.input(transposed(pass.k))),
        scale_(real(pass.scores.scale())) {
    g_.set_job(job_of(pass, deterministic));
    if (pass.key_lengths) {
      const Layout per_sequence{rows_[0], 1, 1, 1};
      queries_ = g_.input(pass.query_lengths->as(per_sequence));
      keys_ = g_.input(pass.key_lengths->as(per_sequence));
    }
    if (const double dropout = pass.scores.dropout(); dropout > 0) {
      const auto word = [&](std::int64_t i) {
        return g_.input(pass.random->narrowed(0, i, 1).as({1, 1, 1, 1}));
      };
      const Value seed = word(0);
      kept_ = g_.bernoulli(1 - dropout, seed, word(1), pass.scores.shape());
      kept_scale_ = real(1 / (1 - dropout));
    }
  }

  static AttentionJob job_of(const AttentionPass& pass, bool deterministic) {
    const Scores& spec = pass.scores;
    const Shape &q = pass.q.shape(), &k = pass.k.shape();
    AttentionJob job{q[2], pass.gradients.has_value(), deterministic};
    job.sliding_window = spec.keys_before().has_value();
    job.causal = spec.keys_after().has_value();
    job.plain = !pass.key_lengths && !pass.bias && !spec.shifts_diagonal();
    job.bias = pass.bias.has_value();
    job.float_bias = pass.bias && pass.bias->type == DataType::float32;
    job.dropout = spec.dropout();
    job.grouped = q[1] != k[1];
    job.key_size = q[3];
    job.value_size = pass.v.shape()[3];
    job.heads = counted(q[0] * q[1]);
    job.keys = counted(k[2]) * (job.causal ? 0.6 : 1);
    job.head_sizes = counted(job.key_size + job.value_size);
    return job;
  }

  Value real(double value) { return g_.constant(static_cast<float>(value), 4); }
  Value integer(std::int64_t value) { return g_.constant(static_cast<std::int32_t>(value), 4); }
  Value narrowed(Value value) { return g_.rounded_to(pass_.q.type, value); }
  Value masked_at_random(Value value) { return kept_ ? g_.multiply(value, *kept_) : value; }
  Value rescaled(Value value) { return kept_scale_ ? g_.multiply(value, *kept_scale_) : value; }

  Value shown_where(Value condition, Value scores) {
    // Before 9.10, cuDNN knows a mask by the lowest finite value.
    constexpr std::uint32_t minus_infinity = 0xff800000;
    constexpr std::uint32_t lowest = 0xff7fffff;
    return g_.select(condition, scores,
                     g_.constant_bits(DataType::float32,
                                      cudnnGetVersion() < 91000 ? lowest : minus_infinity, 4));
  }

  Value scores() {
    Value scores = g_.multiply(g_.matmul(q_, transposed_k_, {queries_, keys_, {}}), scale_);
    if (pass_.bias) scores = g_.add(scores, g_.input(*pass_.bias));
    if (!keys_) return scores;
    const Value is_query = g_.less(g_.index_along(2, scores), *queries_);
    return shown_where(g_.both(is_query, g_.less(g_.index_along(3, scores), *keys_)), scores);
  }

  Value mask_by_distance(Value scores) {
    const Scores& spec = pass_.scores;
    const bool bottom_right = spec.shifts_diagonal();
    const std::int64_t queries = spec.shape()[2];
    const std::int64_t keys = spec.shape()[3];
    if (const auto& after = spec.keys_after()) {
      Value last = g_.index_along(2, scores);
      if (bottom_right) {
        last = g_.add(last, keys_ ? *keys_ : integer(keys));
        last = g_.subtract(last, queries_ ? *queries_ : integer(queries));
      }
      if (*after > 0) last = g_.add(last, integer(*after));
      scores = shown_where(g_.at_least(last, g_.index_along(3, scores)), scores);
    }
    if (const auto& before = spec.keys_before()) {
      const Value row = g_.index_along(2, scores);
      Value reach = g_.index_along(3, scores);
      if (bottom_right && keys_) {
        reach = g_.add(g_.subtract(g_.add(reach, integer(*before + 1)), *keys_), *queries_);
      } else {
        reach = g_.add(
            reach, real(static_cast<double>(*before + 1 + (bottom_right ? queries - keys : 0))));
      }
      scores = shown_where(g_.greater(reach, row), scores);
    }
    return scores;
  }

  /// `result = weights' rows`, summed over the query heads that share a key head.
  void store_for_keys(Value weights, Value rows, const TensorRef& result) {
    Value product = g_.matmul(narrowed(g_.transposed(weights)), rows, {keys_, {}, queries_});
    if (result.shape()[1] != rows_[1]) product = g_.sum(narrowed(product), result.shape());
    g_.output(product, result);
  }

  const AttentionPass& pass_;
  CudnnGraph g_;
  Shape rows_;
  Value q_, transposed_k_, scale_;
  std::optional<Value> queries_, keys_, kept_, kept_scale_;
};

}  // namespace safednn::detail
