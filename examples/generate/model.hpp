#pragma once

// A Llama-family model, with the names that transformers gives its weights.

#include <cstdint>
#include <functional>
#include <optional>
#include <safednn/safednn.hpp>
#include <string>
#include <utility>

namespace sd = safednn;

namespace llama {

struct Architecture {
  sd::DataType type;
  std::int64_t words = 0, width = 0, hidden = 0, layers = 0;
  std::int64_t heads = 0, key_heads = 0, head_size = 0;
  double epsilon = 0;
  bool tied_embeddings = false, qkv_bias = false, output_bias = false, mlp_bias = false;
  std::optional<std::int64_t> window{};
  sd::RotaryBuilder<void> rotary = sd::rotary(type);
};

/// Adds the tensor of that name to the graph.
using Source = std::function<sd::Symbol(const std::string& name, const sd::Shape& shape)>;

/// Writes the model into a graph.
class Model {
 public:
  /// `caches` gives state for `capacity` tokens. Without it, each call is a whole sequence.
  Model(sd::Graph graph, Architecture architecture, Source weights, Source caches = nullptr,
        std::int64_t capacity = 0)
      : g_(std::move(graph)),
        a_(std::move(architecture)),
        weights_(std::move(weights)),
        caches_(std::move(caches)),
        capacity_(capacity),
        embeddings_(weights_("model.embed_tokens.weight", {a_.words, a_.width})) {}

  /// From `ids` (batch, tokens), of which the first are at `positions` (batch), to (batch, tokens,
  /// width).
  sd::Symbol features(const sd::Symbol& ids, const sd::Symbol& positions) {
    const sd::Symbol lengths = positions + ids.shape()[1];
    sd::Symbol x = g_.apply(sd::embedding(a_.type), ids, embeddings_);
    for (std::int64_t i = 0; i < a_.layers; ++i) {
      const std::string layer = "model.layers." + std::to_string(i) + '.';
      x += attend(norm(x, layer + "input_layernorm"), positions, lengths, layer + "self_attn.");
      x += feed_forward(norm(x, layer + "post_attention_layernorm"), layer + "mlp.");
    }
    return x;
  }

  /// From the features of any tokens to (batch, tokens, words).
  sd::Symbol logits(const sd::Symbol& x) {
    return g_.apply(
        sd::linear(a_.type), norm(x, "model.norm"),
        a_.tied_embeddings ? embeddings_ : weights_("lm_head.weight", {a_.words, a_.width}));
  }

 private:
  sd::Symbol attend(const sd::Symbol& x, const sd::Symbol& positions, const sd::Symbol& lengths,
                    const std::string& name) {
    const std::int64_t batch = x.shape()[0], tokens = x.shape()[1];
    const auto project = [&](const char* part, std::int64_t heads) {
      return linear(x, name + part, heads * a_.head_size, a_.qkv_bias)
          .reshaped({batch, tokens, heads, a_.head_size})
          .permuted({0, 2, 1, 3});
    };
    sd::Symbol q = project("q_proj", a_.heads);
    sd::Symbol k = project("k_proj", a_.key_heads), v = project("v_proj", a_.key_heads);
    q = g_.apply(a_.rotary, q, {sd::positions(positions)});
    k = g_.apply(a_.rotary, k, {sd::positions(positions)});
    k = with_past(k, positions, name + "keys");
    v = with_past(v, positions, name + "values");

    auto attention = sd::attention(a_.type).causal(sd::Diagonal::bottom_right);
    if (a_.window) attention = attention.sliding_window(*a_.window);
    const sd::Symbol attended = g_.apply(attention, q, k, v, {sd::key_lengths(lengths)})
                                    .permuted({0, 2, 1, 3})
                                    .reshaped({batch, tokens, a_.heads * a_.head_size});
    return linear(attended, name + "o_proj", a_.width, a_.output_bias);
  }

  sd::Symbol with_past(const sd::Symbol& x, const sd::Symbol& positions, const std::string& name) {
    if (!caches_) return x;
    sd::Symbol cache = caches_(name, x.shape().with(2, capacity_));
    g_.apply_all(sd::cache_append(a_.type), {x, cache}, {sd::positions(positions)});
    return cache;
  }

  sd::Symbol feed_forward(const sd::Symbol& x, const std::string& name) {
    const sd::Symbol gate = linear(x, name + "gate_proj", a_.hidden, a_.mlp_bias);
    const sd::Symbol up = linear(x, name + "up_proj", a_.hidden, a_.mlp_bias);
    return linear(activate(sd::Activation::swish(), gate) * up, name + "down_proj", a_.width,
                  a_.mlp_bias);
  }

  sd::Symbol linear(const sd::Symbol& x, const std::string& name, std::int64_t outputs,
                    bool has_bias) {
    const sd::Symbol weight = weights_(name + ".weight", {outputs, x.shape()[2]});
    if (!has_bias) return g_.apply(sd::linear(a_.type), x, weight);
    return g_.apply(sd::linear(a_.type), x, weight,
                    {sd::bias(weights_(name + ".bias", {outputs}))});
  }

  sd::Symbol norm(const sd::Symbol& x, const std::string& name) {
    return g_.apply(sd::rms_norm(a_.type).epsilon(a_.epsilon), x,
                    {sd::scale(weights_(name + ".weight", {a_.width}))});
  }

  sd::Graph g_;
  Architecture a_;
  Source weights_, caches_;
  std::int64_t capacity_;
  sd::Symbol embeddings_;
};

}  // namespace llama
