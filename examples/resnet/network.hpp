#pragma once

// ResNet, with the names that timm and torchvision give its weights.

#include <array>
#include <cstdint>
#include <functional>
#include <safednn/safednn.hpp>
#include <string>
#include <utility>

namespace sd = safednn;

namespace resnet {

using Weights = std::function<sd::HostTensor<float>(const std::string& name, const sd::Shape&)>;

struct Architecture {
  std::array<int, 4> blocks;  // 2, 2, 2, 2 for ResNet-18, and 3, 4, 6, 3 for ResNet-50.
  bool bottleneck;
  std::int64_t classes = 1000;
};

class Network {
 public:
  /// From normalised images in half to logits. The graph folds each batch norm into its filter,
  /// and fuses each sum and relu into the convolution before it.
  static sd::Graph graph(const Architecture& architecture, Weights weights,
                         const sd::Layout& images) {
    sd::Graph g;
    g.output(Network(g, std::move(weights), /*learns=*/false)
                 .logits(architecture, g.input<sd::half>(images, "images")));
    return g;
  }

  /// The logits of a network for a trainer, whose layers have the type of the `images`.
  static sd::Symbol learner(const sd::Graph& g, const Architecture& architecture, Weights weights,
                            const sd::Symbol& images) {
    return Network(g, std::move(weights), /*learns=*/true).logits(architecture, images);
  }

 private:
  Network(sd::Graph g, Weights weights, bool learns)
      : g_(std::move(g)), weights_(std::move(weights)), learns_(learns) {}

  sd::Symbol logits(const Architecture& architecture, sd::Symbol x) {
    x = relu(convolve(x, "conv1", "bn1", 64, 7, 2));
    x = g_.apply(sd::max_pooling(x.type()).window({3, 3}).stride(2).padding(1), x);

    for (std::size_t stage = 0; stage < 4; ++stage) {
      for (int i = 0; i < architecture.blocks.at(stage); ++i) {
        const std::string name =
            "layer" + std::to_string(stage + 1) + '.' + std::to_string(i) + '.';
        x = block(x, name, architecture.bottleneck, 64 << stage, stage > 0 && i == 0 ? 2 : 1);
      }
    }

    x = g_.apply(sd::reduction(x.type(), sd::Reducer::mean).axes({2, 3}), x);
    const sd::Symbol w = weight(x.type(), "fc.weight", {architecture.classes, x.shape()[1]});
    return g_.apply(sd::linear(x.type()), x, w) + weight(x.type(), "fc.bias", {w.shape()[0]});
  }

  sd::Symbol block(sd::Symbol x, const std::string& name, bool bottleneck, int width, int stride) {
    const auto layer = [&](const sd::Symbol& input, char i, int filters, int size, int step) {
      return convolve(input, name + "conv" + i, name + "bn" + i, filters, size, step);
    };
    sd::Symbol y = x;
    if (bottleneck) {
      y = relu(layer(y, '1', width, 1, 1));
      y = relu(layer(y, '2', width, 3, stride));
      y = layer(y, '3', 4 * width, 1, 1);
    } else {
      y = relu(layer(y, '1', width, 3, stride));
      y = layer(y, '2', width, 3, 1);
    }
    if (stride > 1 || x.shape() != y.shape())
      x = convolve(x, name + "downsample.0", name + "downsample.1", y.shape()[1], 1, stride);
    return relu(y + x);
  }

  /// A convolution and its batch norm.
  sd::Symbol convolve(const sd::Symbol& x, const std::string& name, const std::string& norm,
                      std::int64_t filters, int size, int stride) {
    const sd::Symbol w = weight(x.type(), name + ".weight", {filters, x.shape()[1], size, size});
    const sd::Symbol y = g_.apply(sd::convolution(x.type()).stride(stride).padding(size / 2), x, w);
    const auto of_norm = [&](const char* part) {
      return weight(sd::DataType::float32, norm + part, {filters});
    };
    return g_.apply(sd::batch_norm(x.type()).training(learns_), y,
                    {sd::scale(of_norm(".weight")), sd::bias(of_norm(".bias")),
                     sd::running_mean(of_norm(".running_mean")),
                     sd::running_variance(of_norm(".running_var"))});
  }

  sd::Symbol weight(sd::DataType type, const std::string& name, const sd::Shape& shape) {
    if (!learns_) return g_.constant(type, weights_(name, shape), name);
    const bool is_statistic = name.find(".running_") != std::string::npos;
    return is_statistic ? g_.state(weights_(name, shape), name)
                        : g_.parameter(weights_(name, shape), name);
  }

  sd::Graph g_;
  Weights weights_;
  bool learns_;
};

}  // namespace resnet
