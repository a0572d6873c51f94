#pragma once

// A random graph of operations that have gradients, with shared values, views and parameters.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <safednn/safednn.hpp>
#include <string>
#include <vector>

#include "support/operands.hpp"

namespace test {

class RandomNetwork {
 public:
  /// Its weights are `parameter()`s if it `learns`, and otherwise inputs. Only a `smooth` one is
  /// fit to compare in low precision, since a rounding can carry a value across a kink.
  RandomNetwork(Random& random, sd::DataType type, bool learns, bool smooth)
      : random_(random), type_(type), learns_(learns), smooth_(smooth) {
    const sd::Shape shape{random.between(1, 3), random.pick({2, 4, 8}), random.between(2, 4),
                          random.pick({2, 4, 8})};
    images_.push_back(input(random.one_in(3) ? random.any_strides(shape, false) : shape));
    images_.push_back(images_[0] * weight({shape[1], 1, 1}));
    for (std::int64_t steps = random.between(2, 8); steps > 0; --steps) {
      const auto back = static_cast<std::size_t>(random.one_in(4) ? 2 : 1);
      const sd::Symbol x = images_[images_.size() - back];
      is_read_.at(images_.size() - back) = true;
      const std::int64_t kind = random.between(0, 3);
      images_.push_back(kind == 0   ? elementwise(x)
                        : kind == 1 ? view(x)
                        : kind == 2 ? layer(x)
                                    : rearranged(x));
    }
    for (std::size_t i = 1; i < images_.size(); ++i) {  // Every weight must matter.
      if (!is_read_[i] || random.one_in(4)) add_to_loss(images_[i]);
    }
  }

  sd::Graph g;
  std::vector<sd::Symbol> variables;  ///< The inputs that the loss depends on, in order.
  std::vector<sd::Symbol> parameters;
  std::vector<std::string> names;              ///< Of those.
  std::vector<sd::HostTensor<double>> values;  ///< Of the inputs.
  std::optional<sd::Symbol> loss;

 private:
  sd::Symbol input(const sd::Layout& layout) {
    values.push_back(random_.values(layout.shape(), type_));
    return variables.emplace_back(g.input(type_, layout));
  }

  sd::Symbol weight(const sd::Shape& shape) {
    if (!learns_) return input(shape);
    const sd::HostTensor<double> initial = random_.values(shape, type_);
    names.push_back("w" + std::to_string(names.size()));
    return parameters.emplace_back(type_ == sd::DataType::float64
                                       ? g.parameter(initial, names.back())
                                       : g.parameter(initial.as<float>(), names.back()));
  }

  sd::Symbol noise(const sd::Shape& shape) {
    return g.constant(type_, random_.values(shape, type_));
  }
  sd::Symbol classes(const sd::Shape& shape, std::int64_t count) {
    return g.constant(random_.integers<std::int32_t>(shape, 0, count - 1));
  }

  /// An earlier value of that shape, or else a weight that broadcasts to it.
  sd::Symbol partner(const sd::Shape& shape) {
    for (const sd::Symbol& other : images_) {
      if (other.shape() == shape && random_.one_in(2)) return other;
    }
    return weight(random_.pick<sd::Shape>({shape, {shape[1], 1, 1}, {shape[3]}, sd::Shape()}))
        .to(type_);
  }

  sd::Symbol elementwise(const sd::Symbol& x) {
    switch (random_.between(smooth_ ? 3 : 0, 10)) {
      case 0: return random_.one_in(2) ? relu(x) : abs(x);
      case 1: return maximum(x, partner(x.shape()));
      case 2: return where(x > 0.25, x * x, partner(x.shape()));
      case 3: return x + partner(x.shape());
      case 4: return partner(x.shape()) - x;
      case 5: return x * partner(x.shape());
      case 6: return x / (sigmoid(partner(x.shape())) + 1);
      case 7:
        return activate(random_.pick({sd::Activation::gelu(), sd::Activation::gelu_tanh(),
                                      sd::Activation::swish(), sd::Activation::tanh()}),
                        x);
      case 8: return sqrt(x * x + 1) * 0.5;
      case 9: return sin(x) + x;
      default: return x * noise(x.shape());
    }
  }

  sd::Symbol view(const sd::Symbol& x) {
    const sd::Shape shape = x.shape();
    const auto axis = static_cast<std::size_t>(random_.between(0, 3));
    const std::int64_t half = shape[axis] / 2;
    switch (random_.between(half == 0 ? 3 : 0, 6)) {
      case 0: return x.slice(axis, 0, half) * tanh(x.slice(axis, half, 2 * half));
      case 1: return x.slice(axis, 1, shape[axis]) - x.slice(axis, 0, shape[axis] - 1);
      case 2: return x.slice(axis, 0, shape[axis], 2);
      case 3:
        return x.permuted(random_.pick<sd::Integers>({{0, 2, 3, 1}, {1, 0, 2, 3}, {0, 1, 3, 2}}));
      case 4: return x.reshaped({shape[0], shape[2], shape[3], shape[1]});
      case 5: return x.slice(axis, 0, 1).broadcast_to(shape.with(axis, 3));
      default: return x.laid_out(nhwc(shape));
    }
  }

