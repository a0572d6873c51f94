#pragma once

// LeNet, with its gradients written out: 20 filters of 5x5, 2x2 max pooling, 2880 -> 100 -> 10.

#include <cstdint>
#include <safednn/safednn.hpp>

namespace sd = safednn;

namespace lenet {

using Tensor = sd::Tensor<float>;

class Network {
 public:
  /// A step follows the mean gradient of `batch` images on each of `processes`.
  Network(const sd::Context& gpu, int batch, const sd::Policy& policy, int processes = 1)
      : images(gpu.zeros<float>({batch, 1, 28, 28})),
        labels(gpu.zeros<std::int32_t>({batch})),
        logits(gpu.zeros<float>({batch, 10})),
        loss(gpu.zeros<float>(sd::Shape())),
        weights(gpu.zeros<float>({parameter_count})),
        gradients(gpu.zeros<float>({parameter_count})),
        velocity_(gpu.zeros<float>({parameter_count})),
        conv_(sd::convolution<float>()
                  .input(images.layout())
                  .filter(filter_.weight.layout())
                  .bias()
                  .activation(sd::Activation::relu())
                  .training()
                  .policy(policy)
                  .build(gpu)),
        pool_(sd::max_pooling<float>()
                  .input(conv_.spec().output())
                  .window({2, 2})
                  .training()
                  .policy(policy)
                  .build(gpu)),
        hidden_layer_(sd::linear<float>()
                          .input({batch, 2880})
                          .weight(first_.weight.layout())
                          .bias()
                          .activation(sd::Activation::relu())
                          .training()
                          .policy(policy)
                          .build(gpu)),
        output_layer_(sd::linear<float>()
                          .input({batch, 100})
                          .weight(second_.weight.layout())
                          .bias()
                          .training()
                          .policy(policy)
                          .build(gpu)),
        criterion_(sd::cross_entropy<float>()
                       .input(logits.layout())
                       .labels(labels.layout())
                       .gradient_scale(1.0 / processes)
                       .training()
                       .build(gpu)),
        sgd_(sd::sgd<float>()
                 .parameter(weights.layout())
                 .learning_rate(0.01)
                 .momentum(0.9)
                 .build(gpu)),
        features_(gpu, conv_.spec().output()),
        pooled_(gpu, pool_.spec().output()),
        hidden_(gpu, hidden_layer_.spec().output()),
        d_logits_(gpu.zeros<float>(logits.layout())) {
    std::uint64_t seed = 0;
    for (const Parameters* layer : {&filter_, &first_, &second_})
      gpu.upload_into(sd::init::xavier(++seed).values<float>(layer->weight.shape()), layer->weight);
  }

  /// From `images` to `logits`.
  void forward() {
    conv_.forward(images, filter_.weight, features_.value, sd::bias(filter_.bias));
    pool_.forward(features_.value, pooled_.value);
    hidden_layer_.forward(flat(pooled_.value), first_.weight, hidden_.value, sd::bias(first_.bias));
    output_layer_.forward(hidden_.value, second_.weight, logits, sd::bias(second_.bias));
  }

  /// From those and the `labels` to the `loss` and the `gradients`.
  void backward() {
    criterion_.forward(logits, labels, loss);
    criterion_.backward(logits, labels, d_logits_);
    output_layer_.backward_weight(hidden_.value, d_logits_, second_.d_weight);
    output_layer_.backward_bias(d_logits_, second_.d_bias);
    output_layer_.backward_data(d_logits_, second_.weight, hidden_.gradient);

    hidden_layer_.backward_activation(hidden_.value, hidden_.gradient, hidden_.gradient);
    const auto d_hidden = sd::before_activation(hidden_.gradient);
    hidden_layer_.backward_weight(flat(pooled_.value), d_hidden, first_.d_weight);
    hidden_layer_.backward_bias(d_hidden, first_.d_bias);
    hidden_layer_.backward_data(d_hidden, first_.weight, flat(pooled_.gradient));

    pool_.backward(features_.value, pooled_.gradient, features_.gradient);
    conv_.backward_activation(features_.value, features_.gradient, features_.gradient);
    const auto d_features = sd::before_activation(features_.gradient);
    conv_.backward_filter(images, d_features, filter_.d_weight);
    conv_.backward_bias(d_features, filter_.d_bias);
  }

  void update() { sgd_.step(weights, gradients, velocity_); }

  Tensor images;
  sd::Tensor<std::int32_t> labels;
  Tensor logits, loss;
  Tensor weights, gradients;  ///< Of all the layers, so that one call updates or exchanges them.

 private:
  static constexpr int parameter_count = 20 * (25 + 1) + 100 * (2880 + 1) + 10 * (100 + 1);

  struct Parameters {
    sd::View<float> weight, bias, d_weight, d_bias;
  };

  struct Activations {
    Activations(const sd::Context& gpu, const sd::Layout& layout)
        : value(gpu, layout), gradient(gpu, layout) {}
    Tensor value, gradient;
  };

  Parameters take(const sd::Shape& weight) {
    const std::int64_t at = taken_, bias_at = at + weight.element_count();
    taken_ = bias_at + weight[0];
    return {weights.view().as(weight, at), weights.view().as({weight[0]}, bias_at),
            gradients.view().as(weight, at), gradients.view().as({weight[0]}, bias_at)};
  }

  static sd::View<float> flat(Tensor& tensor) {
    return tensor.view().as({tensor.shape()[0], 2880});
  }

  Tensor velocity_;
  std::int64_t taken_ = 0;
  Parameters filter_ = take({20, 1, 5, 5}), first_ = take({100, 2880}), second_ = take({10, 100});
  sd::Convolution<float> conv_;
  sd::Pooling<float> pool_;
  sd::Linear<float> hidden_layer_, output_layer_;
  sd::CrossEntropy<float> criterion_;
  sd::Sgd<float> sgd_;
  Activations features_, pooled_, hidden_;
  Tensor d_logits_;
};

}  // namespace lenet
