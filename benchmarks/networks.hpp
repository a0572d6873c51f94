#pragma once

// The image networks of the benchmarks, in half, with torchvision's names for their weights.

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "operands.hpp"

namespace bench {

/// Each function takes the input, and gives the output.
class Networks {
 public:
  explicit Networks(sd::Graph graph) : g_(std::move(graph)) {}

  sd::Symbol mobilenet_v2(sd::Symbol x) {
    const auto relu6 = sd::Activation::clipped_relu(6);
    x = unit(x, "features.0.", 32, 3, 2, 1, relu6);
    int number = 1;
    for (const Stage& stage : {Stage{1, 16, 1, 1},
                               {6, 24, 2, 2},
                               {6, 32, 3, 2},
                               {6, 64, 4, 2},
                               {6, 96, 3, 1},
                               {6, 160, 3, 2},
                               {6, 320, 1, 1}}) {
      for (int i = 0; i < stage.blocks; ++i, ++number) {
        Sequence parts{join("features.", number, ".conv.")};
        const std::int64_t hidden = stage.expansion * x.shape()[1];
        sd::Symbol y = stage.expansion > 1 ? unit(x, parts.next(), hidden, 1, 1, 1, relu6) : x;
        y = unit(y, parts.next(), hidden, 3, i == 0 ? stage.stride : 1, hidden, relu6);
        y = convolve(y, parts.next(), stage.channels, 1);
        y = batch_norm(y, parts.next());
        x = y.shape() == x.shape() ? x + y : y;
      }
    }
    return linear(mean(unit(x, "features.18.", 1280, 1, 1, 1, relu6)), "classifier.1.", 1000);
  }

  sd::Symbol efficientnet_b0(sd::Symbol x) {
    const auto silu = sd::Activation::swish();
    x = unit(x, "features.0.", 32, 3, 2, 1, silu);
    int number = 1;
    for (const Stage& stage : {Stage{1, 16, 1, 1, 3},
                               {6, 24, 2, 2, 3},
                               {6, 40, 2, 2, 5},
                               {6, 80, 3, 2, 3},
                               {6, 112, 3, 1, 5},
                               {6, 192, 4, 2, 5},
                               {6, 320, 1, 1, 3}}) {
      for (int i = 0; i < stage.blocks; ++i) {
        Sequence parts{join("features.", number, '.', i, ".block.")};
        const std::int64_t hidden = stage.expansion * x.shape()[1];
        sd::Symbol y = stage.expansion > 1 ? unit(x, parts.next(), hidden, 1, 1, 1, silu) : x;
        y = unit(y, parts.next(), hidden, stage.window, i == 0 ? stage.stride : 1, hidden, silu);
        y = excite(y, parts.next(), x.shape()[1] / 4, silu);
        y = unit(y, parts.next(), stage.channels, 1, 1, 1, sd::Activation::identity());
        x = y.shape() == x.shape() ? y + x : y;
      }
      ++number;
    }
    return linear(mean(unit(x, "features.8.", 1280, 1, 1, 1, silu)), "classifier.1.", 1000);
  }

  sd::Symbol convnext_tiny(sd::Symbol x) {
    const auto norm_channels = [&](const sd::Symbol& image, const std::string& name) {
      return layer_norm(image.permuted({0, 2, 3, 1}), name).permuted({0, 3, 1, 2});
    };
    x = norm_channels(patches(x, "features.0.0.", 96, 4), "features.0.1.");
    for (int stage = 0; stage < 4; ++stage) {
      const std::int64_t width = 96 << stage;
      if (stage > 0)
        x = patches(norm_channels(x, join("features.", 2 * stage, ".0.")),
                    join("features.", 2 * stage, ".1."), width, 2);
      for (int i = 0; i < (stage == 2 ? 9 : 3); ++i) {
        const std::string name = join("features.", 2 * stage + 1, '.', i, '.');
        sd::Symbol y =
            with_bias(convolve(x, name + "block.0.", width, 7, 1, width), name + "block.0.");
        y = layer_norm(y.permuted({0, 2, 3, 1}), name + "block.2.");
        y = linear(gelu(linear(y, name + "block.3.", 4 * width)), name + "block.5.", width);
        y = y * constant(name + "layer_scale", {width, 1, 1}).reshaped({width}) +
            x.permuted({0, 2, 3, 1});
        x = y.permuted({0, 3, 1, 2});
      }
    }
    return linear(layer_norm(mean(x), "classifier.0."), "classifier.2.", 1000);
  }

