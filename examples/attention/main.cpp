// Runs a self-attention layer, and checks its output against the reference.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <safednn/safednn.hpp>

namespace sd = safednn;

int main() {
  try {
    sd::HostTensor<float> x(sd::Shape{32, 10, 15});  // Batch, tokens, width.
    int i = 0;
    for (float& value : x.values()) value = static_cast<float>(std::cos(i++));

    const auto builder = sd::multi_head_attention<float>()
                             .query(x.shape())
                             .heads(8)
                             .head_size(15)
                             .projection_bias()
                             .scale(0.1)
                             .weights(sd::init::xavier(1));
    const sd::MultiHeadAttentionSpec spec = builder.spec();
    std::cout << spec << '\n';

    sd::HostTensor<float> y(spec.output().shape());
    bool matches = true;
    if (sd::device_count() > 0) {
      const sd::Context gpu;
      const sd::MultiHeadAttention<float> layer = builder.build(gpu);
      y = gpu.download(layer(gpu.upload(x)));

      const auto weights = layer.weights().download(gpu, layer.spec());
      const auto comparison = sd::compare(y, sd::reference::forward(spec, weights, {x}), 1e-4);
      std::cout << "Against the reference: " << comparison << '\n';
      matches = comparison.ok();
    } else {
      std::cout << "There is no GPU, so the reference computes this on the host.\n";
      y = sd::reference::forward(spec, sd::init::xavier(1).weights<float>(spec), {x});
    }

    const auto values = y.values();
    const auto nonzero =
        std::count_if(values.begin(), values.end(), [](float v) { return v != 0; });
    std::cout << nonzero << " of " << values.size() << " outputs are not zero\nThe first token:";
    for (const float value : values.first(15)) std::cout << ' ' << value;
    std::cout << '\n';
    return matches && nonzero > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::cerr << "attention: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
