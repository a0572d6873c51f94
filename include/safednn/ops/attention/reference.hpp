#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/ops/attention/spec.hpp"
#include "safednn/ops/dropout/reference.hpp"
#include "safednn/reference/operands.hpp"
#include "safednn/reference/sequences.hpp"

namespace safednn {
namespace reference {

/// The named operands of an attention. Each must be given exactly if the spec has it.
struct ScoreOperands {
  std::optional<HostTensor<double>> bias{};
  std::optional<HostTensor<double>> mask{};  ///< Boolean or additive, as the spec says.
  std::optional<HostTensor<std::int32_t>> query_lengths{};
  std::optional<HostTensor<std::int32_t>> key_lengths{};

  /// For dropout, as in `forward(DropoutSpec...)`. cuDNN's fused kernel draws other numbers.
  std::optional<RandomState> random{};

  /// Instead: which scores (B, H, queries, keys) dropout keeps.
  std::optional<HostTensor<std::uint8_t>> kept{};

  std::optional<HostTensor<std::int32_t>> query_offsets{};
  std::optional<HostTensor<std::int32_t>> key_offsets{};
  std::optional<HostTensor<std::int32_t>> pages{};
  std::optional<HostTensor<double>> slopes{};
  std::optional<HostTensor<double>> sinks{};
};

template <class T>
struct AttentionGradients {
  HostTensor<T> query;
  HostTensor<T> key;
  HostTensor<T> value;
  std::optional<HostTensor<T>> bias{};  ///< With `bias_gradient()`.
  std::optional<HostTensor<T>> sinks{};
};

}  // namespace reference

namespace detail {

/// Attention over row-major (B, H, S, D) values, one query at a time.
class HostAttention {
 public:
  using Values = std::vector<double>;

  struct Gradients {
    Values q, k, v, bias, sinks;
  };

  HostAttention(DataType type, const Scores& scores, const reference::ScoreOperands& operands,
                const Shape& value, std::int64_t head_size, Values q, Values k, Values v)
      : scores_(scores),
        has_float_scores_(type != DataType::float64),
        heads_(scores.shape()[1]),
        group_(heads_ / value[1]),
        keys_(scores.shape()[3]),
        head_size_(static_cast<std::size_t>(head_size)),
        value_size_(static_cast<std::size_t>(value[3])),
        q_(std::move(q)),
        k_(std::move(k)),
        v_(std::move(v)),
        bias_(spread("bias", operands.bias, scores.bias())),
        mask_(spread("mask", operands.mask, scores.mask())),
        slopes_(per_head("slopes", operands.slopes, scores.has_alibi())),
        sinks_(per_head("sinks", operands.sinks, scores.has_sinks())),
        queries_("query", scores.sequences(), scores.shape(),
                 {operands.query_lengths, scores.has_query_lengths()},
                 {operands.query_offsets, scores.has_query_offsets()}),
        key_rows_(
            "key", scores.sequences(), value, {operands.key_lengths, scores.has_key_lengths()},
            {operands.key_offsets, scores.has_key_offsets()}, operands.pages, scores.pages()) {
    if (operands.kept) {
      dropout_ = exact_values("kept", *operands.kept, scores.shape());
      for (double& factor : dropout_) factor = factor != 0 ? 1 / (1 - scores.dropout()) : 0;
    } else if (scores.dropout() > 0) {
      dropout_ = dropout_factors(scores.dropout(), starting_state(operands.random, scores.seed()),
                                 scores.shape());
    }
  }

  [[nodiscard]] Values forward() const {
    Values o(q_.size() / head_size_ * value_size_);
    for_each_query([&](const Row& row) {
      for (const Weight& w : row.weights)
        add(o, row.query, w.probability * w.dropout, v_, w.key, value_size_);
    });
    return o;
  }

