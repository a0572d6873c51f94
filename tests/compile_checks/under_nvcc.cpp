// nvcc parses host code with a front end of its own, so templates have to be instantiated here.

#include <safednn/safednn.hpp>

namespace sd = safednn;

sd::Tensor<float> run(const sd::Context& gpu, const sd::Tensor<sd::half>& x,
                      const sd::Tensor<sd::half>& w, const sd::Tensor<sd::half>& b,
                      sd::Tensor<sd::half>& dw) {
  const auto convolution = sd::convolution<sd::half>()
                               .input(x.layout())
                               .filter(w.layout())
                               .padding({1, 1})
                               .bias()
                               .training()
                               .build(gpu);
  const auto y = convolution(x, w, sd::bias(b));
  convolution.backward_filter(x, y, sd::accumulate(dw));
  const auto pooling = sd::max_pooling<sd::half>().input(y.layout()).window({2, 2}).build(gpu);
  return sd::convert<float>(gpu, pooling(y));
}

bool matches(const sd::PoolingSpec& spec, const sd::HostTensor<float>& x,
             const sd::HostTensor<float>& y) {
  return sd::compare(y, sd::reference::forward(spec, x), 1e-6).ok();
}
