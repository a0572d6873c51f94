#pragma once

// A model's safetensors, in one file or in shards.

#include <cstdint>
#include <filesystem>
#include <safednn/io/safetensors.hpp>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>

#include "model.hpp"

namespace llama {

inline void require_weight(const sd::Safetensors& file, const std::string& name,
                           const sd::Shape& shape) {
  const std::set<std::string> floats{"BF16", "F16", "F32", "F64"};
  if (file.shape(name) == shape && floats.count(file.type(name)) != 0) return;
  std::ostringstream text;
  text << name << " is " << file.type(name) << file.shape(name) << ", but config.json calls for "
       << shape << ", unquantised.";
  throw std::runtime_error(text.str());
}

/// Throws unless the weights are exactly those of `architecture`.
inline sd::Safetensors open_checkpoint(const std::filesystem::path& folder,
                                       const Architecture& architecture) {
  const std::filesystem::path whole = folder / "model.safetensors",
                              index = folder / "model.safetensors.index.json";
  sd::Safetensors file(!exists(whole) && exists(index) ? index : whole);

  // Writing the model on placeholders visits every weight, and loads none.
  std::set<std::string> used;
  sd::Graph g;
  Model model(g, architecture, [&](const std::string& name, const sd::Shape& shape) {
    require_weight(file, name, shape);
    used.insert(name);
    return g.input(architecture.type, shape);
  });
  model.logits(model.features(g.input<std::int32_t>({1, 1}), g.input<std::int32_t>({1})));

  // Some checkpoints also store the rotary frequencies, or tied embeddings twice.
  const auto is_redundant = [&](const std::string& name) {
    if (name != "lm_head.weight") return name.find("rotary_emb.inv_freq") != std::string::npos;
    return file.load<float>(name).values() ==
           file.load<float>("model.embed_tokens.weight").values();
  };
  for (const std::string& name : file.names()) {
    if (used.count(name) == 0 && !is_redundant(name))
      throw std::runtime_error("the model of config.json has no use for the checkpoint's " + name +
                               '.');
  }
  return file;
}

}  // namespace llama
