#include <safednn/safednn.hpp>
// expect: a network without weights would return zeros

auto build(const safednn::Context& gpu) {
  const auto builder = safednn::lstm<float>().input({2, 3, 4}).hidden_size(5);
#ifdef MISTAKE
  return builder.build(gpu);
#else
  return builder.weights(safednn::init::xavier(1)).build(gpu);
#endif
}