  /// A flash kernel takes each row's mean from the output as it was stored; given that as `o`, so
  /// does this.
  [[nodiscard]] Gradients backward(const Values& d_o, const Values& o = {}) const {
    Gradients d{Values(q_.size()), Values(k_.size()), Values(v_.size()), {}, Values(sinks_.size())};
    Values of_scores(scores_.has_bias_gradient() ? bias_.size() : 0);
    for_each_query([&](const Row& row) {
      const auto dp = [&](const Weight& w) {
        return w.dropout * dot(d_o, row.query, v_, w.key, value_size_);
      };
      double mean = 0;
      for (const Weight& w : row.weights) mean += w.probability * dp(w);
      if (!o.empty()) mean = dot(d_o, row.query, o, row.query, value_size_);
      if (!sinks_.empty()) d.sinks[row.head] -= row.sunk * mean;
      for (const Weight& w : row.weights) {
        const double ds = w.probability * (dp(w) - mean);
        if (!of_scores.empty()) of_scores[w.place] = ds;
        add(d.q, row.query, w.slope * ds, k_, w.key, head_size_);
        add(d.k, w.key, w.slope * ds, q_, row.query, head_size_);
        add(d.v, w.key, w.probability * w.dropout, d_o, row.query, value_size_);
      }
    });
    if (!scores_.has_bias_gradient()) return d;
    const Shape& bias = scores_.bias()->shape();
    d.bias.resize(static_cast<std::size_t>(bias.element_count()));
    auto next = of_scores.begin();
    for_each_offset(Layout(bias).broadcast_to(scores_.shape()),
                    [&](std::size_t i) { d.bias[i] += *next++; });
    return d;
  }

 private:
  /// What one query gives to one key that it sees.
  struct Weight {
    std::size_t key;    ///< As a row of its tensor.
    std::size_t place;  ///< Among all the scores.
    double probability;
    double dropout;
    double slope;  ///< Of the score, by the product.
  };

  struct Row {
    std::size_t query, head;
    std::vector<Weight> weights{};
    double sunk = 0;  ///< The sink's probability.
  };

  static double dot(const Values& a, std::size_t i, const Values& b, std::size_t j,
                    std::size_t size) {
    double sum = 0;
    for (std::size_t d = 0; d < size; ++d) sum += a[i * size + d] * b[j * size + d];
    return sum;
  }

  static void add(Values& to, std::size_t i, double factor, const Values& from, std::size_t j,
                  std::size_t size) {
    for (std::size_t d = 0; d < size; ++d) to[i * size + d] += factor * from[j * size + d];
  }

  template <class Visit>
  void for_each_query(const Visit& visit) const {
    for (std::int64_t sequence = 0; sequence < scores_.sequences(); ++sequence) {
      for (std::int64_t head = 0; head < heads_; ++head) {
        for (std::int64_t query = 0; query < queries_.length(sequence); ++query)
          visit(softmax(scores_of(sequence, head, query)));
      }
    }
  }

  /// With scores in place of the probabilities.
  [[nodiscard]] Row scores_of(std::int64_t sequence, std::int64_t head, std::int64_t query) const {
    const std::int64_t queries = queries_.length(sequence), keys = key_rows_.length(sequence);
    const Scores::Range range = scores_.visible(query, queries, keys);
    const bool boolean = scores_.mask_type() == DataType::uint8;
    Row row{queries_.row(sequence, head, query), static_cast<std::size_t>(head)};
    for (std::int64_t column = range.first; column < range.end; ++column) {
      const std::size_t key = key_rows_.row(sequence, head / group_, column);
      const auto at = static_cast<std::size_t>(Integer(row.query) * keys_ + column);
      const auto distance =
          static_cast<double>(std::abs(scores_.own_key(query, queries, keys) - column));
      const double offset =
          swamped((bias_.empty() ? 0 : bias_[at]) + (mask_.empty() || boolean ? 0 : mask_[at]) -
                  (slopes_.empty() ? 0 : slopes_[row.head] * distance));
      const bool minus_infinity = magnitude_bits(offset) == infinity_bits && std::signbit(offset);
      if (minus_infinity || (!mask_.empty() && boolean && mask_[at] == 0)) continue;
      double score = scores_.scale() * dot(q_, row.query, k_, key, head_size_),
             slope = scores_.scale();
      if (const auto& cap = scores_.soft_cap()) {
        const double share = std::tanh(score / *cap);
        score = *cap * share;
        slope *= 1 - share * share;
      }
      score += offset;
      row.weights.push_back({key, at, std::abs(offset) < swamping_score ? score : swamped(score),
                             dropout_.empty() ? 1 : dropout_[at], slope});
    }
    return row;
  }

