#pragma once

// Random layers, each as a graph of its forward pass and its gradients.

#include <cstdint>
#include <initializer_list>
#include <random>
#include <safednn/safednn.hpp>
#include <safednn/training/gradients.hpp>
#include <sstream>
#include <string>
#include <vector>

namespace doctor {

namespace sd = safednn;

class Problem {
 public:
  /// The same `number` gives the same problem everywhere.
  explicit Problem(std::uint64_t number) : random_(number) {
    constexpr int kinds = 5;
    is_small = number / kinds % 2 == 0;
    type = pick({sd::DataType::float16, sd::DataType::bfloat16, sd::DataType::float32});
    const std::uint64_t kind = number % kinds;
    const sd::Symbol y = kind < 2    ? convolution()
                         : kind == 2 ? linear()
                         : kind == 3 ? attention()
                                     : norm();
    const std::vector<sd::Symbol> operands = inputs;
    graph.output(y);
    if (pick({true, false})) return;
    name += ", and its gradients";
    for (const sd::Symbol& one : sd::gradients(y, input(y.shape()), operands)) graph.output(one);
  }

  std::string name;
  sd::DataType type;
  bool is_small;  ///< Enough for the host to compute it.
  sd::Graph graph;
  std::vector<sd::Symbol> inputs;

 private:
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  /// From 1 on.
  std::int64_t up_to(std::uint64_t if_small, std::uint64_t otherwise) {
    return static_cast<std::int64_t>(1 + random_() % (is_small ? if_small : otherwise));
  }

  sd::Symbol input(const sd::Layout& layout) {
    return inputs.emplace_back(graph.input(type, layout));
  }

  /// `builder` has its layouts only for the name.
  template <class Builder>
  sd::Symbol apply(const Builder& builder, const sd::Graph::Named& named = {}) {
    name = (std::ostringstream() << builder.spec()).str();
    return graph.apply_all(builder, positional_, named)[0];
  }

  sd::Layout operand(const sd::Layout& layout) {
    positional_.push_back(input(layout));
    return layout;
  }

  sd::Symbol convolution() {
    const bool is_last = pick({true, true, false});
    const auto lay = [&](const sd::Shape& shape) {
      return operand(is_last ? sd::Layout::channels_last(shape) : sd::Layout(shape));
    };
    const std::int64_t word = pick({8, 8, 8, 1}), size = pick({1, 3, 3, 5}), batch = up_to(2, 16);
    const std::int64_t channels = word * up_to(4, 24), side = 4 + up_to(8, 52);
    const std::int64_t groups = pick<std::int64_t>({1, 1, 1, channels});
    const std::int64_t filters = groups > 1 ? channels : word * up_to(4, 24);
    auto layer = sd::convolution(type).input(lay({batch, channels, side, side}));
    layer = layer.filter(lay({filters, channels / groups, size, size}));
    layer = layer.groups(groups).stride(pick({1, 1, 2})).padding(size / 2).bias();
    return apply(layer, {sd::bias(input({filters}))});
  }

  sd::Symbol linear() {
    const std::int64_t word = pick({8, 8, 1}), rows = up_to(40, 4000);
    const std::int64_t terms = word * up_to(40, 400), columns = word * up_to(20, 200);
    const auto layer = sd::linear(type).input(operand({rows, terms}));
    return apply(layer.weight(operand({columns, terms})));
  }

  sd::Symbol attention() {
    const std::int64_t batch = up_to(2, 4), keys = 1 + up_to(70, 1000), head = pick({32, 64, 128});
    const std::int64_t queries = pick<std::int64_t>({1, keys, keys});
    auto layer = sd::attention(type).query(operand({batch, 4, queries, head}));
    layer = layer.key(operand({batch, 2, keys, head}));
    layer = layer.value(operand({batch, 2, keys, head}));
    return apply(layer.causal(queries > 1 && pick({true, false})));
  }

  sd::Symbol norm() {
    const std::int64_t rows = up_to(40, 4000), width = 15 + up_to(300, 2000);
    return apply(sd::layer_norm(type).scale(false).bias(false).input(operand({rows, width})));
  }

  std::mt19937_64 random_;
  std::vector<sd::Symbol> positional_;
};

}  // namespace doctor
