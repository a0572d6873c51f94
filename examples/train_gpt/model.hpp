#pragma once

// GPT-2, with the names and the shapes that transformers gives its weights.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <safednn/safednn.hpp>
#include <string>

namespace sd = safednn;

namespace gpt {

using Weights = std::function<sd::HostTensor<float>(const std::string& name, const sd::Shape&)>;

struct Architecture {
  std::int64_t words = 50257, context = 1024, width = 768, layers = 12, heads = 12;
  sd::DataType type = sd::DataType::bfloat16;
  double dropout = 0;

  /// The embedding's. Tensor cores want a round number.
  [[nodiscard]] std::int64_t rows() const { return (words + 63) / 64 * 64; }
};

/// The mean cross-entropy of predicting `targets` from the `tokens` up to each. Both are (batch,
/// length).
inline sd::Symbol loss(sd::Graph& g, const Architecture& a, const Weights& weights,
                       const sd::Symbol& tokens, const sd::Symbol& targets) {
  const std::int64_t batch = tokens.shape()[0], length = tokens.shape()[1];
  const auto parameter = [&](const std::string& name, const sd::Shape& shape) {
    return g.parameter(weights(name, shape), name);
  };
  const auto norm = [&](const sd::Symbol& x, const std::string& name) {
    return g.apply(sd::layer_norm(a.type), x,
                   {sd::scale(parameter(name + ".weight", {a.width})),
                    sd::bias(parameter(name + ".bias", {a.width}))});
  };
  const auto linear = [&](const sd::Symbol& x, const std::string& name, std::int64_t outputs) {
    const sd::Symbol w = parameter(name + ".weight", {x.shape()[2], outputs});
    return g.apply(sd::linear(a.type), x, w.transposed(),
                   {sd::bias(parameter(name + ".bias", {outputs}))});
  };
  const auto drop = [&](const sd::Symbol& x) {
    return a.dropout > 0 ? g.apply(sd::dropout(a.type).probability(a.dropout).seed(1), x) : x;
  };

  const sd::Symbol embedding = parameter("wte.weight", {a.rows(), a.width});
  sd::Symbol x = g.apply(sd::embedding(a.type), tokens, embedding);
  x = drop(x + parameter("wpe.weight", {a.context, a.width}).slice(0, 0, length));
  for (std::int64_t layer = 0; layer < a.layers; ++layer) {
    const std::string name = "h." + std::to_string(layer) + '.';
    const sd::Symbol qkv = linear(norm(x, name + "ln_1"), name + "attn.c_attn", 3 * a.width)
                               .reshaped({batch, length, 3 * a.heads, a.width / a.heads})
                               .permuted({0, 2, 1, 3});
    const auto part = [&](int i) { return qkv.slice(1, i * a.heads, (i + 1) * a.heads); };
    const sd::Symbol heads = g.apply(sd::attention(a.type).causal().dropout(a.dropout).seed(1),
                                     part(0), part(1), part(2));
    x += drop(
        linear(heads.permuted({0, 2, 1, 3}).reshaped(x.shape()), name + "attn.c_proj", a.width));

    const sd::Symbol hidden = linear(norm(x, name + "ln_2"), name + "mlp.c_fc", 4 * a.width);
    x += drop(linear(activate(sd::Activation::gelu_tanh(), hidden), name + "mlp.c_proj", a.width));
  }
  sd::Symbol logits = g.apply(sd::linear(a.type), norm(x, "ln_f"), embedding);
  if (a.rows() > a.words) {
    sd::HostTensor<float> never({a.rows()});
    for (float& one : never.values().subspan(static_cast<std::size_t>(a.words)))
      one = -std::numeric_limits<float>::infinity();
    logits += g.constant(a.type, never);
  }
  return g.apply(sd::cross_entropy(a.type).axis(-1), logits, targets);
}

}  // namespace gpt
