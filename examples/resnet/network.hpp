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
    Network network(std::move(weights));
    sd::Graph& g = network.g_;
    g.output(network.logits(architecture, g.input<sd::half>(images, "images")));
    return g;
  }

 private:
  explicit Network(Weights weights) : weights_(std::move(weights)) {}

  sd::Symbol logits(const Architecture& architecture, sd::Symbol x) {
    x = relu(convolve(x, "conv1", "bn1", 64, 7, 2));
    x = g_.apply(sd::max_pooling<sd::half>().window({3, 3}).stride(2).padding(1), x);

    for (std::size_t stage = 0; stage < 4; ++stage) {
      for (int i = 0; i < architecture.blocks.at(stage); ++i) {
        const std::string name =
            "layer" + std::to_string(stage + 1) + '.' + std::to_string(i) + '.';
        x = block(x, name, architecture.bottleneck, 64 << stage, stage > 0 && i == 0 ? 2 : 1);
      }
    }

    x = g_.apply(sd::reduction<sd::half>(sd::Reducer::mean).axes({2, 3}), x);
    const sd::Symbol w = constant<sd::half>("fc.weight", {architecture.classes, x.shape()[1]});
    return g_.apply(sd::linear<sd::half>(), x, w) + constant<sd::half>("fc.bias", {w.shape()[0]});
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
    const sd::Symbol w = constant<sd::half>(name + ".weight", {filters, x.shape()[1], size, size});
    const sd::Symbol y =
        g_.apply(sd::convolution<sd::half>().stride(stride).padding(size / 2), x, w);
    const auto of_norm = [&](const char* part) { return constant<float>(norm + part, {filters}); };
    return g_.apply(sd::batch_norm<sd::half>(), y,
                    {sd::scale(of_norm(".weight")), sd::bias(of_norm(".bias")),
                     sd::running_mean(of_norm(".running_mean")),
                     sd::running_variance(of_norm(".running_var"))});
  }

  template <class T>
  sd::Symbol constant(const std::string& name, const sd::Shape& shape) {
    return g_.constant<T>(weights_(name, shape), name);
  }

  Weights weights_;
  sd::Graph g_;
};

}  // namespace resnet
