#pragma once

// The ResNet that a safetensors file holds.

#include <cstddef>
#include <safednn/io/safetensors.hpp>
#include <set>
#include <stdexcept>
#include <string>

#include "network.hpp"

namespace resnet {

inline Architecture architecture_of(const sd::Safetensors& file) {
  Architecture found{{}, file.contains("layer1.0.conv3.weight"), file.shape("fc.bias")[0]};
  for (std::size_t stage = 0; stage < 4; ++stage) {
    int& blocks = found.blocks.at(stage);
    const std::string layer = "layer" + std::to_string(stage + 1) + '.';
    while (file.contains(layer + std::to_string(blocks) + ".conv1.weight")) ++blocks;
  }
  return found;
}

/// Refuses a variant that has other shapes or more layers, since its classes would be wrong.
inline sd::Graph graph_of(const sd::Safetensors& file, const sd::Layout& images) {
  std::set<std::string> used;
  const auto weights = [&](const std::string& name, const sd::Shape& shape) {
    if (file.shape(name) != shape)
      throw std::runtime_error(name + " has another shape than in a plain ResNet.");
    used.insert(name);
    return file.load<float>(name);
  };
  sd::Graph graph = Network::graph(architecture_of(file), weights, images);
  for (const std::string& name : file.names()) {
    if (used.count(name) == 0 && name.find(".num_batches_tracked") == std::string::npos)
      throw std::runtime_error("a plain ResNet has no use for the model's " + name + '.');
  }
  return graph;
}

}  // namespace resnet
