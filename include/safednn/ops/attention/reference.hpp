#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/ops/attention/spec.hpp"
#include "safednn/ops/dropout/reference.hpp"
#include "safednn/reference/operands.hpp"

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
};

template <class T>
struct AttentionGradients {
  HostTensor<T> query;
  HostTensor<T> key;
  HostTensor<T> value;
};

}  // namespace reference

namespace detail {

/// Attention over row-major (B, H, S, D) values, one query at a time.
class HostAttention {
 public:
  using Values = std::vector<double>;

  HostAttention(DataType type, const Scores& scores, const reference::ScoreOperands& operands,
                const Shape& value, std::int64_t head_size, Values q, Values k, Values v)
      : scores_(scores),
        has_float_scores_(type != DataType::float64),
        heads_(scores.shape()[1]),
        key_heads_(value[1]),
        queries_(scores.shape()[2]),
        keys_(scores.shape()[3]),
        head_size_(static_cast<std::size_t>(head_size)),
        value_size_(static_cast<std::size_t>(value[3])),
        q_(std::move(q)),
        k_(std::move(k)),
        v_(std::move(v)),
        bias_(spread("bias", operands.bias, scores.bias())),
        mask_(spread("mask", operands.mask, scores.mask())),
        query_lengths_(
            lengths("query_lengths", operands.query_lengths, scores.has_query_lengths(), queries_)),
        key_lengths_(
            lengths("key_lengths", operands.key_lengths, scores.has_key_lengths(), keys_)) {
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
    for_each_query([&](std::size_t query, const std::vector<Weight>& weights) {
      for (const Weight& w : weights)
        add(o, query, w.probability * w.dropout, v_, w.key, value_size_);
    });
    return o;
  }

  /// The gradients of the query, the key and the value. A flash kernel takes each row's mean from
  /// the output as it was stored; given that as `o`, so does this.
  [[nodiscard]] std::array<Values, 3> backward(const Values& d_o, const Values& o = {}) const {
    Values dq(q_.size());
    Values dk(k_.size());
    Values dv(v_.size());
    for_each_query([&](std::size_t query, const std::vector<Weight>& weights) {
      const auto dp = [&](const Weight& w) {
        return w.dropout * dot(d_o, query, v_, w.key, value_size_);
      };
      double mean = 0;
      for (const Weight& w : weights) mean += w.probability * dp(w);
      if (!o.empty()) mean = dot(d_o, query, o, query, value_size_);
      for (const Weight& w : weights) {
        const double ds = scores_.scale() * w.probability * (dp(w) - mean);
        add(dq, query, ds, k_, w.key, head_size_);
        add(dk, w.key, ds, q_, query, head_size_);
        add(dv, w.key, w.probability * w.dropout, d_o, query, value_size_);
      }
    });
    return {std::move(dq), std::move(dk), std::move(dv)};
  }

 private:
  /// What one query gives to one key that it sees. Both are counted as rows of their tensors.
  struct Weight {
    std::size_t key;
    double probability;
    double dropout;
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
    for (std::int64_t query = 0; query < scores_.shape()[0] * heads_ * queries_; ++query) {
      visit(static_cast<std::size_t>(query), weights_of(query));
    }
  }

  [[nodiscard]] std::vector<Weight> weights_of(std::int64_t query) const {
    const auto batch = static_cast<std::size_t>(query / queries_ / heads_);
    const std::int64_t key_head = query / queries_ / (heads_ / key_heads_);
    const Scores::Range range =
        scores_.visible(query % queries_, query_lengths_[batch], key_lengths_[batch]);
    const bool boolean = scores_.mask_type() == DataType::uint8;
    std::vector<Weight> weights;
    for (std::int64_t column = range.first; column < range.end; ++column) {
      const auto key = static_cast<std::size_t>(key_head * keys_ + column);
      const auto at = static_cast<std::size_t>(query * keys_ + column);
      const double offset =
          swamped((bias_.empty() ? 0 : bias_[at]) + (mask_.empty() || boolean ? 0 : mask_[at]));
      const bool minus_infinity = magnitude_bits(offset) == infinity_bits && std::signbit(offset);
      if (minus_infinity || (!mask_.empty() && boolean && mask_[at] == 0)) continue;
      const double score =
          scores_.scale() * dot(q_, static_cast<std::size_t>(query), k_, key, head_size_) + offset;
      weights.push_back({key, std::abs(offset) < swamping_score ? score : swamped(score),
                         dropout_.empty() ? 1 : dropout_[at]});
    }
    double most = weights.empty() ? 0 : weights[0].probability;
    for (const Weight& w : weights) most = std::max(most, w.probability);
    double total = 0;
    for (Weight& w : weights) total += w.probability = std::exp(w.probability - most);
    for (Weight& w : weights) w.probability /= total;
    return weights;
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

  /// One per sequence.
  [[nodiscard]] std::vector<std::int64_t> lengths(
      const char* name, const std::optional<HostTensor<std::int32_t>>& operand, bool expected,
      std::int64_t most) const {
    const Layout layout{scores_.shape()[0]};
    const Values given =
        optional_values(name, operand, expected ? std::optional(layout) : std::nullopt);
    std::vector<std::int64_t> result(static_cast<std::size_t>(layout.element_count()), most);
    for (std::size_t i = 0; i < given.size(); ++i) {
      result[i] = std::llround(given[i]);
      require(result[i] >= 0 && result[i] <= most, [&] {
        return message("reference: ", name, " holds ", result[i], " for sequence ", i,
                       ". Give a length from 0 to ", most, '.');
      });
    }
    return result;
  }

  Scores scores_;
  bool has_float_scores_;
  std::int64_t heads_, key_heads_, queries_, keys_;
  std::size_t head_size_, value_size_;
  Values q_, k_, v_, bias_, mask_, dropout_;
  std::vector<std::int64_t> query_lengths_, key_lengths_;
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
  auto [dq, dk, dv] =
      detail::host_attention(spec, query, key, value, operands)
          .backward(detail::exact_values("output gradient", output_gradient, spec.output()));
  return {detail::rounded<T>(spec.query(), std::move(dq)),
          detail::rounded<T>(spec.key(), std::move(dk)),
          detail::rounded<T>(spec.value(), std::move(dv))};
}

}  // namespace reference
}  // namespace safednn
