#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/ops/attention/reference.hpp"
#include "safednn/ops/multi_head_attention/weights_spec.hpp"

namespace safednn {
namespace reference {

template <class T>
struct MultiHeadAttentionGradients {
  std::vector<HostTensor<T>> inputs;  ///< One for each input.
  HostAttentionWeights<T> weights;
};

}  // namespace reference

namespace detail {

/// An attention layer, run forward when it is made.
class HostLayer {
 public:
  using Values = std::vector<double>;

  template <class T>
  HostLayer(const MultiHeadAttentionSpec& spec, const HostAttentionWeights<T>& weights,
            const std::vector<HostTensor<T>>& inputs, const reference::ScoreOperands& operands)
      : spec_(spec), weights_(weights.template as<double>()) {
    require(inputs.size() == spec.input_count(), [&] {
      return message("reference: there are ", inputs.size(), " inputs, but the spec has ",
                     spec.input_count(),
                     ". Pass the query, then the key and the value if the builder was given them.");
    });
    for (const Projection projection : projections)
      check_projection(spec, projection, weights[projection]);
    std::array<Values, 3> heads;
    for (std::size_t i = 0; i < 3; ++i) {
      sources_[i] = exact_values("an input", inputs[spec.source_of(projections[i])],
                                 spec.input(projections[i]));
      heads[i] = exchange_heads(project(projections[i]), spec.heads_of(projections[i]), true);
    }
    attention_.emplace(spec.type(), spec.scores(), operands, spec.heads_of(Projection::value),
                       spec.head_size(), std::move(heads[0]), std::move(heads[1]),
                       std::move(heads[2]));
    sources_[3] = exchange_heads(attention_->forward(), spec.heads_of(Projection::output), false);
    if (spec.output_dropout() > 0) {  // It draws after the attention.
      RandomState state = starting_state(operands.random, spec.scores().seed());
      state.offset += static_cast<std::uint64_t>(spec.scores().draws());
      dropout_ = dropout_factors(spec.output_dropout(), state, spec.output());
    }
  }

  [[nodiscard]] Values output() const {
    Values y = project(Projection::output);
    apply_factors(y, dropout_);
    if (spec_.has_residual()) add(y, sources_[0]);
    return y;
  }

  /// `attended` is (B, S, H * Dv), and as `o` is to `HostAttention::backward`.
  template <class T>
  [[nodiscard]] reference::MultiHeadAttentionGradients<T> backward(
      const Values& dy, const Values& attended = {}) const {
    HostAttentionWeights<double> dw;
    Values dropped = dy;
    apply_factors(dropped, dropout_);
    const Shape heads = spec_.heads_of(Projection::output);
    const HostAttention::Gradients d = attention_->backward(
        exchange_heads(project_back(Projection::output, dropped, dw), heads, true),
        attended.empty() ? attended : exchange_heads(attended, heads, true));
    const std::array d_heads{&d.q, &d.k, &d.v};
    std::vector<Values> dx(spec_.input_count());
    if (spec_.has_residual()) dx[0] = dy;
    for (std::size_t i = 0; i < 3; ++i) {
      const Projection projection = projections[i];
      add(dx[spec_.source_of(projection)],
          project_back(projection, exchange_heads(*d_heads[i], spec_.heads_of(projection), false),
                       dw));
    }
    reference::MultiHeadAttentionGradients<T> result{{}, dw.cast<T>()};
    for (std::size_t i = 0; i < dx.size(); ++i)
      result.inputs.push_back(rounded<T>(spec_.input(projections[i]), std::move(dx[i])));
    return result;
  }

 private:
  static void add(Values& to, const Values& from) {
    to.resize(from.size());
    for (std::size_t i = 0; i < from.size(); ++i) to[i] += from[i];
  }

  /// From (B, S, H * D) to `heads`, which is (B, H, S, D), or back.
  static Values exchange_heads(const Values& values, const Shape& heads, bool split) {
    Values result(values.size());
    std::size_t next = 0;
    for_each_offset(Layout{heads[0], heads[2], heads[1], heads[3]}.permuted({0, 2, 1, 3}),
                    [&](std::size_t joined) {
                      result[split ? next : joined] = values[split ? joined : next];
                      ++next;
                    });
    return result;
  }

