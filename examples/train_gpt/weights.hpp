#pragma once

// What training starts from: random values, or a published model.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <safednn/io/safetensors.hpp>
#include <stdexcept>
#include <string>

#include "../generate/settings.hpp"
#include "model.hpp"

namespace gpt {

/// As in GPT-2's paper.
inline Weights random_weights(const Architecture& a, std::uint64_t seed) {
  return [layers = static_cast<double>(a.layers), next = seed << 20U](
             const std::string& name, const sd::Shape& shape) mutable {
    const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
    if (shape.rank() == 2)
      return sd::init::normal(++next, has("c_proj") ? 0.02 / std::sqrt(2 * layers) : 0.02)
          .values<float>(shape);
    sd::HostTensor<float> values(shape);
    std::fill(values.values().begin(), values.values().end(), has("bias") ? 0.0F : 1.0F);
    return values;
  };
}

inline void read_sizes(const std::filesystem::path& folder, Architecture& a) {
  llama::Settings config = llama::read_settings(folder / "config.json");
  config.allow_only("model_type", "gpt2");
  config.allow_only("activation_function", "gelu_new");
  config.allow_only("layer_norm_epsilon", 1e-5);
  for (const char* const key : {"scale_attn_weights", "tie_word_embeddings"})
    config.allow_only(key, true);
  for (const char* const key : {"scale_attn_by_inverse_layer_idx", "add_cross_attention"})
    config.allow_only(key, false);
  a.words = config.get<std::int64_t>("vocab_size");
  a.context = config.get<std::int64_t>("n_positions");
  a.width = config.get<std::int64_t>("n_embd");
  a.layers = config.get<std::int64_t>("n_layer");
  a.heads = config.get<std::int64_t>("n_head");
}

inline Weights published_weights(const std::filesystem::path& folder, const Architecture& a) {
  const sd::Safetensors file(folder / "model.safetensors");
  const std::string prefix = file.contains("transformer.wte.weight") ? "transformer." : "";
  return [file, prefix, words = a.words](const std::string& name, const sd::Shape& shape) {
    const sd::HostTensor<float> stored = file.load<float>(prefix + name);
    if (stored.shape() != (name == "wte.weight" ? shape.with(0, words) : shape))
      throw std::runtime_error(
          "the shape of " + name +
          " in model.safetensors does not suit config.json. Take both from one model.");
    sd::HostTensor<float> padded(shape);
    std::copy(stored.values().begin(), stored.values().end(), padded.values().begin());
    return padded;
  };
}

}  // namespace gpt