  sd::Symbol vit_b_16(sd::Symbol x) {
    constexpr std::int64_t width = 768, heads = 12, tokens = 197;
    const std::int64_t batch = x.shape()[0];
    x = patches(x, "conv_proj.", width, 16)
            .reshaped({batch, width, tokens - 1})
            .permuted({0, 2, 1});
    const sd::Symbol first = constant("class_token", {1, 1, width}).broadcast_to({batch, 1, width});
    x = g_.apply(sd::concat<sd::half>().axis(1), {first, x}) +
        constant("encoder.pos_embedding", {1, tokens, width});
    for (int i = 0; i < 12; ++i) {
      const std::string name = join("encoder.layers.encoder_layer_", i, '.');
      const sd::Symbol qkv =
          linear(layer_norm(x, name + "ln_1."), name + "self_attention.in_proj_", 3 * width)
              .reshaped({batch, tokens, 3 * heads, width / heads})
              .permuted({0, 2, 1, 3});
      const auto part = [&](int which) { return qkv.slice(1, which * heads, (which + 1) * heads); };
      const sd::Symbol attended = g_.apply(sd::attention<sd::half>(), part(0), part(1), part(2));
      x += linear(attended.permuted({0, 2, 1, 3}).reshaped(x.shape()),
                  name + "self_attention.out_proj.", width);
      x += linear(gelu(linear(layer_norm(x, name + "ln_2."), name + "mlp.0.", 4 * width)),
                  name + "mlp.3.", width);
    }
    return linear(layer_norm(x, "encoder.ln.").slice(1, 0, 1).reshaped({batch, width}),
                  "heads.head.", 1000);
  }

  /// Twenty residual blocks of 256 channels, with squeeze-excitation and Mish.
  sd::Symbol go_tower(sd::Symbol x) {
    const auto mish = sd::Activation::mish();
    x = unit(x, "0.", 256, 3, 1, 1, mish);
    for (int i = 1; i <= 20; ++i) {
      Sequence parts{join(i, ".block.")};
      sd::Symbol y = unit(x, parts.next(), 256, 3, 1, 1, mish);
      y = unit(y, parts.next(), 256, 3, 1, 1, sd::Activation::identity());
      x = activate(mish, excite(y, parts.next(), 64, mish) + x);
    }
    return with_bias(convolve(x, "21.", 2, 1), "21.");
  }

 private:
  struct Stage {
    std::int64_t expansion, channels;
    int blocks, stride, window = 3;
  };

  /// Names the members of an nn.Sequential.
  struct Sequence {
    std::string name;
    int count = 0;

    std::string next() { return join(name, count++, '.'); }
  };

  template <class... Parts>
  static std::string join(const Parts&... parts) {
    return sd::detail::message(parts...);
  }

  template <class T = sd::half>
  sd::Symbol constant(const std::string& name, const sd::Shape& shape) {
    return g_.constant<T>(named_weights(name, shape), name);
  }

  sd::Symbol convolve(const sd::Symbol& x, const std::string& name, std::int64_t filters, int size,
                      int stride = 1, std::int64_t groups = 1) {
    return g_.apply(sd::convolution<sd::half>().stride(stride).padding(size / 2).groups(groups), x,
                    constant(name + "weight", {filters, x.shape()[1] / groups, size, size}));
  }

  sd::Symbol with_bias(const sd::Symbol& x, const std::string& name) {
    return x + constant(name + "bias", {x.shape()[1]}).reshaped({x.shape()[1], 1, 1});
  }

  sd::Symbol patches(const sd::Symbol& x, const std::string& name, std::int64_t filters, int size) {
    const sd::Symbol w = constant(name + "weight", {filters, x.shape()[1], size, size});
    return with_bias(g_.apply(sd::convolution<sd::half>().stride(size), x, w), name);
  }

  sd::Symbol batch_norm(const sd::Symbol& x, const std::string& name) {
    const auto part = [&](const char* which) {
      return constant<float>(name + which, {x.shape()[1]});
    };
    return g_.apply(
        sd::batch_norm<sd::half>(), x,
        {sd::scale(part("weight")), sd::bias(part("bias")), sd::running_mean(part("running_mean")),
         sd::running_variance(part("running_var"))});
  }

  /// A convolution, its batch norm and an activation.
  sd::Symbol unit(const sd::Symbol& x, const std::string& name, std::int64_t filters, int size,
                  int stride, std::int64_t groups, const sd::Activation& function) {
    const sd::Symbol y =
        batch_norm(convolve(x, name + "0.", filters, size, stride, groups), name + "1.");
    return function.is_identity() ? y : activate(function, y);
  }

  sd::Symbol excite(const sd::Symbol& x, const std::string& name, std::int64_t hidden,
                    const sd::Activation& function) {
    sd::Symbol y = mean(x).reshaped({x.shape()[0], x.shape()[1], 1, 1});
    y = activate(function, with_bias(convolve(y, name + "fc1.", hidden, 1), name + "fc1."));
    return x * sigmoid(with_bias(convolve(y, name + "fc2.", x.shape()[1], 1), name + "fc2."));
  }

  sd::Symbol mean(const sd::Symbol& x) {
    return g_.apply(sd::reduction<sd::half>(sd::Reducer::mean).axes({2, 3}), x);
  }

  sd::Symbol linear(const sd::Symbol& x, const std::string& name, std::int64_t outputs) {
    const sd::Symbol w = constant(name + "weight", {outputs, x.shape()[x.shape().rank() - 1]});
    return g_.apply(sd::linear<sd::half>(), x, w) + constant(name + "bias", {outputs});
  }

  sd::Symbol layer_norm(const sd::Symbol& x, const std::string& name) {
    const sd::Shape width{x.shape()[x.shape().rank() - 1]};
    return g_.apply(
        sd::layer_norm<sd::half>().epsilon(1e-6), x,
        {sd::scale(constant(name + "weight", width)), sd::bias(constant(name + "bias", width))});
  }

  sd::Graph g_;
};

}  // namespace bench