  sd::Symbol layer(const sd::Symbol& x) {
    const sd::Shape shape = x.shape();
    const std::int64_t outputs = random_.pick({3, 8});
    const auto normed = [&](const auto& norm, const sd::Shape& each) {
      const sd::Symbol scale = weight(each);
      return g.apply(norm.epsilon(0.1), x, {sd::scale(scale), sd::bias(weight(each))});
    };
    switch (random_.between(0, 8)) {
      case 0: {
        const std::int64_t size = random_.pick({1, 3});
        const sd::Symbol w = weight({outputs, shape[1], size, size});
        const auto convolution =
            sd::convolution(type_).padding(size / 2).stride(random_.between(1, 2));
        return g.apply(
                   random_.one_in(2) ? convolution : convolution.activation(sd::Activation::gelu()),
                   x, w, {sd::bias(weight({outputs}))}) *
               0.25;
      }
      case 1: {
        const sd::Symbol w = weight({shape[3], shape[3]});  // It is used twice.
        return g.apply(sd::linear(type_), tanh(g.apply(sd::linear(type_), x, w)), w.transposed(),
                       {sd::residual(x)}) *
               0.5;
      }
      case 2:
        return g.apply(sd::matmul(type_), x,
                       random_.one_in(2) ? x.transposed() : weight({shape[3], outputs})) *
               0.25;
      case 3: return normed(sd::layer_norm(type_), {shape[3]});
      case 4: return normed(sd::group_norm(type_).groups(1), {shape[1]});
      case 5: {
        if (shape.element_count() == shape[1]) return x;
        const sd::Symbol y = g.apply(sd::convolution(type_), x, weight({8, shape[1], 1, 1}));
        const auto norm =
            sd::batch_norm(type_).running_statistics(false).epsilon(0.1).scale(false).bias(false);
        return tanh(g.apply(norm, y));
      }
      case 6: return g.apply(sd::softmax(type_).axis(random_.between(1, 3)), x);
      case 7: {
        const sd::Symbol all = g.apply(sd::linear(type_), x, weight({24, shape[3]})) * 0.5;
        return g.apply(sd::attention(type_).causal(), all.slice(3, 0, 8), all.slice(3, 8, 16),
                       all.slice(3, 16, 24));
      }
      default: {
        const sd::Symbol table = weight({5, shape[3]});  // As an embedding and as a head.
        const sd::Symbol rows =
            g.apply(sd::embedding(type_), classes({shape[0], shape[1], shape[2]}, 5), table);
        return g.apply(sd::linear(type_), x + rows, table) * 0.5;
      }
    }
  }

  sd::Symbol rearranged(const sd::Symbol& x) {
    const sd::Shape shape = x.shape();
    switch (random_.between(smooth_ ? 1 : 0, 6)) {
      case 0: return g.apply(sd::max_pooling(type_).window({2, 2}).stride(1).padding(1), x);
      case 1: return g.apply(sd::average_pooling(type_).window({2, 2}).padding(1), x);
      case 2: return g.apply(sd::concat(type_).axis(1), {x, tanh(x)});
      case 3:
        return shape[1] < 2 ? x
                            : g.apply_all(sd::split(type_).axis(1).sizes({1, shape[1] - 1}), x)[1];
      case 4:
        return x - g.apply(sd::reduction(type_, sd::Reducer::mean).axes({2}), x)
                       .reshaped(shape.with(2, 1));
      case 5: return g.apply(sd::gather(type_).axis(2), x, classes({3}, shape[2]));
      default:
        return g.apply(sd::resize(type_).size({3, 4}).interpolation(sd::Interpolation::linear), x);
    }
  }

  void add_to_loss(const sd::Symbol& x) {
    const sd::Shape shape = x.shape();
    const sd::Symbol term =
        random_.one_in(3)   ? g.apply(sd::cross_entropy(type_).axis(-1), x,
                                      classes({shape[0], shape[1], shape[2]}, shape[3]))
        : random_.one_in(2) ? g.apply(sd::mse_loss(type_), x, noise(shape))
                            : g.apply(sd::binary_cross_entropy(type_), x, noise(shape) * 0.5 + 0.5);
    loss = !loss ? term : random_.one_in(2) ? *loss + term : *loss + term * 0.5;
  }

  Random& random_;
  sd::DataType type_;
  bool learns_, smooth_;
  std::array<bool, 10> is_read_{};
  std::vector<sd::Symbol> images_;  // Each has four axes.
};

}  // namespace test