  /// Calls `visit(x, w, y)` with the offsets of every term of a projection's `y += x * w`.
  template <class Visit>
  void for_each_term(Projection projection, const Visit& visit) const {
    const auto outputs = static_cast<std::size_t>(spec_.weight(projection)[0]);
    const auto inputs = static_cast<std::size_t>(spec_.weight(projection)[1]);
    for (std::size_t row = 0; row < sources_[index_of(projection)].size() / inputs; ++row) {
      for (std::size_t o = 0; o < outputs; ++o) {
        for (std::size_t i = 0; i < inputs; ++i)
          visit(row * inputs + i, o * inputs + i, row * outputs + o);
      }
    }
  }

  [[nodiscard]] Values project(Projection projection) const {
    const Values& x = sources_[index_of(projection)];
    const HostLinear<double>& part = weights_[projection];
    const double* const w = part.weight.values().data();
    const Shape& shape = part.weight.shape();
    Values y(x.size() / static_cast<std::size_t>(shape[1]) * static_cast<std::size_t>(shape[0]));
    for_each_term(projection,
                  [&](std::size_t i, std::size_t j, std::size_t k) { y[k] += x[i] * w[j]; });
    for (std::size_t k = 0; part.bias && k < y.size(); ++k)
      y[k] += part.bias->values()[k % static_cast<std::size_t>(shape[0])];
    return y;
  }

  /// The gradient of a projection's input. Those of its weights go to `gradients`.
  [[nodiscard]] Values project_back(Projection projection, const Values& dy,
                                    HostAttentionWeights<double>& gradients) const {
    const Values& x = sources_[index_of(projection)];
    const double* const w = weights_[projection].weight.values().data();
    const Shape shape = spec_.weight(projection);
    Values dx(x.size());
    Values dw = zeros_for(shape);
    Values db = zeros_for({shape[0]});
    for_each_term(projection, [&](std::size_t i, std::size_t j, std::size_t k) {
      dx[i] += dy[k] * w[j];
      // An unused row has zeros on one side, and may have anything on the other.
      if (dy[k] != 0 && x[i] != 0) dw[j] += dy[k] * x[i];
    });
    for (std::size_t k = 0; k < dy.size(); ++k) db[k % db.size()] += dy[k];
    gradients[projection].weight = HostTensor<double>(shape, std::move(dw));
    if (spec_.has_projection_bias())
      gradients[projection].bias = HostTensor<double>({shape[0]}, std::move(db));
    return dx;
  }

  const MultiHeadAttentionSpec& spec_;
  HostAttentionWeights<double> weights_;
  std::array<Values, 4> sources_;  // What each projection is applied to.
  std::optional<HostAttention> attention_;
  Values dropout_;
};

}  // namespace detail

namespace reference {

/// `inputs` has the query, then the key and the value if the builder was given them.
template <class T>
[[nodiscard]] HostTensor<T> forward(const MultiHeadAttentionSpec& spec,
                                    const HostAttentionWeights<T>& weights,
                                    const std::vector<HostTensor<std::decay_t<T>>>& inputs,
                                    const ScoreOperands& operands = {}) {
  return detail::rounded<T>(spec.output(),
                            detail::HostLayer(spec, weights, inputs, operands).output());
}

template <class T>
[[nodiscard]] MultiHeadAttentionGradients<T> backward(
    const MultiHeadAttentionSpec& spec, const HostAttentionWeights<T>& weights,
    const std::vector<HostTensor<std::decay_t<T>>>& inputs, const HostTensor<T>& output_gradient,
    const ScoreOperands& operands = {}) {
  return detail::HostLayer(spec, weights, inputs, operands)
      .backward<T>(detail::exact_values("output gradient", output_gradient, spec.output()));
}

}  // namespace reference
}  // namespace safednn
