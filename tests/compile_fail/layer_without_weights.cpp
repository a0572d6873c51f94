#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: a layer without weights would return zeros, so call \.weights\(tensors\)
auto build(const sd::Context& gpu) {
  const auto builder = sd::multi_head_attention<float>().query({32, 10, 16}).heads(8);
#ifdef MISTAKE
  return builder.residual().build(gpu);
#else
  return builder.weights(sd::init::xavier(1)).residual().build(gpu);
#endif
}
