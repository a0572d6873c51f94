#pragma once

// A residual block with batch norms, and a head of two layers.

#include <cstdint>
#include <functional>
#include <safednn/safednn.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/operands.hpp"

namespace test {

struct NetworkSizes {
  std::int64_t channels = 16, side = 4;
  double dropout = 0;
};

class SmallNetwork {
 public:
  using Trained = std::function<sd::HostTensor<float>(const std::string&)>;

  /// With `trained` values, it is for inference.
  SmallNetwork(sd::DataType type, std::int64_t batch, const NetworkSizes& sizes = {},
               Trained trained = nullptr)
      : type_(type),
        trained_(std::move(trained)),
        images{batch, 64, sizes.side, sizes.side},
        logits(head(block(g.input(type, nhwc(images), "images"), sizes.channels), sizes.dropout)),
        loss(g.apply(sd::cross_entropy(type), logits, g.input<std::int32_t>({batch}, "labels"))) {}

  [[nodiscard]] std::vector<sd::AnyView> batch(const sd::Context& gpu, int seed) const {
    Random random(static_cast<std::uint64_t>(seed));
    return {uploaded(gpu, type_, nhwc(images), random.values(images, type_)),
            gpu.upload(random.integers<std::int32_t>({images[0]}, 0, 9)).view()};
  }

 private:
  sd::DataType type_;
  Trained trained_;

 public:
  sd::Graph g;
  std::vector<sd::Symbol> parameters;
  std::vector<std::string> names;
  sd::Shape images;
  sd::Symbol logits, loss;

 private:
  sd::Symbol parameter(const std::string& name, const sd::Shape& shape) {
    names.push_back(name);
    const auto drawn =
        shape.rank() > 1 ? sd::init::xavier(names.size()) : sd::init::uniform(names.size(), 1);
    return parameters.emplace_back(
        g.parameter(trained_ ? trained_(name) : drawn.values<float>(shape), name));
  }

  sd::Symbol state(const std::string& name, std::int64_t size, double value) {
    return g.state(trained_ ? trained_(name) : filled<float>({size}, value), name);
  }

  sd::Symbol unit(const sd::Symbol& x, const std::string& name, std::int64_t channels) {
    const sd::Symbol y = g.apply(sd::convolution(type_), x,
                                 parameter(name + ".filter", {channels, x.shape()[1], 1, 1}));
    return g.apply(sd::batch_norm(type_).training(!trained_), y,
                   {sd::scale(parameter(name + ".scale", {channels})),
                    sd::bias(parameter(name + ".bias", {channels})),
                    sd::running_mean(state(name + ".mean", channels, 0)),
                    sd::running_variance(state(name + ".variance", channels, 1))});
  }

  sd::Symbol block(const sd::Symbol& input, std::int64_t channels) {
    const sd::Symbol x = tanh(unit(input, "first", channels));
    return tanh(unit(x, "second", channels) + x);
  }

  sd::Symbol linear(const sd::Symbol& x, const std::string& name, std::int64_t outputs) {
    const sd::Symbol w = parameter(name + ".weight", {outputs, x.shape()[x.shape().rank() - 1]});
    return g.apply(sd::linear(type_), x, w, {sd::bias(parameter(name + ".bias", {outputs}))});
  }

  sd::Symbol head(const sd::Symbol& features, double dropout) {
    const std::int64_t channels = features.shape()[1];
    sd::Symbol x = gelu(linear(features.permuted({0, 2, 3, 1}), "wide", channels));
    x = g.apply(sd::reduction(type_, sd::Reducer::mean).axes({1, 2}), linear(x, "narrow", 64));
    if (dropout > 0) x = g.apply(sd::dropout(type_).probability(dropout).seed(7), x);
    return linear(x, "head", 10);
  }
};

}  // namespace test
