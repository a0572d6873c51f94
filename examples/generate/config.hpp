#pragma once

// A model's config.json, as transformers 4 and 5 write it.

#include <cstdint>
#include <filesystem>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>

#include "model.hpp"
#include "settings.hpp"

namespace llama {

struct Config {
  Architecture architecture;
  std::int64_t longest;  ///< The most tokens in a sequence.
  std::set<std::int64_t> end_ids;
};

inline sd::RotaryBuilder<void> read_rotary(Settings& config, sd::DataType type) {
  config.ignore("rope_parameters");  // The older name wins, as in transformers.
  Settings rope = config.nested(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  config.allow_only("rope_interleaved", false);
  config.allow_only("use_mrope", false);
  for (Settings* const either : {&config, &rope}) either->allow_only("partial_rotary_factor", 1);

  auto rotary = sd::rotary(type).base(rope.get("rope_theta", config.get("rope_theta", 10000.0)));
  rope.ignore("type");
  const char* const key = rope.has("rope_type") ? "rope_type" : "type";
  const auto original_length = [&] {
    return rope.get("original_max_position_embeddings",
                    config.get<std::int64_t>("max_position_embeddings"));
  };
  if (rope[key] == "linear") {
    rotary = rotary.linear_scaling(rope.get<double>("factor"));
  } else if (rope[key] == "llama3") {
    rotary = rotary.llama3_scaling(rope.get<double>("factor"), rope.get<double>("low_freq_factor"),
                                   rope.get<double>("high_freq_factor"), original_length());
  } else if (rope[key] == "yarn") {
    rotary = rotary.yarn_scaling(rope.get<double>("factor"), original_length(),
                                 rope.get("beta_fast", 32.0), rope.get("beta_slow", 1.0),
                                 rope.get("truncate", true));
    if (rope.has("attention_factor"))
      rotary = rotary.amplitude(rope.get<double>("attention_factor"));
  } else {
    rope.require(!rope.has(key) || rope[key] == "default", key,
                 "The supported ones are default, linear, llama3 and yarn.");
  }
  rope.refuse_unread();
  return rotary;
}

/// What sets the families apart.
inline void read_family(Settings& config, Architecture& a) {
  if (config["model_type"] == "llama") {
    a.qkv_bias = a.output_bias = config.get("attention_bias", false);
    a.mlp_bias = config.get("mlp_bias", false);
  } else if (config["model_type"] == "mistral") {
    if (!config.mentions("sliding_window")) a.window = 4096;
    if (config.has("sliding_window")) a.window = config.get<std::int64_t>("sliding_window");
  } else {
    config.require(config["model_type"] == "qwen2", "model_type",
                   "The supported ones are llama, mistral and qwen2.");
    a.qkv_bias = true;
    config.allow_only("use_sliding_window", false);
    for (const char* const key : {"sliding_window", "max_window_layers"}) config.ignore(key);
    for (const Json& layer : config["layer_types"])
      config.require(layer == "full_attention", "layer_types", "Only full_attention is supported.");
  }
}

/// Throws for any setting that could change the logits, and that `Model` does not follow.
inline Config read_config(const std::filesystem::path& path, sd::DataType type) {
  Settings config = read_settings(path);
  Architecture a{type};
  read_family(config, a);
  a.words = config.get<std::int64_t>("vocab_size");
  a.width = config.get<std::int64_t>("hidden_size");
  a.hidden = config.get<std::int64_t>("intermediate_size");
  a.layers = config.get<std::int64_t>("num_hidden_layers");
  a.heads = config.get<std::int64_t>("num_attention_heads");
  a.key_heads = config.get("num_key_value_heads", a.heads);
  a.head_size = config.get("head_dim", a.width / a.heads);
  a.epsilon = config.get("rms_norm_eps", 1e-6);
  a.tied_embeddings = config.get("tie_word_embeddings", false);
  a.rotary = read_rotary(config, type);
  config.require(a.heads % a.key_heads == 0, "num_key_value_heads",
                 "It must divide num_attention_heads.");
  config.allow_only("hidden_act", "silu");

  Config result{a, config.get<std::int64_t>("max_position_embeddings"), {}};
  for (const Json& id : config["eos_token_id"]) {  // A number is a range of itself.
    config.require(id.is_number_integer(), "eos_token_id", "It must be an id, or a list of them.");
    result.end_ids.insert(id.get<std::int64_t>());
  }

  for (const char* const key :
       {"_attn_implementation_autoset", "_name_or_path", "architectures", "attention_dropout",
        "bos_token_id", "dtype", "initializer_range", "is_llama_config", "pad_token_id",
        "pretraining_tp", "torch_dtype", "transformers.js_config", "transformers_version",
        "unsloth_fixed", "unsloth_version", "use_cache"})
    config.ignore(key);
  config.refuse_unread();
  return result;
}

}  // namespace llama
