#pragma once

// Residual layer norms on many rows, and a few of those rows against a large vocabulary.

#include <cstdint>
#include <safednn/safednn.hpp>
#include <string>
#include <vector>

#include "support/operands.hpp"

namespace test {

class WideNetwork {
 public:
  WideNetwork(sd::DataType type, Random& random)
      : rows{random.between(2048, 2100), random.pick({192, 264, 520})},
        loss(describe(type, random)) {}

  sd::Graph g;
  std::vector<sd::Symbol> parameters;
  std::vector<std::string> names;
  sd::Shape rows;
  sd::Symbol loss;

 private:
  sd::Symbol describe(sd::DataType type, Random& random) {
    const auto parameter = [&](const sd::Shape& shape) {
      names.push_back("w" + std::to_string(names.size()));
      return parameters.emplace_back(g.parameter(random.tensor<float>(shape), names.back()));
    };
    const sd::Shape width{rows[1]};
    sd::Symbol x = g.input(type, rows) + parameter(width);
    x = x +
        g.apply(sd::layer_norm(type), x, {sd::scale(parameter(width)), sd::bias(parameter(width))});
    x = g.apply(sd::rms_norm(type), tanh(x), {sd::scale(parameter(width))});

    const std::int64_t samples = random.between(64, 70), words = 8 * random.between(1025, 1600);
    const sd::Symbol logits =
        g.apply(sd::linear(type), x.slice(0, 0, samples).slice(1, 0, 8), parameter({words, 8}));
    auto labels = random.integers<std::int32_t>({samples}, 0, words - 1);
    labels.values()[1] = static_cast<std::int32_t>(words - 1);
    const auto entropy = sd::cross_entropy(type).label_smoothing(random.pick({0.0, 0.2}));
    return g.apply(sd::mse_loss(type), x, g.constant(type, random.values(rows, type))) +
           g.apply(random.one_in(2) ? entropy : entropy.ignore_label(labels.values()[0]), logits,
                   g.constant(labels));
  }
};

}  // namespace test
