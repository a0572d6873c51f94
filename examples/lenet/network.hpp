#pragma once

// LeNet: 20 filters of 5x5, 2x2 max pooling, 2880 -> 100 -> 10.

#include <array>
#include <cstdint>
#include <safednn/safednn.hpp>
#include <safednn/training/trainer.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sd = safednn;

namespace lenet {

inline constexpr std::array parameter_names{"conv.weight", "conv.bias",     "hidden.weight",
                                            "hidden.bias", "output.weight", "output.bias"};

/// Its inputs are `batch` images and their labels, and its output is the logits.
inline sd::TrainerBuilder trainer(std::int64_t batch, const sd::Policy& policy) {
  sd::Graph g;
  std::uint64_t seed = 0;
  const auto layer = [&](const auto& operation, const sd::Symbol& x, const std::string& name,
                         const sd::Shape& shape) {
    const sd::Symbol w =
        g.parameter(sd::init::xavier(++seed).values<float>(shape), name + ".weight");
    return g.apply(operation, x, w,
                   {sd::bias(g.parameter(sd::HostTensor<float>({shape[0]}), name + ".bias"))});
  };
  sd::Symbol x = g.input<float>({batch, 1, 28, 28}, "images");
  x = relu(layer(sd::convolution<float>(), x, "conv", {20, 1, 5, 5}));
  x = g.apply(sd::max_pooling<float>().window({2, 2}), x).reshaped({batch, 2880});
  x = relu(layer(sd::linear<float>(), x, "hidden", {100, 2880}));
  x = g.output(layer(sd::linear<float>(), x, "output", {10, 100}));
  const sd::Symbol loss =
      g.apply(sd::cross_entropy<float>(), x, g.input<std::int32_t>({batch}, "labels"));
  return sd::trainer(g.policy(policy), loss, sd::sgd<float>().learning_rate(0.01).momentum(0.9));
}

/// All the parameters, one after the other.
inline sd::HostTensor<float> weights_of(const sd::Trainer& trainer) {
  std::vector<float> all;
  for (const char* const name : parameter_names) {
    const std::vector<float> values =
        trainer.context().download<float>(trainer.tensor(name)).values();
    all.insert(all.end(), values.begin(), values.end());
  }
  const sd::Shape shape{all.size()};
  return {shape, std::move(all)};
}

}  // namespace lenet
