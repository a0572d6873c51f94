#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: deleted.*Extras
#ifdef MISTAKE
using Element = float;
#else
using Element = sd::half;
#endif

auto run(const sd::Convolution<sd::half>& convolution, const sd::Tensor<sd::half>& x,
         const sd::Tensor<sd::half>& w, const sd::Tensor<Element>& b) {
  return convolution(x, w, sd::bias(b));
}