  [[nodiscard]] Row softmax(Row row) const {
    if (row.weights.empty()) return row;
    double most = sinks_.empty() ? row.weights[0].probability : sinks_[row.head];
    for (const Weight& w : row.weights) most = std::max(most, w.probability);
    double total = row.sunk = sinks_.empty() ? 0 : std::exp(sinks_[row.head] - most);
    for (Weight& w : row.weights) total += w.probability = std::exp(w.probability - most);
    for (Weight& w : row.weights) w.probability /= total;
    row.sunk /= total;
    return row;
  }

  /// Scores are float in every type but double. So a mask of -1e9 on a whole row leaves nothing of
  /// its products, and the row is uniform.
  [[nodiscard]] double swamped(double score) const {
    return has_float_scores_ && std::abs(score) >= swamping_score ? element_cast<float>(score)
                                                                  : score;
  }

  /// One value per score, or none.
  [[nodiscard]] Values spread(const char* name, const std::optional<HostTensor<double>>& operand,
                              const std::optional<Layout>& layout) const {
    const Values values = optional_values(name, operand, layout);
    Values result;
    if (!layout) return result;
    for_each_offset(Layout(layout->shape()).broadcast_to(scores_.shape()),
                    [&](std::size_t i) { result.push_back(values[i]); });
    return result;
  }

  [[nodiscard]] Values per_head(const char* name, const std::optional<HostTensor<double>>& operand,
                                bool expected) const {
    return optional_values(name, operand, expected ? std::optional(Layout{heads_}) : std::nullopt);
  }

  Scores scores_;
  bool has_float_scores_;
  std::int64_t heads_, group_, keys_;
  std::size_t head_size_, value_size_;
  Values q_, k_, v_, bias_, mask_, slopes_, sinks_, dropout_;
  HostSequences queries_, key_rows_;
};

template <class T>
HostAttention host_attention(const AttentionSpec& spec, const HostTensor<T>& q,
                             const HostTensor<T>& k, const HostTensor<T>& v,
                             const reference::ScoreOperands& operands) {
  return {spec.type(),
          spec.scores(),
          operands,
          spec.value().shape(),
          spec.query().shape()[3],
          exact_values("query", q, spec.query()),
          exact_values("key", k, spec.key()),
          exact_values("value", v, spec.value())};
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const AttentionSpec& spec, const HostTensor<T>& query,
                                    const HostTensor<T>& key, const HostTensor<T>& value,
                                    const ScoreOperands& operands = {}) {
  return detail::rounded<T>(spec.output(),
                            detail::host_attention(spec, query, key, value, operands).forward());
}

template <class T>
[[nodiscard]] AttentionGradients<T> backward(const AttentionSpec& spec, const HostTensor<T>& query,
                                             const HostTensor<T>& key, const HostTensor<T>& value,
                                             const HostTensor<T>& output_gradient,
                                             const ScoreOperands& operands = {}) {
  detail::HostAttention::Gradients d =
      detail::host_attention(spec, query, key, value, operands)
          .backward(detail::exact_values("output gradient", output_gradient, spec.output()));
  AttentionGradients<T> all{detail::rounded<T>(spec.query(), std::move(d.q)),
                            detail::rounded<T>(spec.key(), std::move(d.k)),
                            detail::rounded<T>(spec.value(), std::move(d.v))};
  const Scores& scores = spec.scores();
  if (scores.has_bias_gradient()) all.bias = detail::rounded<T>(*scores.bias(), std::move(d.bias));
  if (scores.has_sinks()) all.sinks = detail::rounded<T>({scores.shape()[1]}, std::move(d.sinks));
  return all;
}

}  // namespace reference
}  // namespace safednn
